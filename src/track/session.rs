//! Follows one connection: keeps its context current and passes each operation to the followers.

use std::sync::Arc;

use super::base::ending::{Close, Ending};
use super::base::inbox::is_inbox;
use super::base::listed::ListedSubscription;
use super::event::Event;
use super::followers::api_usage::ApiUsage;
use super::followers::caller::Caller;
use super::followers::closed_inboxes::ClosedInboxes;
use super::followers::consuming::Consuming;
use super::followers::context::Context;
use super::followers::denials::Denials;
use super::followers::expiry::Expiry;
use super::followers::follower::{Follower, Silence, Taken};
use super::followers::health::Health;
use super::followers::mqtt::Mqtt;
use super::followers::narrator::Narrator;
use super::followers::pubsub::PubSub;
use super::followers::replies::read_reply;
use super::followers::responder::Responder;
use super::followers::retries::Retries;
use super::followers::routing::Pulling;
use super::followers::server_watch::ServerWatch;
use super::followers::sources::Sources;
use super::followers::stan::Stan;
use super::followers::stopwatch::Stopwatch;
use super::followers::witness::Witness;
use super::followers::writes::Writes;
use super::interest::subscriber::Subscriber;
use super::requests::open::Answered;
use super::requests::request::{Reply, ReplyKind, Request, is_blank};
use crate::memory::limits;
use crate::time::{Time, earliest};
use crate::wire::class::{Classifier, Delivered, Published};
use crate::wire::handshake::{Connect, Info};
use crate::wire::jetstream::api::ApiSubject;
use crate::wire::nats::{Head, Message, Op};
use crate::wire::{Frame, Side};

/// Each becomes an event, and then a verdict that waits, for both of which there is limited room.
const MOST_OVERDUE_AT_ONCE: usize = limits::OVERDUE_REQUESTS.capacity;
/// What it says is kept for each connection. A large cluster's takes a few KiB.
const LARGEST_INFO: usize = 64 * 1024;

macro_rules! list {
    () => { () };
    ($first:ty, $($rest:ty,)*) => { ($first, list![$($rest,)*]) };
}

/// In the order in which they are offered each message.
type Followers = list![
    Narrator,
    PubSub,
    Stopwatch,
    Health,
    ServerWatch,
    Denials,
    Retries,
    ClosedInboxes,
    Expiry,
    Sources,
    Pulling,
    Consuming,
    Stan,
    Writes,
    Caller,
    ApiUsage,
    Responder,
    Mqtt,
];

pub struct Session {
    pub cx: Context,
    classifier: Classifier,
    witness: Witness,
    followers: Followers,
}

impl Session {
    pub fn new(cx: Context) -> Self {
        let mut classifier = Classifier::default();
        if !cx.covers(..) {
            classifier.missed();
        }
        Self { cx, classifier, witness: Witness::default(), followers: Followers::default() }
    }

    pub fn narrate(&mut self, narrator: Narrator) {
        self.followers.0 = narrator;
    }

    pub fn is_narrated(&self) -> bool {
        self.followers.0.is_on()
    }

    /// Enters the subscriptions that were made before the connection came into view.
    pub fn take_over(&mut self, listed: &[ListedSubscription]) {
        let cx = &mut self.cx;
        cx.ensure_placed();
        for (index, it) in listed.iter().enumerate() {
            if let Some(sid) = &it.sid {
                let queue = it.queue.as_deref().map(str::as_bytes);
                cx.subscriptions.add(
                    cx.now,
                    sid.as_bytes(),
                    it.subject.as_bytes(),
                    queue,
                    &cx.resources.counters,
                );
            }
            if !is_inbox(it.subject.as_bytes()) {
                let (interest, client, at) = cx.interest();
                interest.subscribe(Subscriber::listed(client, index, it), at);
            }
        }
    }

    /// Called before each input.
    #[inline]
    pub fn begin(&mut self, now: Time) {
        self.cx.now = now;
        if self.cx.accounts.has_news_for(&self.cx.membership) {
            self.cx.place();
        }
        self.witness.renew(&self.cx);
    }

