//! Times one connection's requests, and reports its sightings of sampled messages.

use std::hash::Hash;

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::time::Time;
use crate::track::latency::figures::Kind;
use crate::track::latency::pattern::pattern;
use crate::track::latency::pool::Meter;
use crate::track::latency::sampler::{MEMORY, SampleKey};
use crate::track::latency::timings::{Passage, Sample, TimedDelivery, TimedPublish};
use crate::track::requests::imports::Handling;
use crate::track::requests::request::{Reply, ReplyKind, Request};
use crate::wire::class::{Delivered, Published};
use crate::wire::jetstream::ack;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::reply::PubAck;
use crate::wire::nats::{Message, Status};
use crate::wire::subject::{Name, name};

/// What tells a message from every other.
#[derive(Hash)]
enum MessageKey<'a> {
    Request {
        reply_subject: &'a [u8],
    },
    Stored {
        account: u64,
        stream: &'a [u8],
        sequence: u64,
        subject: &'a [u8],
    },
    /// A core message has nothing better, so it is timed only if no other is like it.
    Content {
        subject: &'a [u8],
        headers: u64,
        size: usize,
        body: &'a [u8],
    },
}

/// It takes no message, and must be offered each one before a follower that may.
#[derive(Default)]
pub struct Stopwatch {
    latest: Option<Box<Latest>>,
    /// Until when a publish may be the reply to a sampled request.
    responds_until: Time,
}

/// The series of the latest reply, which is likely to be that of the next.
struct Latest {
    kind: Kind,
    source: Vec<u8>,
    meter: Meter,
}

impl Follower for Stopwatch {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        _class: &Published<'_>,
    ) -> Taken {
        let subject = message.head.subject;
        if cx.now < self.responds_until
            && let Some(sample) = choose(cx, SampleKey::of_bytes(subject))
        {
            sample.note(MessageKey::Request { reply_subject: subject }, Passage::Responded);
        }
        if let Some(sample) = sample_key(message).and_then(|key| choose(cx, key)) {
            let publish =
                TimedPublish { at: cx.now, kind: Kind::PublishToDelivery, name: pattern(subject) };
            sample.note(identity(&sample, message), Passage::Published(publish));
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
        if !matches!(class, Delivered::Consumer { .. })
            && let Some(sample) = sample_key(message).and_then(|key| choose(cx, key))
        {
            self.received(cx, &sample, message);
        }
        Taken::No
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        if request.shares_inbox {
            return;
        }
        match (&reply.kind, request.api.as_deref().filter(|call| call.is_confirmed)) {
            // A pull waits for messages by design.
            (_, Some(call)) if call.operation == Operation::Pull => {}
            // Nobody was there to answer.
            (ReplyKind::Status(status), _) if status.code == Status::NO_RESPONDERS => {}
            (_, Some(call)) => {
                self.record(cx, request, Kind::ApiCall, call.operation.tokens().as_bytes(), name)
            }
            // A batch is timed as a whole.
            (ReplyKind::PubAck(ack), None) if ack.error.is_none() && ack.count.is_none() => {
                self.record(cx, request, Kind::PublishToAck, ack.stream.as_bytes(), name);
                stored(cx, request, ack);
            }
            (ReplyKind::Other, None) if !request.is_in_batch() => {
                self.record(cx, request, Kind::RequestToReply, &request.subject, pattern);
                if let Some(handling) = cx.resources.imports.handling(request) {
                    split_imported(cx, request, handling);
                }
                let reply_subject = reply.message.head.subject;
                if let Some(sample) = choose(cx, SampleKey::of_bytes(reply_subject)) {
                    sample.note(MessageKey::Request { reply_subject }, Passage::Answered);
                }
            }
            _ => {}
        }
    }
}

