//! What the timing model has found out about a consumer.

use std::sync::Arc;
use std::time::Duration;

use super::long_pulls::LongPull;
use super::model::fit::{Cause, Explanation};
use super::model::job::Job;
use super::settings::{AckSettings, ConsumerOrigin};
use crate::time::Time;
use crate::track::base::client::{Client, ConnectionId};
use crate::wire::trace_context::TraceId;

pub struct ConsumerEvent {
    pub about: ConsumerSnapshot,
    pub what: AckFinding,
    pub trace_id: Option<TraceId>,
}

#[derive(Clone, Debug)]
pub struct ConsumerSnapshot {
    pub origin: ConsumerOrigin,
    /// Whoever held the message.
    pub client: Arc<Client>,
    /// Some of the clients that hold its messages.
    pub peers: Vec<Arc<Client>>,
    /// Who sent the latest pull.
    pub puller: Option<ConnectionId>,
    pub settings: Option<Arc<AckSettings>>,
    pub is_pull: bool,
    /// Set when some of the consumer's deliveries were not seen.
    pub share: Option<SeenShare>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeenShare {
    pub seen: u64,
    pub of: u64,
}

impl SeenShare {
    pub fn percent(self) -> u64 {
        self.seen.saturating_mul(100) / self.of.max(1)
    }
}

pub enum AckFinding {
    Redelivered(Verdict, Box<RedeliveryTrace>),
    /// A copy of a message that was not waiting for an ack, as far as was seen.
    UnexpectedCopy(UnexpectedCopy),
    NakLoop(NakLoop),
    NearDeadline(LateAck),
    Exhausted(Exhausted),
    Stalled(ConsumerStall),
}

impl AckFinding {
    /// Of the message that it is about.
    pub fn sequence(&self) -> u64 {
        match self {
            Self::Redelivered(_, trace) => trace.sequence,
            Self::UnexpectedCopy(UnexpectedCopy { sequence, .. })
            | Self::NakLoop(NakLoop { sequence, .. })
            | Self::NearDeadline(LateAck { sequence, .. })
            | Self::Exhausted(Exhausted { sequence, .. })
            | Self::Stalled(ConsumerStall { sequence, .. }) => *sequence,
        }
    }
}

/// Why a message came back.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Undecided,
    HolderLeft,
    /// Unless it `is_clear`, it is only the best of several.
    Fitted {
        explanation: Explanation,
        is_clear: bool,
    },
}

/// An ack, a NAK or a `+TERM` that ended a client's work on a message.
#[derive(Clone, Copy, Debug)]
pub struct Completion {
    pub sequence: u64,
    pub at: Time,
    /// Since the message was delivered.
    pub took: Duration,
}

impl Completion {
    /// `None` if its delivery was not seen.
    pub(super) fn of(job: &Job) -> Option<Self> {
        let Job { sequence, arrived, answered, .. } = *job;
        job.is_arrival_seen().then(|| Self { sequence, at: answered, took: answered - arrived })
    }
}

/// What happened to one message that came back, and around it.
#[derive(Clone, Debug, Default)]
pub struct RedeliveryTrace {
    pub sequence: u64,
    /// The earliest delivery that is known to have gone unanswered.
    pub delivered: Time,
    /// The server's count on that delivery.
    pub count: u64,
    /// The last `+WPI` before the first copy.
    pub progress: Option<Time>,
    /// From a delivery or a `+WPI` to the next copy: AckWait, or for a pull consumer no less than it.
    pub gap: Duration,
    pub copies: Copies,
    /// The last message that the holder finished before the first copy.
    pub lead: Option<Completion>,
    /// The pull that brought it, if that may have stayed open for longer than AckWait.
    pub pull: Option<LongPull>,
    /// Messages that the holder had yet to finish at the first copy, this one included.
    pub holding: u64,
    /// The holder finished a message that came after this one.
    pub overtaken: bool,
    /// The holder's answer to the delivery, when it came at last.
    pub late: Option<LateAnswer>,
    /// The holder's first ack after that one.
    pub next_ack: Option<(Time, u64)>,
    /// When a copy was answered in place of the delivery.
    pub copy_answered: Option<Time>,
    pub left: Option<Time>,
    /// It was the server that closed the connection.
    pub was_dropped: bool,
    /// Other messages of the same holder that came back during the episode.
    pub others: u64,
    /// The holder has acked no message at all.
    pub never_acks: bool,
    /// The holder published something to the ack subject that is no verb.
    pub ignored_body: bool,
    /// It was called never acked before its ack came.
    pub was_accused: bool,
    /// The causes that fit what was seen, likeliest first.
    pub candidates: Vec<Cause>,
    /// What was last reported of it.
    pub told: Option<Verdict>,
}

#[derive(Clone, Copy, Debug)]
pub struct LateAnswer {
    pub at: Time,
    pub is_nak: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Copies {
    pub first: Time,
    pub last: Time,
    pub seen: u64,
    /// Those of them that came before `first`, while the message was part of another's episode.
    pub untimed: u64,
    /// When those from `first` on came: the earliest few, and the last.
    pub times: Vec<Time>,
    /// The server's count on the last one.
    pub count: u64,
    /// Another client that got one.
    pub taker: Option<Arc<Client>>,
}

#[derive(Clone, Copy, Debug)]
pub struct UnexpectedCopy {
    pub sequence: u64,
    pub count: u64,
    pub at: Time,
    pub past: PreviousDelivery,
}

#[derive(Clone, Copy, Debug)]
pub enum PreviousDelivery {
    /// Its previous delivery, or the answer to that, may have passed unseen.
    Unseen,
    /// It had been acked; the ack is still on record if it was its client's latest.
    Acked(Option<Completion>),
}

#[derive(Clone, Copy, Debug)]
pub struct NakLoop {
    pub sequence: u64,
    pub naks: u64,
    pub count: u64,
    /// Of the latest round.
    pub delivered: Time,
    pub refused: Time,
}

/// An ack that used up most of AckWait. Where that is unknown, an ack that took a while.
#[derive(Clone, Copy, Debug)]
pub struct LateAck {
    pub sequence: u64,
    pub count: u64,
    /// The delivery, or the last `+WPI`.
    pub since: Time,
    pub is_since_progress: bool,
    pub acked: Time,
    /// Messages that its holder had yet to finish afterwards.
    pub holding: u64,
    pub explanation: Explanation,
    /// Otherwise that is only the best of several.
    pub is_clear: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Exhausted {
    pub sequence: u64,
    pub count: u64,
    pub delivered: Time,
    /// When it was NAKed; otherwise it expired.
    pub refused: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub struct ConsumerStall {
    /// The oldest message that holds a slot.
    pub sequence: u64,
    pub since: Time,
    pub unsettled: u64,
    pub delayed: u64,
    pub waiting: u64,
    pub pulls: u64,
}