    /// A side has sent bytes, whether or not they can be read.
    #[inline]
    pub fn sent(&mut self, from: Side) {
        match from {
            Side::Client => self.cx.server.client_sent(self.cx.now),
            Side::Server => self.cx.server.server_sent(self.cx.now),
        }
    }

    pub fn wants_body(&mut self, from: Side, head: &Head<'_>) -> bool {
        let is_api = match from {
            Side::Client => head.reply.is_some() && ApiSubject::parse(head.subject).is_some(),
            Side::Server => self.cx.requests.awaits_api_reply(head.subject),
        };
        is_api || self.classifier.wants_body(from, head) || self.followers.0.wants_body(head)
    }

    pub fn frame(&mut self, from: Side, frame: Frame<'_>) {
        match frame {
            Frame::Nats(Op::Pub(message)) => self.classify_publish(&message),
            Frame::Nats(Op::Msg(message)) => self.classify_delivery(&message),
            Frame::Nats(op) => self.control(from, &op),
            Frame::Mqtt(packet) => self.followers.mqtt(&mut self.cx, from, &packet),
            Frame::ProxyHeader { client: Some(address) } => {
                self.cx.update_client(|client| client.address = address)
            }
            Frame::Unreadable(why) => {
                self.cx.raise(Event::Unreadable { client: Arc::clone(&self.cx.client), why });
                self.lose_sight();
            }
            _ => {}
        }
    }

    /// A plain message gets its own copy of the followers, from which the compiler drops all
    /// that is for other classes.
    #[inline(always)]
    pub fn published(&mut self, message: &Message<'_>) {
        if self.classifier.is_plain(message) {
            self.offer_publish(message, &Published::Core)
        } else {
            self.classify_publish(message)
        }
    }

    #[inline(never)]
    fn classify_publish(&mut self, message: &Message<'_>) {
        let class = self.classifier.published(message);
        self.offer_publish(message, &class);
    }

    #[inline(always)]
    fn offer_publish(&mut self, message: &Message<'_>, class: &Published<'_>) {
        self.witness.published(&mut self.cx, message, class);
        if self.followers.published(&mut self.cx, message, class) == Taken::No
            && message.head.reply.is_some()
        {
            self.open_request(message, class);
        }
    }

    fn open_request(&mut self, message: &Message<'_>, class: &Published<'_>) {
        let cx = &mut self.cx;
        let request = cx.requests.boxed(Request::new(cx.now, &cx.client, message, class));
        self.followers.requested(cx, &request, message);
        cx.requests.open(request, &cx.resources.counters);
    }

    #[inline(always)]
    pub fn delivered(&mut self, message: &Message<'_>) {
        if self.classifier.is_plain(message) {
            self.offer_delivery(message, &Delivered::Core)
        } else {
            self.classify_delivery(message)
        }
    }

    #[inline(never)]
    fn classify_delivery(&mut self, message: &Message<'_>) {
        let class = self.classifier.delivered(message);
        self.offer_delivery(message, &class);
    }

    #[inline(always)]
    fn offer_delivery(&mut self, message: &Message<'_>, class: &Delivered<'_>) {
        self.witness.delivered(&mut self.cx, message, class);
        if self.followers.delivered(&mut self.cx, message, class) == Taken::No
            && !self.cx.requests.is_idle()
        {
            self.pair_reply(message);
        }
    }

    fn pair_reply(&mut self, message: &Message<'_>) {
        let cx = &mut self.cx;
        let inbox = message.head.subject;
        if let Some(mut request) = cx.requests.close(inbox) {
            let reply = Reply { message, kind: read_reply(cx, &mut request, message) };
            self.witness.answered(cx, &request, &reply);
            self.followers.answered(cx, &request, &reply);
            let stored_in = match reply.kind {
                ReplyKind::PubAck(ack) => Some(ack.stream),
                ReplyKind::Other
                    if request.api.as_ref().is_none_or(|call| call.has_one_answer()) =>
                {
                    None
                }
                _ => return,
            };
            cx.requests.remember(Answered {
                request,
                at: cx.now,
                stored_in,
                was_blank: is_blank(message),
            });
        } else if let Some(first) = cx.requests.recall(inbox) {
            self.followers.answered_again(cx, &first, message);
        }
    }

