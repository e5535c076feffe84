//! Tells one connection's NATS Streaming messages from the application's.
//!
//! Most of them travel on ordinary inboxes, and an application's own protobuf can have the same
//! shape. So a subject counts once NATS Streaming has named it. Only a connect request and a
//! delivery are distinctive enough to be known by their shape.

use std::ops::Range;

use ahash::RandomState;
use hashlink::LruCache;
use prost::Message as _;

use super::messages::{
    Ack, ConnectRequest, ConnectResponse, MsgProto, SubscriptionRequest, SubscriptionResponse,
    publish_names,
};
use crate::wire::nats::{Head, Message};
use crate::wire::subject::tokens;

const PREFIX: &[u8] = b"_STAN.";
const MOST_NAMES: usize = 8192;
/// When a message can have been stored: 2016 to 2100, in nanoseconds.
const STORED_AT: Range<i64> = 1_451_606_400_000_000_000..4_102_444_800_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Connect,
    Subscribe,
    Unsubscribe,
    CloseSubscription,
    Publish,
    Ping,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// It has a reply subject.
    Request(Request),
    /// On a known ack inbox, the body may yet prove malformed.
    Ack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Received {
    /// It may also be the status for no responders.
    Response(Request),
    /// Its subscription may not have been seen. If it was, the body may yet prove malformed.
    Delivery,
    Heartbeat,
}

#[derive(Default)]
pub struct Recogniser {
    /// Empty until the connection shows a sign of NATS Streaming.
    names: Option<Box<Names>>,
    has_missed_some: bool,
}

/// What NATS Streaming has named on a connection, by a keyed hash of the name.
struct Names {
    roles: LruCache<u64, Role>,
    keys: RandomState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The client sends this to it. A publish goes to a subject under it.
    Outgoing(Sent),
    Incoming(Received),
    Channel,
}

impl Recogniser {
    #[inline(always)]
    pub fn sent(&mut self, message: &Message<'_>) -> Option<Sent> {
        let Head { subject, reply, .. } = message.head;
        let may_open = || subject.starts_with(PREFIX) || ConnectRequest::is_shape_of(message.body);
        if self.names.is_none() && !(reply.is_some() && may_open()) {
            return None;
        }
        self.names.get_or_insert_default().sent(message)
    }

    #[inline(always)]
    pub fn received(&mut self, message: &Message<'_>) -> Option<Received> {
        if let Some(received) = self.names.as_mut().and_then(|names| names.received(message)) {
            return Some(received);
        }
        if begins_like_delivery(message) { self.delivery_by_shape(message) } else { None }
    }

    /// Whether a message with no reply subject is surely none of NATS Streaming's.
    #[inline(always)]
    pub fn rules_out(&self, message: &Message<'_>) -> bool {
        self.names.is_none() && !begins_like_delivery(message)
    }

    /// The time of storing, and whether a delivery is a copy, are written behind the payload.
    pub fn may_be_delivery(&self, head: &Head<'_>) -> bool {
        let role = self.names.as_ref().and_then(|names| names.peek(head.subject));
        role == Some(Role::Incoming(Received::Delivery))
            || (self.has_missed_some && self.may_be_to_subscription(head))
    }

    pub fn missed(&mut self) {
        self.has_missed_some = true;
    }

    pub fn weight(&self) -> usize {
        const ENTRY: usize = 48;
        self.names.as_ref().map_or(0, |names| size_of::<Names>() + names.roles.len() * ENTRY)
    }

    #[inline(never)]
    fn delivery_by_shape(&mut self, message: &Message<'_>) -> Option<Received> {
        let body = message.whole_body().filter(|_| self.may_be_to_subscription(&message.head))?;
        let channel = MsgProto::channel_of(body)?;
        MsgProto::decode(body).ok().filter(|delivery| STORED_AT.contains(&delivery.stored_at))?;
        self.names.get_or_insert_default().subscribed(message.head.subject, channel);
        Some(Received::Delivery)
    }

    /// A subscription has an inbox to itself. Under a custom prefix only its random last token
    /// shows that, which is too little to go by unless the subscription can have been missed.
    fn may_be_to_subscription(&self, head: &Head<'_>) -> bool {
        const NUID: usize = 22;
        let is_usual = head.subject.strip_prefix(b"_INBOX.").is_some_and(|id| !id.contains(&b'.'));
        let is_random = |id: &[u8]| id.len() >= NUID && id.iter().all(u8::is_ascii_alphanumeric);
        let is_custom = || tokens(head.subject).next_back().is_some_and(is_random);
        head.reply.is_none() && (is_usual || (self.has_missed_some && is_custom()))
    }
}

