//! Follows a client as a publisher and a subscriber, for its account's model of interest.

use smallvec::SmallVec;

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::time::Time;
use crate::track::base::ending::Close;
use crate::track::base::inbox::{before_generated, is_default_reply, is_inbox};
use crate::track::interest::agenda::Sent;
use crate::track::interest::subscriber::Subscriber;
use crate::track::interest::tally::{FLUSH_INTERVAL, Tally};
use crate::track::requests::request::{Reply, ReplyKind, Request};
use crate::wire::Side;
use crate::wire::class::{Delivered, Published};
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::mqtt::{Packet, Publish, subject_of};
use crate::wire::nats::{Head, Message, Op};
use crate::wire::subject::{Name, name};

/// How many messages in each interval are looked at for what they imply, beyond being counted.
const SAMPLES: u8 = 32;
const MOST_REPLY_PREFIXES: usize = 4;
const LONGEST_REPLY_SUBJECT: usize = 128;

#[derive(Default)]
pub struct PubSub {
    published: Tally,
    /// Publishes whose fate the client is told.
    requested: Tally,
    /// By sid.
    delivered: Tally,
    /// Requests that got a reply, by the stream that stored them.
    answered: Tally,
    /// Samples of consumers' messages, by their stream.
    consumed: Tally,
    /// Samples of publishes whose reply subject is no inbox, by that subject.
    replying: Tally,
    sampled: u8,
    /// Of all subscriptions, when the runs of publishes began.
    revision: u64,
    /// What its own inboxes and its callers' begin with, where that is not `_INBOX`.
    reply_prefixes: SmallVec<[Name; 0]>,
    flush_at: Option<Time>,
}

impl PubSub {
    #[inline(always)]
    fn count_publish(&mut self, cx: &Context, subject: &[u8], is_acknowledged: bool) {
        let revision = cx.resources.subscriptions.revision();
        if revision != self.revision {
            self.seal(revision);
        }
        let tally = if is_acknowledged { &mut self.requested } else { &mut self.published };
        if tally.count(cx.now, b"", subject, &cx.resources.counters) {
            self.flush_soon(cx);
        }
    }

    #[inline(always)]
    fn count_delivery(&mut self, cx: &Context, sid: &[u8], subject: &[u8]) {
        if self.delivered.count(cx.now, sid, subject, &cx.resources.counters) {
            self.flush_soon(cx);
        }
    }

    #[cold]
    fn seal(&mut self, revision: u64) {
        self.revision = revision;
        self.published.seal();
        self.requested.seal();
    }

    fn flush_soon(&mut self, cx: &Context) {
        self.flush_at.get_or_insert(cx.now + FLUSH_INTERVAL);
    }

    /// Replies are the business of their requests.
    #[inline(always)]
    fn is_reply(&self, subject: &[u8]) -> bool {
        is_default_reply(subject)
            || (!self.reply_prefixes.is_empty() && self.has_reply_prefix(subject))
    }

    #[inline(never)]
    fn has_reply_prefix(&self, subject: &[u8]) -> bool {
        let is_inbox_of = |prefix: &Name| {
            subject.starts_with(prefix.as_bytes())
                && str::from_utf8(subject).ok().and_then(before_generated) == Some(prefix)
        };
        self.reply_prefixes.iter().any(is_inbox_of)
    }

    #[inline(always)]
    fn look_at_reply_subject(&mut self, cx: &Context, from: Side, head: &Head<'_>) {
        if let Some(reply) = head.reply
            && self.sampled < SAMPLES
            && !is_default_reply(reply)
        {
            self.sample_reply_subject(cx, from, head.subject, reply);
        }
    }

    #[cold]
    fn sample_reply_subject(&mut self, cx: &Context, from: Side, subject: &[u8], reply: &[u8]) {
        self.sampled += 1;
        self.flush_soon(cx);
        if reply.len() > LONGEST_REPLY_SUBJECT || reply.starts_with(b"$") {
            return;
        }
        match str::from_utf8(reply).ok().and_then(before_generated) {
            Some(prefix) if self.reply_prefixes.iter().all(|known| known != prefix) => {
                self.reply_prefixes.truncate(MOST_REPLY_PREFIXES - 1);
                self.reply_prefixes.insert(0, prefix.into());
            }
            None if from == Side::Client && !subject.starts_with(b"$") && cx.covers(..) => {
                self.replying.count(cx.now, reply, subject, &cx.resources.counters);
            }
            _ => {}
        }
    }

    /// A consumer's message shows which stream keeps its subject, even if no configuration does.
    #[cold]
    fn sample_consumed(&mut self, cx: &Context, subject: &[u8], ack_subject: &[u8]) {
        self.sampled += 1;
        self.flush_soon(cx);
        if let Some(ack) = AckSubject::parse(ack_subject) {
            self.consumed.count(cx.now, ack.route.stream(), subject, &cx.resources.counters);
        }
    }