    fn control(&mut self, from: Side, op: &Op<'_>) {
        let cx = &mut self.cx;
        match (from, op) {
            (Side::Server, Op::Info(json)) if json.len() > LARGEST_INFO => {
                cx.resources.counters.skipped("info")
            }
            (Side::Server, Op::Info(json)) => match Info::parse(json) {
                Some(info) => {
                    cx.inform(info);
                    cx.raise(Event::Informed(Arc::clone(&cx.client)));
                }
                None => cx.resources.counters.skipped("info"),
            },
            (Side::Client, Op::Connect(json)) => match Connect::parse(json) {
                Some(connect) => cx.update_client(|client| client.introduce(&connect)),
                None => cx.resources.counters.skipped("connect"),
            },
            (Side::Client, Op::Sub { subject, queue, sid }) => {
                cx.ensure_placed();
                cx.subscriptions.add(cx.now, sid, subject, *queue, &cx.resources.counters);
            }
            _ => {}
        }
        self.followers.control(cx, from, op);
        match op {
            Op::Unsub { sid, max: None | Some(0) } => cx.subscriptions.remove(sid),
            Op::Unsub { sid, .. } => cx.subscriptions.limit(sid),
            _ => {}
        }
    }

    /// Some of what a side has sent since that time was not read.
    pub fn gap(&mut self, from: Side, since: Time) {
        self.cx.client.coverage.lose(from, since..=self.cx.now);
        self.classifier.missed();
        self.followers.gap(&mut self.cx);
    }

    /// Neither direction will be read any more, although the connection goes on.
    pub fn lose_sight(&mut self) {
        self.cx.client.coverage.end(self.cx.now);
        self.followers.gap(&mut self.cx);
    }

    pub fn blocked(&mut self, reader: Side, is_blocked: bool) {
        self.followers.blocked(&mut self.cx, reader, is_blocked);
    }

    pub fn closed(&mut self, by: Side, how: Ending, unfinished: Option<Head<'_>>) {
        if self.cx.close.is_none() {
            let close = Close { at: self.cx.now, by, how };
            self.cx.close = Some(close);
            self.cx.client.coverage.closed(close);
            self.followers.closed(&mut self.cx, close, unfinished);
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        let Context { requests, resources, .. } = &self.cx;
        let timeout = (!requests.is_idle()).then(|| resources.thresholds.load().request_timeout);
        earliest([
            timeout.and_then(|timeout| requests.deadline(timeout)),
            self.followers.deadline(),
            self.cx.server.deadline(),
        ])
    }

    pub fn tick(&mut self) {
        let (now, timeout) = (self.cx.now, self.cx.resources.thresholds.load().request_timeout);
        let mut judged = 0..MOST_OVERDUE_AT_ONCE;
        while let Some(request) = self.cx.requests.next_overdue(now, timeout) {
            match judged.next() {
                Some(_) => self.give_up_on(&request, Silence::Overdue),
                None => self.cx.resources.counters.evicted(&limits::OVERDUE_REQUESTS),
            }
        }
        self.cx.requests.expire(now, timeout);
        self.followers.tick(&mut self.cx);
    }

    pub fn finish(&mut self) {
        while let Some(request) = self.cx.requests.next_waiting() {
            self.give_up_on(&request, Silence::Ended);
            self.cx.account.make_way();
        }
        self.followers.finished(&mut self.cx);
        if self.cx.close.is_none() {
            self.cx.client.coverage.end(self.cx.now);
        }
    }

    fn give_up_on(&mut self, request: &Request, silence: Silence) {
        if self.cx.covers(request.sent..) {
            self.followers.unanswered(&mut self.cx, request, silence);
        }
    }
}
