//! NATS Streaming messages, for their stories. A channel is told as a stream, and a subscription
//! as its consumer.

use std::collections::VecDeque;
use std::sync::Arc;

use ahash::AHashMap;
use prost::Message as _;

use super::awaiting::Awaiting;
use crate::time::Time;
use crate::track::base::ids::{Realm, StreamId};
use crate::track::base::inbox::stable_hash;
use crate::track::base::login::shortened;
use crate::track::deliveries::settings::AckSettings;
use crate::track::followers::context::Context;
use crate::track::stories::book::Book;
use crate::track::stories::record::{Action, Write, WriteResult};
use crate::track::stories::sighting::{Protocol, Sighting};
use crate::track::stories::storing::{Delivery, Stored};
use crate::wire::jetstream::reply::ApiError;
use crate::wire::nats::Message;
use crate::wire::stan::{
    Ack, Fields, MsgProto, PubAck, Received, Request, Sent, SubscriptionRequest,
};
use crate::wire::subject::Name;

/// The numbers of the protobuf fields.
const PUBLISH_GUID: u32 = 2;
const PUBLISH_CHANNEL: u32 = 3;
const PUBLISH_DATA: u32 = 5;
const DELIVERY_CHANNEL: u32 = 2;
const DELIVERY_DATA: u32 = 4;

const MOST_SUBSCRIPTIONS: usize = 4096;
/// The default MaxInflight is 1024.
const MOST_HELD: usize = 4096;

#[derive(Default)]
pub struct StanMessages {
    pub is_in_use: bool,
    /// By the hash of the guid.
    published: Awaiting<u64>,
    /// By the hash of the inbox.
    subscriptions: AHashMap<u64, (Name, Arc<AckSettings>)>,
    /// An ack names only a channel and a sequence, so it goes to the oldest such delivery.
    held: VecDeque<(u64, Name)>,
}

impl StanMessages {
    pub fn sent(
        &mut self,
        book: &mut Book,
        cx: &Context,
        sent: Sent,
        message: &Message<'_>,
    ) -> Option<()> {
        self.is_in_use = true;
        match sent {
            Sent::Request(Request::Publish) => {
                let fields = Fields::parse(message.body)?;
                let sighting = sighting(&fields, PUBLISH_CHANNEL, PUBLISH_DATA)?;
                let wanted = book.following.selector.stored_as.as_ref();
                let may_be_stored =
                    wanted.is_none_or(|it| it.stream.as_bytes() == sighting.subject);
                let id = book.published(cx.vantage(), &sighting, may_be_stored)?;
                self.published.push(stable_hash(fields.bytes(PUBLISH_GUID)?), id);
            }
            Sent::Request(Request::Subscribe) if self.subscriptions.len() < MOST_SUBSCRIPTIONS => {
                let request = SubscriptionRequest::decode(message.body).ok()?;
                let settings = AckSettings::of_stan(&request);
                let subscription = (label(&request), Arc::new(settings));
                self.subscriptions.insert(stable_hash(&request.inbox[..]), subscription);
            }
            Sent::Ack => {
                let Ack { channel, sequence } = Ack::parse(message.body)?;
                let key = stable_hash((channel, sequence));
                let oldest = self.held.iter().position(|(held, _)| *held == key)?;
                let (_, consumer) = self.held.remove(oldest)?;
                let of = Stored { stream: channel, consumer: consumer.as_bytes(), sequence };
                book.answered(cx.vantage(), of, Action::Ack);
            }
            Sent::Request(_) => {}
        }
        Some(())
    }

    pub fn received(
        &mut self,
        book: &mut Book,
        cx: &Context,
        received: Received,
        message: &Message<'_>,
    ) -> Option<()> {
        match received {
            Received::Response(Request::Publish) => {
                let ack = PubAck::decode(message.body).ok()?;
                let id = self.published.take(&stable_hash(&ack.guid[..]))?;
                let result = match ack.error.is_empty() {
                    true => WriteResult::Acked(None),
                    false => WriteResult::Refused(Box::new(ApiError {
                        code: 0,
                        err_code: 0,
                        description: shortened(&ack.error),
                    })),
                };
                let stream =
                    StreamId { realm: Realm::OWN, name: book.get(id)?.content.subject.clone() };
                book.written(id, Write { stream, at: cx.now, result, is_inferred: false });
                Some(())
            }
            Received::Delivery => self.delivered(book, cx, message),
            Received::Response(_) | Received::Heartbeat => None,
        }
    }

    fn delivered(&mut self, book: &mut Book, cx: &Context, message: &Message<'_>) -> Option<()> {
        let sighting = sighting(&Fields::parse(message.body)?, DELIVERY_CHANNEL, DELIVERY_DATA)?;
        let proto = MsgProto::decode(message.body).ok()?;
        let (consumer, settings) = match self.subscriptions.get(&stable_hash(message.head.subject))
        {
            Some((consumer, settings)) => (consumer.clone(), Some(Arc::clone(settings))),
            None => (cx.client.to_string().into(), None),
        };
        let delivery = Delivery {
            of: Stored {
                stream: sighting.subject,
                consumer: consumer.as_bytes(),
                sequence: proto.sequence,
            },
            realm: Realm::OWN,
            count: proto.count(),
            stored_at: proto.stored_at.try_into().ok().map(Time::from_unix_nanos),
        };
        let id = book.story_of(cx.vantage(), &sighting, &delivery)?;
        book.consumed(id, cx.vantage(), &sighting, &delivery, settings);
        if self.held.len() == MOST_HELD {
            self.held.pop_front();
        }
        self.held.push_back((stable_hash((sighting.subject, proto.sequence)), consumer));
        Some(())
    }
}

fn sighting<'a>(fields: &Fields<'a>, channel: u32, data: u32) -> Option<Sighting<'a>> {
    let (subject, body) = (fields.bytes(channel)?, fields.bytes(data).unwrap_or_default());
    Some(Sighting {
        protocol: Protocol::Stan,
        subject,
        body,
        size: body.len(),
        ..Sighting::default()
    })
}

/// What those who share one position in a channel have in common.
fn label(request: &SubscriptionRequest) -> Name {
    let owner = if request.queue.is_empty() { &request.client_id } else { &request.queue };
    match request.durable.is_empty() {
        true => shortened(owner).into(),
        false => shortened(&format!("{owner}:{}", request.durable)).into(),
    }
}