    fn flush(&mut self, cx: &mut Context) {
        if self.flush_at.take().is_none() {
            return;
        }
        self.sampled = 0;
        cx.ensure_placed();
        let (interest, client, at) = cx.interest();
        let keeps_room = [
            self.published.drain(|run| interest.published(client, &run, Sent::AndForgotten, at)),
            self.requested.drain(|run| interest.published(client, &run, Sent::Acknowledged, at)),
            self.replying.drain(|run| {
                interest.published(client, &run, Sent::WithReplySubject(name(run.owner)), at)
            }),
            self.delivered.drain(|run| interest.delivered(client, &run, at)),
            self.answered.drain(|run| interest.answered(&run, at)),
            self.consumed.drain(|run| interest.consumed(&run, at)),
        ];
        if keeps_room.contains(&true) {
            self.flush_soon(cx);
        }
    }

    fn subscribe(&mut self, cx: &mut Context, sid: &[u8], subject: Name, queue: Option<&[u8]>) {
        let sid = name(sid);
        cx.ensure_placed();
        // What has come for this sid so far was for its earlier subscription.
        if cx.account.lock().interest.subscribers.id_of(cx.client.connection, &sid).is_some() {
            self.flush(cx);
        }
        let (interest, client, at) = cx.interest();
        interest.subscribe(Subscriber::new(at.now, client, sid, subject, queue.map(name)), at);
    }

    fn unsubscribe(&mut self, cx: &mut Context, sid: &[u8], max: Option<u64>) {
        if max.is_some() {
            self.flush(cx);
        }
        let (interest, client, at) = cx.interest();
        interest.unsubscribe(client, sid, max, at);
    }
}

impl Follower for PubSub {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        let head = &message.head;
        match class {
            Published::Core if self.is_reply(head.subject) => {}
            Published::Core | Published::Bucket { via: None } => {
                self.count_publish(cx, head.subject, head.reply.is_some());
                self.look_at_reply_subject(cx, Side::Client, head);
            }
            Published::FastIngest(_) => self.count_publish(cx, head.subject, true),
            Published::Discovery => {
                self.count_publish(cx, head.subject, true);
                self.look_at_reply_subject(cx, Side::Client, head)
            }
            Published::Api(_) => self.look_at_reply_subject(cx, Side::Client, head),
            _ => {}
        }
        Taken::No
    }

    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) -> Taken {
        let head = &message.head;
        match class {
            Delivered::Core if self.is_reply(head.subject) => {}
            Delivered::Core => {
                self.count_delivery(cx, head.sid, head.subject);
                self.look_at_reply_subject(cx, Side::Server, head);
            }
            _ if self.sampled >= SAMPLES => {}
            Delivered::Consumer { ack_subject } => {
                self.count_delivery(cx, head.sid, b"");
                self.sample_consumed(cx, head.subject, ack_subject);
            }
            _ if self.is_reply(head.subject) => {}
            _ => self.count_delivery(cx, head.sid, b""),
        }
        Taken::No
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        let stream = match &reply.kind {
            _ if request.api.is_some() => return,
            ReplyKind::PubAck(ack) if ack.error.is_none() && !ack.duplicate => {
                ack.stream.as_bytes()
            }
            ReplyKind::PubAck(_) | ReplyKind::Other if !request.subject.starts_with(b"$") => b"",
            _ => return,
        };
        if self.answered.count(cx.now, stream, &request.subject, &cx.resources.counters) {
            self.flush_soon(cx);
        }
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        match (from, *op) {
            (Side::Client, Op::Sub { subject, queue, sid }) if !is_inbox(subject) => {
                self.subscribe(cx, sid, name(subject), queue)
            }
            (Side::Client, Op::Unsub { sid, max })
                if cx.subscriptions.get(sid).is_none_or(|it| !is_inbox(it.subject.as_bytes())) =>
            {
                self.unsubscribe(cx, sid, max.filter(|max| *max > 0))
            }
            _ => {}
        }
    }

    fn mqtt(&mut self, cx: &mut Context, from: Side, packet: &Packet<'_>) {
        match (from, packet) {
            (Side::Client, Packet::Publish(Publish { topic, qos, retain, .. })) => {
                self.count_publish(cx, subject_of(topic).as_bytes(), *qos > 0 || *retain)
            }
            (Side::Server, Packet::Publish(Publish { topic, .. })) => {
                self.count_delivery(cx, b"", subject_of(topic).as_bytes())
            }
            (_, Packet::Subscribe { filters, .. }) => filters
                .iter()
                .for_each(|it| self.subscribe(cx, it.topic, subject_of(it.topic), None)),
            (_, Packet::Unsubscribe { topics, .. }) => {
                topics.iter().for_each(|topic| self.unsubscribe(cx, topic, None))
            }
            _ => {}
        }
    }

    fn closed(&mut self, cx: &mut Context, _: Close, _: Option<Head<'_>>) {
        self.flush(cx);
        let mut next = cx.membership.is_placed().then(Name::default);
        while let Some(first) = next {
            let (interest, client, at) = cx.interest();
            next = interest.disconnect(client, first, at);
            cx.account.make_way();
        }
    }

    fn finished(&mut self, cx: &mut Context) {
        match cx.close {
            // More may have come after the first close.
            Some(close) => self.closed(cx, close, None),
            None => {
                self.flush(cx);
                cx.account.lock().interest.lose_sight_of(&cx.client);
            }
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.flush_at
    }

    fn tick(&mut self, cx: &mut Context) {
        if self.flush_at.is_some_and(|due| due <= cx.now) {
            self.flush(cx);
        }
    }
}
