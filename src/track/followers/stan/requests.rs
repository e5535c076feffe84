//! One connection's NATS Streaming requests, and the errors in their replies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::subscribers::{StanSubscribers, decode, optional};
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::table::Table;
use crate::track::event::Event;
use crate::track::followers::context::Context;
use crate::track::stan::{StanEvent, StanFailure, StanRequest};
use crate::wire::nats::{Message, Status};
use crate::wire::stan::{
    self, CloseRequest, ConnectRequest, ConnectResponse, PlainResponse, PubAck, Request,
    SubscriptionRequest, SubscriptionResponse, UnsubscribeRequest,
};
use crate::wire::subject::{Name, name, tokens};

/// Publishes whose channel can be named if they are refused.
const MOST_PUBLISHES: usize = 64;
/// Libraries give up on a connect after 2 s, so a close that much later is a timeout.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1900);

pub struct StanRequests {
    /// By reply subject. That of publishes and that of pings are used again, and stay.
    open: Table<Box<[u8]>, Open>,

    cluster: Option<Name>,
    client_id: Option<Name>,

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
            open: Table::new(&limits::STAN_REQUESTS),

            cluster: None,
            client_id: None,

            publishes: VecDeque::new(),
            connecting: None,
        }
    }
}

impl StanRequests {
    pub fn sent(
        &mut self,
        cx: &mut Context,
        kind: Request,
        message: &Message<'_>,
        subscribers: &mut StanSubscribers,
    ) {
        let reply = message.head.reply.unwrap_or_default();
        if kind == Request::Publish {
            self.note_publish(message);
            if let Some(open) = self.open.touch(cx.now, reply) {
                open.call.sent = cx.now;
                return;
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
        kind: Request,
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
            Request::Connect => {
                let request: ConnectRequest = decode(cx, message)?;
                (call.cluster, call.client_id) = (last_token(), Some(request.client_id.into()));

                self.connecting =
                    Some((call.clone(), cx.now + cx.resources.thresholds.load().request_timeout));
            }
            Request::Subscribe => {
                let request: SubscriptionRequest = decode(cx, message)?;
                subscribers.subscribe(cx, &request, last_token());
                call.client_id = optional(&request.client_id);
                (call.channel, call.durable) =
                    (Some(request.channel.into()), optional(&request.durable));
                call.asked = Some((request.ack_wait_seconds, request.max_in_flight));
                inbox = request.inbox;
            }
            Request::Unsubscribe | Request::CloseSubscription => {
                let request: UnsubscribeRequest = decode(cx, message)?;
                subscribers.end(cx, &request.inbox);
                call.channel = optional(&request.channel);
            }
            Request::Close => {
                let client_id = decode::<CloseRequest>(cx, message)?.client_id.into();
                subscribers.close(cx, &client_id);
                call.client_id = Some(client_id);
            }
            Request::Publish | Request::Ping => {}
        }
        Some(Open { call, inbox })
    }

    pub fn answered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        subscribers: &mut StanSubscribers,
    ) {
        let subject = message.head.subject;
        let Some(open) = self.open.get(subject) else {
            return;
        };
        if open.call.kind == Request::Publish && PubAck::is_plain(message.body) {
            return;
        }
        let (mut call, inbox) = (open.call.clone(), open.inbox.clone());
        if !matches!(call.kind, Request::Publish | Request::Ping) {
            self.open.remove(subject);
        }
        self.connecting.take_if(|_| call.kind == Request::Connect);
        let failure = if message
            .headers
            .status()
            .is_some_and(|status| status.code == Status::NO_RESPONDERS)
        {
            Some(StanFailure::NoResponders)
        } else {
            let error = self.read_reply(cx, &mut call, message, &inbox, subscribers);
            error.filter(|error| !error.is_empty()).map(StanFailure::Refused)
        };
        if let Some(failure) = failure {
            fail(cx, call, failure);
        }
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
            Request::Connect => decode(cx, message).map(|reply| self.connected(call, reply)),
            Request::Subscribe | Request::Unsubscribe | Request::CloseSubscription => {
                let reply: SubscriptionResponse = decode(cx, message)?;
                if !reply.ack_inbox.is_empty() {
                    subscribers.name_ack_inbox(cx, inbox, &reply.ack_inbox);
                }
                Some(reply.error)
            }
            Request::Publish => {
                let reply: PubAck = decode(cx, message)?;
                let guid = name(&reply.guid);
                let publish = self.publishes.iter().find(|(known, _)| *known == guid);
                call.channel = publish.map(|(_, channel)| channel.clone());
                Some(reply.error)
            }
            Request::Ping | Request::Close => {
                decode::<PlainResponse>(cx, message).map(|reply| reply.error)
            }
        }
    }

    fn connected(&mut self, call: &StanRequest, reply: ConnectResponse) -> String {
        if reply.error.is_empty() {
            (self.cluster, self.client_id) = (call.cluster.clone(), call.client_id.clone());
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
