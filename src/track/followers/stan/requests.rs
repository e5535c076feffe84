//! One connection's NATS Streaming requests, and the errors in their replies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::subscribers::{StanSubscribers, decode, optional};
use crate::time::Time;
use crate::track::base::table::{Limit, Table};
use crate::track::event::Event;
use crate::track::followers::context::Context;
use crate::track::followers::follower::Taken;
use crate::track::stan::{StanEvent, StanFailure, StanOperation, StanRequest};
use crate::wire::nats::Message;
use crate::wire::stan::{
    self, CloseRequest, ConnectRequest, ConnectResponse, PUBLISH_PREFIX, PlainResponse, PubAck,
    SubscriptionRequest, SubscriptionResponse, UnsubscribeRequest,
};
use crate::wire::subject::{Name, name, tokens};

static CALLS: Limit =
    Limit { name: "stan_requests", capacity: 1024, mebibytes: 8, lifetime: Duration::MAX };
/// Publishes whose channel can be named if they are refused.
const MOST_PUBLISHES: usize = 64;
const MOST_LEARNED: usize = 64;
/// Libraries give up on a connect after 2 s, so a close that much later is a timeout.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1900);
const USUAL_SUBJECTS: [(&[u8], StanOperation); 5] = [
    (PUBLISH_PREFIX, StanOperation::Publish),
    (b"_STAN.sub.", StanOperation::Subscribe),
    (b"_STAN.unsub.", StanOperation::Unsubscribe),
    (b"_STAN.subclose.", StanOperation::CloseSubscription),
    (b"_STAN.close.", StanOperation::Close),
];

pub struct StanRequests {
    /// By reply subject. That of publishes and that of pings are used again, and stay.
    open: Table<Box<[u8]>, Open>,
    /// The subjects that connect replies have named, the latest first.
    learned: VecDeque<(Vec<u8>, StanOperation)>,
    cluster: Option<Name>,
    client_id: Option<Name>,
    heartbeat_inbox: Vec<u8>,
    /// Each guid, and its channel.
    publishes: VecDeque<(Name, Name)>,
    /// The latest connect, while it is unanswered, and when to give up on it.
    connecting: Option<(StanRequest, Time)>,
}

struct Open {
    call: StanRequest,
    /// Of the subscription that it asks for.
    inbox: Vec<u8>,
}

impl Default for StanRequests {
    fn default() -> Self {
        Self {
            open: Table::new(&CALLS),
            learned: VecDeque::new(),
            cluster: None,
            client_id: None,
            heartbeat_inbox: Vec::new(),
            publishes: VecDeque::new(),
            connecting: None,
        }
    }
}

impl StanRequests {
    fn kind_of(&self, message: &Message<'_>) -> Option<StanOperation> {
        let subject = message.head.subject;
        let is_under = |known: &[u8]| {
            subject.strip_prefix(known).is_some_and(|rest| matches!(rest, [] | [b'.', ..]))
        };
        let usual = USUAL_SUBJECTS.iter().find(|(prefix, _)| subject.starts_with(prefix));
        let learned = || self.learned.iter().find(|(known, _)| is_under(known));
        let is_discovery = subject.starts_with(stan::DISCOVER_PREFIX);
        match usual.map(|(_, kind)| *kind).or_else(|| learned().map(|(_, kind)| *kind)) {
            Some(kind) => Some(kind),
            None if is_discovery && subject.ends_with(b".pings") => Some(StanOperation::Ping),
            None => (is_discovery || ConnectRequest::is_shape_of(message.body))
                .then_some(StanOperation::Connect),
        }
    }

    pub fn sent(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        reply: &[u8],
        subscribers: &mut StanSubscribers,
    ) -> Taken {
        let Some(kind) = self.kind_of(message) else { return Taken::No };
        if kind == StanOperation::Publish {
            self.note_publish(message);
            if let Some(open) = self.open.touch(cx.now, reply) {
                open.call.sent = cx.now;
                return Taken::Yes;
            }
        }
        if let Some(open) = self.read_request(cx, kind, message, subscribers) {
            // Its names come from the body.
            self.open.insert_holding(
                cx.now,
                reply.into(),
                open,
                message.body.len(),
                &cx.resources.counters,
            );
        }
        Taken::Yes
    }

    fn note_publish(&mut self, message: &Message<'_>) {
        if let Some((guid, channel)) = stan::publish_names(message.body) {
            self.publishes.truncate(MOST_PUBLISHES - 1);
            self.publishes.push_front((name(guid), name(channel)));
        }
    }