impl Stopwatch {
    #[inline]
    fn record(
        &mut self,
        cx: &Context,
        request: &Request,
        kind: Kind,
        source: &[u8],
        name_of: fn(&[u8]) -> Name,
    ) {
        let (sent, took) = (request.sent, cx.now - request.sent);
        let latest = match &mut self.latest {
            Some(it) if it.kind == kind && it.source == source && it.meter.accepts(sent, took) => {
                it
            }
            slot => {
                let meter = cx.resources.latencies.meter(kind, &name_of(source), sent, took);
                match slot {
                    // Its allocations are used again, so that changing subjects cost none.
                    Some(latest) => {
                        (latest.kind, latest.meter) = (kind, meter);
                        source.clone_into(&mut latest.source);
                        latest
                    }
                    None => slot.insert(Box::new(Latest { kind, source: source.into(), meter })),
                }
            }
        };
        latest.meter.record(sent, took);
    }

    #[cold]
    fn received(&mut self, cx: &Context, sample: &Sample<'_>, message: &Message<'_>) {
        let subscription = cx.subscriptions.get(message.head.sid);
        let not_before = match (message.head.reply, subscription) {
            (Some(_), _) => {
                self.responds_until = cx.now + MEMORY;
                Time::default()
            }
            (None, Some(subscription)) if subscription.queue.is_none() => subscription.since,
            // The message that was seen may have gone to another member of a queue group,
            // and this be its like from a publisher that is out of sight.
            (None, _) => Time::MAX,
        };
        let receiver = sample.hash((cx.client.connection, message.head.sid));
        let delivery = TimedDelivery { at: cx.now, receiver, not_before };
        sample.note(identity(sample, message), Passage::Delivered(delivery));
    }
}

/// `None` for what is not followed by its subject: replies, and the system's messages.
#[inline(always)]
fn sample_key(message: &Message<'_>) -> Option<SampleKey> {
    if matches!(message.head.subject.first(), Some(b'$' | b'_')) {
        return None;
    }
    match message.head.reply {
        Some(reply) => Some(SampleKey::of_bytes(reply)),
        None if message.body.is_empty() => None,
        None => Some(SampleKey::of_body(message.body)),
    }
}

#[cold]
fn identity<'a>(sample: &Sample<'_>, message: &Message<'a>) -> MessageKey<'a> {
    match message.head.reply {
        Some(reply_subject) => MessageKey::Request { reply_subject },
        None => MessageKey::Content {
            subject: message.head.subject,
            headers: message.headers.iter().fold(0, |sum, header| sample.hash((sum, header))),
            size: message.head.total_size,
            body: message.body,
        },
    }
}

fn stored(cx: &Context, request: &Request, ack: &PubAck) {
    if !ack.duplicate
        && let Some(sample) = choose(cx, SampleKey::of_number(ack.seq))
    {
        let (account, stream) = (cx.account.account().id(), ack.stream.as_bytes());
        let identity =
            MessageKey::Stored { account, stream, sequence: ack.seq, subject: &request.subject };
        let publish = TimedPublish {
            at: request.sent,
            kind: Kind::PublishToConsumer,
            name: ack.stream.clone(),
        };
        sample.note(identity, Passage::Published(publish));
    }
}

/// A consumer delivered a message. Whoever has parsed its ack subject calls this, to spare a second parse.
#[inline]
pub fn consumed(cx: &Context, ack: &ack::AckSubject<'_>, subject: &[u8]) {
    let sequence = ack.numbers.stream_sequence;
    if ack.numbers.count == 1
        && let Some(sample) = choose(cx, SampleKey::of_number(sequence))
    {
        let (account, stream) = (cx.account.account().id(), ack.route.stream());
        let receiver = sample.hash(ack.route.consumer());
        let delivery = TimedDelivery { at: cx.now, receiver, not_before: Time::default() };
        let identity = MessageKey::Stored { account, stream, sequence, subject };
        sample.note(identity, Passage::Delivered(delivery));
    }
}

#[inline]
fn choose(cx: &Context, key: SampleKey) -> Option<Sample<'_>> {
    cx.resources.timings.choose(cx.now, key, &cx.resources.latencies, &cx.resources.counters)
}

#[cold]
fn split_imported(cx: &Context, request: &Request, handling: Handling) {
    let in_responder = handling.responded - handling.delivered;
    let in_transit = (cx.now - request.sent).saturating_sub(in_responder);
    for (kind, took) in [(Kind::Responder, in_responder), (Kind::RequestTransit, in_transit)] {
        cx.resources.latencies.record(kind, &pattern(&request.subject), request.sent, took);
    }
}
