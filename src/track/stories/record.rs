//! What was seen of one chosen message. Why anyone did not get it is worked out later.

use std::sync::Arc;

use super::sighting::{Likeness, Protocol, Sighting, Vantage};
use crate::time::Time;
use crate::track::account::lock::AccountRef;
use crate::track::base::client::Client;
use crate::track::base::ids::StreamId;
use crate::track::deliveries::settings::AckSettings;
use crate::wire::jetstream::header;
use crate::wire::jetstream::reply::ApiError;
use crate::wire::subject::{Name, name};

/// Counts up in the order of publishing.
pub type StoryId = u64;

/// Twice what is shown, so that a secret across the cut is still found.
const KEPT_PAYLOAD: usize = 8192;

pub struct Record {
    pub content: Content,
    /// When it was published, or else first delivered.
    pub at: Time,
    pub publisher: Option<Arc<Client>>,
    pub account: AccountRef,
    pub likeness: Likeness,
    /// The fingerprint of its reply subject.
    pub reply: Option<u64>,
    pub batch: Option<Batched>,
    /// False until its sequence shows whether it is the one that was asked for.
    pub is_chosen: bool,
    /// When the server refused the publish for lack of permission.
    pub denied: Option<Time>,
    /// The publisher was not allowed to subscribe to its reply subject.
    pub is_inbox_denied: bool,
    /// When the server confirmed an MQTT publish.
    pub confirmed: Option<Time>,
    /// Its stream's answer, and any copies in mirrors and sourcing streams.
    pub writes: Vec<Write>,
    pub readings: Vec<Reading>,
    pub receipts: Vec<Receipt>,
    pub replies: Vec<Reply>,
    /// Roughly how much memory it holds.
    pub weight: usize,
}

pub struct Content {
    pub protocol: Protocol,
    pub subject: Name,
    pub topic: Option<Name>,
    pub size: usize,
    pub msg_id: Option<Name>,
    pub kv_operation: Option<Name>,
    /// Its beginning, unmasked, if payloads were asked for.
    pub payload: Option<Box<[u8]>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Batched {
    Atomic,
    FastIngest,
}

pub struct Write {
    pub stream: StreamId,
    pub at: Time,
    pub result: WriteResult,
    /// It was paired by likeness or by order, and not by an answer of its own.
    pub is_inferred: bool,
}

pub enum WriteResult {
    /// NATS Streaming and fast ingest confirm a message without its sequence.
    Acked(Option<u64>),
    /// No answer was seen, but a consumer delivered it.
    Read(u64),
    /// Of the message at this sequence.
    Duplicate(u64),
    Refused(Box<ApiError>),
}

/// One consumer's deliveries of it, and what its clients answered.
pub struct Reading {
    pub stream: StreamId,
    pub consumer: Name,
    /// As they were at the latest delivery.
    pub settings: Option<Arc<AckSettings>>,
    /// The subject under which it was stored.
    pub subject: Name,
    pub deliveries: u64,
    /// The first ones and the latest. It begins with a delivery.
    pub steps: Vec<Step>,
    /// The first ack of a later sequence, which under `AckAll` stands for this one too.
    pub later_ack: Option<(Time, u64)>,
}

#[derive(Clone)]
pub struct Step {
    pub at: Time,
    pub client: Arc<Client>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// With the server's count of its deliveries.
    Delivered(u64),
    Ack,
    Nak,
    InProgress,
    Terminate,
    /// An answer that the client had no permission to send.
    Denied,
}

/// A subscription got it.
pub struct Receipt {
    pub at: Time,
    pub client: Arc<Client>,
    /// Empty for MQTT, whose deliveries do not say which subscription they are for.
    pub sid: Name,
    pub filter: Option<Name>,
    pub queue: Option<Name>,
    /// The subject under which it arrived, if that is another.
    pub renamed: Option<Name>,
    pub deliveries: u64,
    /// When an MQTT subscriber confirmed it.
    pub acked: Option<Time>,
    pub is_inferred: bool,
}

/// A reply is seen as its responder sends it, as its caller gets it, or both.
pub struct Reply {
    pub sent: Option<(Time, Arc<Client>)>,
    pub received: Option<Time>,
    pub size: usize,
    /// A status line, or a service's error code.
    pub status: Option<u16>,
}

impl Record {
    pub fn new(seen: Vantage<'_>, message: &Sighting<'_>, keeps_payload: bool) -> Self {
        let [msg_id, kv_operation, batch] =
            message.headers.get_each([header::MSG_ID, header::KV_OPERATION, header::BATCH_ID]);
        let payload = message.body.get(..KEPT_PAYLOAD).unwrap_or(message.body);
        let content = Content {
            protocol: message.protocol,
            subject: name(message.subject),
            topic: message.topic.map(name),
            size: message.size,
            msg_id: msg_id.map(name),
            kv_operation: kv_operation.map(name),
            payload: keeps_payload.then(|| payload.into()),
        };
        let texts = [
            Some(message.subject),
            message.topic,
            msg_id,
            kv_operation,
            keeps_payload.then_some(payload),
        ];
        let held = texts.iter().flatten().map(|it| it.len());
        Self {
            weight: size_of::<Self>() + held.sum::<usize>(),
            content,
            at: seen.now,
            publisher: None,
            account: seen.account.clone(),
            likeness: message.likeness(),
            reply: None,
            batch: batch.map(|_| Batched::Atomic),
            is_chosen: true,
            denied: None,
            is_inbox_denied: false,
            confirmed: None,
            writes: Vec::new(),
            readings: Vec::new(),
            receipts: Vec::new(),
            replies: Vec::new(),
        }
    }

    /// Its publisher, or failing that the first who got it.
    pub fn witness(&self) -> Option<&Client> {
        let receiver = || self.receipts.first().map(|it| &it.client);
        let reader = || Some(&self.readings.first()?.steps.first()?.client);
        self.publisher.as_ref().or_else(receiver).or_else(reader).map(|client| &**client)
    }

    pub fn write_in(&self, stream: &[u8]) -> Option<&Write> {
        self.writes.iter().find(|write| write.stream.name.as_bytes() == stream)
    }
}

impl Write {
    /// Where the stream has this very message.
    pub fn sequence(&self) -> Option<u64> {
        match self.result {
            WriteResult::Acked(sequence) => sequence,
            WriteResult::Read(sequence) => Some(sequence),
            WriteResult::Duplicate(_) | WriteResult::Refused(_) => None,
        }
    }
}

impl Reading {
    const MOST_STEPS: usize = 16;

    /// Returns how much more memory it holds.
    pub fn add(&mut self, step: Step) -> usize {
        self.deliveries += u64::from(matches!(step.action, Action::Delivered(_)));
        let is_progress = |step: &Step| step.action == Action::InProgress;
        let repeated = self.steps.pop_if(|last| is_progress(last) && is_progress(&step));
        let is_full = self.steps.len() == Self::MOST_STEPS;
        if is_full {
            self.steps.remove(Self::MOST_STEPS / 2);
        }
        self.steps.push(step);
        if is_full || repeated.is_some() { 0 } else { 2 * size_of::<Step>() }
    }
}