    fn read_request(
        &mut self,
        cx: &mut Context,
        kind: StanOperation,
        message: &Message<'_>,
        subscribers: &mut StanSubscribers,
    ) -> Option<Open> {
        let (cluster, client_id) = (self.cluster.clone(), self.client_id.clone());
        let mut call = StanRequest {
            kind,
            sent: cx.now,
            cluster,
            client_id,
            channel: None,
            durable: None,
            asked: None,
        };
        let last_token = || tokens(message.head.subject).next_back().map(name);
        let mut inbox = Vec::new();
        match kind {
            StanOperation::Connect => {
                let request: ConnectRequest = decode(cx, message)?;
                (call.cluster, call.client_id) = (last_token(), Some(request.client_id.into()));
                self.heartbeat_inbox = request.heartbeat_inbox;
                self.connecting =
                    Some((call.clone(), cx.now + cx.resources.thresholds.request_timeout));
            }
            StanOperation::Subscribe => {
                let request: SubscriptionRequest = decode(cx, message)?;
                subscribers.subscribe(cx, &request, last_token());
                call.client_id = optional(&request.client_id);
                (call.channel, call.durable) =
                    (Some(request.channel.into()), optional(&request.durable));
                call.asked = Some((request.ack_wait_seconds, request.max_in_flight));
                inbox = request.inbox;
            }
            StanOperation::Unsubscribe | StanOperation::CloseSubscription => {
                let request: UnsubscribeRequest = decode(cx, message)?;
                subscribers.end(cx, &request.inbox);
                call.channel = optional(&request.channel);
            }
            StanOperation::Close => {
                let client_id = decode::<CloseRequest>(cx, message)?.client_id.into();
                subscribers.close(cx, &client_id);
                call.client_id = Some(client_id);
            }
            StanOperation::Publish | StanOperation::Ping => {}
        }
        Some(Open { call, inbox })
    }

    pub fn answered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        subscribers: &mut StanSubscribers,
    ) -> Taken {
        let subject = message.head.subject;
        let Some(open) = self.open.get(subject) else {
            return if subject == self.heartbeat_inbox { Taken::Yes } else { Taken::No };
        };
        if open.call.kind == StanOperation::Publish && PubAck::is_plain(message.body) {
            return Taken::Yes;
        }
        let (mut call, inbox) = (open.call.clone(), open.inbox.clone());
        if !matches!(call.kind, StanOperation::Publish | StanOperation::Ping) {
            self.open.remove(subject);
        }
        self.connecting.take_if(|_| call.kind == StanOperation::Connect);
        let failure = if message.headers.status().is_some_and(|status| status.code == 503) {
            Some(StanFailure::NoResponders)
        } else {
            let error = self.read_reply(cx, &mut call, message, &inbox, subscribers);
            error.filter(|error| !error.is_empty()).map(StanFailure::Refused)
        };
        if let Some(failure) = failure {
            fail(cx, call, failure);
        }
        Taken::Yes
    }

    /// Returns the reply's error field.
    fn read_reply(
        &mut self,
        cx: &Context,
        call: &mut StanRequest,
        message: &Message<'_>,
        inbox: &[u8],
        subscribers: &mut StanSubscribers,
    ) -> Option<String> {
        match call.kind {
            StanOperation::Connect => decode(cx, message).map(|reply| self.connected(call, reply)),
            StanOperation::Subscribe
            | StanOperation::Unsubscribe
            | StanOperation::CloseSubscription => {
                let reply: SubscriptionResponse = decode(cx, message)?;
                if !reply.ack_inbox.is_empty() {
                    subscribers.name_ack_inbox(cx, inbox, &reply.ack_inbox);
                }
                Some(reply.error)
            }
            StanOperation::Publish => {
                let reply: PubAck = decode(cx, message)?;
                let guid = name(&reply.guid);
                let publish = self.publishes.iter().find(|(known, _)| *known == guid);
                call.channel = publish.map(|(_, channel)| channel.clone());
                Some(reply.error)
            }
            StanOperation::Ping | StanOperation::Close => {
                decode::<PlainResponse>(cx, message).map(|reply| reply.error)
            }
        }
    }

    fn connected(&mut self, call: &StanRequest, reply: ConnectResponse) -> String {
        if reply.error.is_empty() {
            (self.cluster, self.client_id) = (call.cluster.clone(), call.client_id.clone());
        }
        let subjects = [
            (reply.publish_prefix, StanOperation::Publish),
            (reply.subscribe, StanOperation::Subscribe),
            (reply.unsubscribe, StanOperation::Unsubscribe),
            (reply.close_subscription, StanOperation::CloseSubscription),
            (reply.close, StanOperation::Close),
            (reply.ping, StanOperation::Ping),
        ];
        for entry in subjects {
            if !entry.0.is_empty() && !self.learned.contains(&entry) {
                self.learned.truncate(MOST_LEARNED - 1);
                self.learned.push_front(entry);
            }
        }
        reply.error
    }

    pub fn deadline(&self) -> Option<Time> {
        self.connecting.as_ref().map(|(_, due)| *due)
    }

    pub fn tick(&mut self, cx: &mut Context) {
        if self.deadline().is_some_and(|due| due <= cx.now) {
            self.give_up(cx);
        }
    }

    pub fn finished(&mut self, cx: &mut Context) {
        let has_timed_out =
            |(call, _): &(StanRequest, Time)| cx.now - call.sent >= SHORTEST_TIMEOUT;
        if cx.close.is_some() && self.connecting.as_ref().is_some_and(has_timed_out) {
            self.give_up(cx);
        }
    }

    fn give_up(&mut self, cx: &mut Context) {
        if let Some((call, _)) = self.connecting.take().filter(|(call, _)| cx.covers(call.sent..)) {
            fail(cx, call, StanFailure::Silence);
        }
    }
}

fn fail(cx: &mut Context, call: StanRequest, failure: StanFailure) {
    cx.raise(Event::Stan(Box::new(StanEvent { client: Arc::clone(&cx.client), call, failure })));
}