impl Default for Names {
    fn default() -> Self {
        Self { roles: LruCache::new(MOST_NAMES), keys: RandomState::new() }
    }
}

impl Names {
    fn sent(&mut self, message: &Message<'_>) -> Option<Sent> {
        let Head { subject, reply, .. } = message.head;
        let Some(reply) = reply else {
            let is_ack = self.role(subject) == Some(Role::Outgoing(Sent::Ack))
                || Ack::parse(message.body).is_some_and(|ack| self.role(ack.channel).is_some());
            return is_ack.then_some(Sent::Ack);
        };
        let request = usual_request(subject)
            .or_else(|| self.named_request(message))
            .or_else(|| ConnectRequest::is_shape_of(message.body).then_some(Request::Connect))?;
        self.learn(reply, Role::Incoming(Received::Response(request)));
        if request == Request::Connect
            && let Ok(connect) = ConnectRequest::decode(message.body)
        {
            self.learn(&connect.heartbeat_inbox, Role::Incoming(Received::Heartbeat));
        } else if request == Request::Subscribe
            && let Ok(subscription) = SubscriptionRequest::decode(message.body)
        {
            self.subscribed(&subscription.inbox, subscription.channel.as_bytes());
        }
        Some(Sent::Request(request))
    }

    fn named_request(&mut self, message: &Message<'_>) -> Option<Request> {
        let subject = message.head.subject;
        // A publish repeats its channel at the end of its subject.
        let prefix = || subject.strip_suffix(publish_names(message.body)?.1)?.strip_suffix(b".");
        match self.role(subject).or_else(|| self.role(prefix()?))? {
            Role::Outgoing(Sent::Request(request)) => Some(request),
            _ => None,
        }
    }

    fn received(&mut self, message: &Message<'_>) -> Option<Received> {
        let subject = message.head.subject;
        let Role::Incoming(received) = self.role(subject)? else { return None };
        match received {
            // Publishes share one reply subject, and so do pings.
            Received::Response(Request::Publish | Request::Ping) => {}
            Received::Response(request) => {
                self.roles.remove(&self.keys.hash_one(subject));
                self.responded(request, message.body);
            }
            Received::Delivery | Received::Heartbeat => {}
        }
        Some(received)
    }

    fn responded(&mut self, request: Request, body: &[u8]) {
        if request == Request::Connect
            && let Ok(response) = ConnectResponse::decode(body)
        {
            for (subject, request) in [
                (response.publish_prefix, Request::Publish),
                (response.subscribe, Request::Subscribe),
                (response.unsubscribe, Request::Unsubscribe),
                (response.close_subscription, Request::CloseSubscription),
                (response.close, Request::Close),
                (response.ping, Request::Ping),
            ] {
                self.learn(&subject, Role::Outgoing(Sent::Request(request)));
            }
        } else if request == Request::Subscribe
            && let Ok(response) = SubscriptionResponse::decode(body)
        {
            self.learn(&response.ack_inbox, Role::Outgoing(Sent::Ack));
        }
    }

    fn subscribed(&mut self, inbox: &[u8], channel: &[u8]) {
        self.learn(channel, Role::Channel);
        self.learn(inbox, Role::Incoming(Received::Delivery));
    }

    fn learn(&mut self, name: &[u8], role: Role) {
        if !name.is_empty() {
            self.roles.insert(self.keys.hash_one(name), role);
        }
    }

    /// Asking keeps a name from being evicted.
    fn role(&mut self, name: &[u8]) -> Option<Role> {
        self.roles.get(&self.keys.hash_one(name)).copied()
    }

    fn peek(&self, name: &[u8]) -> Option<Role> {
        self.roles.peek(&self.keys.hash_one(name)).copied()
    }
}

/// The subjects of a server that was not configured otherwise.
fn usual_request(subject: &[u8]) -> Option<Request> {
    Some(match tokens(subject.strip_prefix(PREFIX)?).next()? {
        b"discover" if subject.ends_with(b".pings") => Request::Ping,
        b"discover" => Request::Connect,
        b"pub" => Request::Publish,
        b"sub" => Request::Subscribe,
        b"unsub" => Request::Unsubscribe,
        b"subclose" => Request::CloseSubscription,
        b"close" => Request::Close,
        _ => return None,
    })
}

/// A delivery begins with the key of its sequence number.
#[inline(always)]
fn begins_like_delivery(message: &Message<'_>) -> bool {
    message.body.first() == Some(&0x08)
}
