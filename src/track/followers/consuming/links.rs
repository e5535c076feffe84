//! Turns one connection's ack subjects into deliveries and answers.

use std::sync::Arc;

use memchr::memmem;

use super::confirmation::SentAck;
use crate::memory::limits;
use crate::track::base::ids::ConsumerId;
use crate::track::base::table::Table;
use crate::track::deliveries::ack::{AckKind, ClientAck, Delivery};
use crate::track::deliveries::consumer::Consumer;
use crate::track::deliveries::context::ConsumerContext;
use crate::track::deliveries::settings::ConsumerOrigin;
use crate::track::deliveries::store::{ConsumerKey, HolderRef};
use crate::track::followers::consumers::{join, leave, visit};
use crate::track::followers::context::Context;

use crate::track::followers::{routing, stopwatch};
use crate::wire::jetstream::ack::{self, AckBody, AckSubject, Route};
use crate::wire::nats::Message;

/// The consumers that a connection deals with, by the route in their ack subjects.
pub struct Links {
    /// Messages come in runs, so most need no hashing.
    latest: Option<HolderRef>,
    latest_route: Vec<u8>,
    latest_id: Option<ConsumerId>,
    by_route: Table<Box<[u8]>, HolderRef>,
}

impl Default for Links {
    fn default() -> Self {
        Self {
            latest: None,
            latest_route: Vec::new(),
            latest_id: None,
            by_route: Table::new(&limits::CONSUMER_LINKS),
        }
    }
}

impl Links {
    /// `met` is told of each consumer that is new to the connection.
    #[inline]
    pub fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        reply: &[u8],
        met: impl FnOnce(&mut Context, &ConsumerId),
    ) {
        let ack = self.with_consumer(cx, reply, met, |consumer, consumer_cx, holder, ack| {
            let numbers = ack.numbers;
            let delivery = Delivery {
                sequence: numbers.stream_sequence,
                count: numbers.count,
                number: Some(numbers.consumer_sequence),
                waiting: numbers.pending,
                headers: message.headers,
            };
            consumer.delivered(consumer_cx, holder, &delivery);
        });
        if let Some(ack) = ack {
            let subject = message.head.subject;
            stopwatch::consumed(cx, &ack, subject);
            let id = self.id(cx, ack.route);
            routing::delivered(cx, id, &ack, subject, reply);
        }
    }

    #[inline]
    pub fn answered(&mut self, cx: &mut Context, subject: &[u8], body: &[u8]) -> Option<SentAck> {
        let kind = match AckBody::parse(body) {
            AckBody::Ack | AckBody::AckAndPull(_) => AckKind::Ack,
            AckBody::Nak { delay } => AckKind::Nak { is_delayed: delay.is_some() },
            AckBody::InProgress => AckKind::InProgress,
            AckBody::Terminate => AckKind::Terminate,
            AckBody::Ignored => AckKind::Ignored,
        };
        let ack =
            self.with_consumer(cx, subject, ignore, |consumer, consumer_cx, holder, subject| {
                let (sequence, count) =
                    (subject.numbers.stream_sequence, Some(subject.numbers.count));
                consumer.acked(consumer_cx, holder, &ClientAck { sequence, count, kind });
            })?;
        if matches!(kind, AckKind::Ack | AckKind::Terminate) {
            let id = self.id(cx, ack.route);
            routing::settled(cx, id, ack.numbers.stream_sequence);
        }
        let (consumer, sequence) = (self.latest?.consumer, ack.numbers.stream_sequence);
        Some(SentAck { at: cx.now, consumer, sequence })
    }

    /// Reads an `-ERR` for a denied ack.
    pub fn read_err(&mut self, cx: &mut Context, text: &[u8]) {
        let is_denial = memmem::find(text, b"Violation for Publish to").is_some();
        let subject = text.split(|byte| *byte == b'"').nth(1).unwrap_or_default();
        if is_denial && subject.starts_with(ack::PREFIX) {
            self.with_consumer(cx, subject, ignore, |consumer, consumer_cx, _, _| {
                consumer.ack_denied(consumer_cx.now);
            });
        }
    }

    #[inline]
    fn with_consumer<'a>(
        &mut self,
        cx: &mut Context,
        subject: &'a [u8],
        met: impl FnOnce(&mut Context, &ConsumerId),
        work: impl Fn(&mut Consumer, &mut ConsumerContext<'_>, u32, &AckSubject<'_>),
    ) -> Option<AckSubject<'a>> {
        let Some(subject) = self.turn_to(cx, subject) else {
            cx.resources.counters.skipped("ack_subject");
            return None;
        };
        let attend = |cx: &mut Context, holder_ref: Option<HolderRef>| {
            let HolderRef { consumer, holder } = holder_ref?;
            visit(cx, consumer, |consumer, consumer_cx| {
                work(consumer, consumer_cx, holder, &subject)
            })
        };
        if attend(cx, self.latest).is_none() {
            self.latest = self.link(cx, subject.route, met);
            attend(cx, self.latest);
        }
        Some(subject)
    }

    /// Parses a subject and makes its consumer the latest.
    #[inline]
    fn turn_to<'a>(&mut self, cx: &Context, subject: &'a [u8]) -> Option<AckSubject<'a>> {
        if self.latest.is_some()
            && let Some(subject) = AckSubject::parse_along(subject, &self.latest_route)
        {
            return Some(subject);
        }
        let subject = AckSubject::parse(subject)?;
        let route = subject.route.as_bytes();
        self.latest = self.by_route.touch(cx.now, route).copied();
        route.clone_into(&mut self.latest_route);
        self.latest_id = None;
        Some(subject)
    }

    /// That of the latest consumer, whose route this is.
    #[inline]
    fn id(&mut self, cx: &Context, route: Route<'_>) -> &ConsumerId {
        self.latest_id.get_or_insert_with(|| ConsumerId::of_route(&cx.client, route))
    }

    #[cold]
    fn link(
        &mut self,
        cx: &mut Context,
        route: Route<'_>,
        met: impl FnOnce(&mut Context, &ConsumerId),
    ) -> Option<HolderRef> {
        let id = ConsumerId::of_route(&cx.client, route);
        let key = ConsumerKey::JetStream {
            stream: id.stream.name.clone(),
            consumer: id.name.clone(),
            domain: id.stream.realm.domain(),
        };
        met(cx, &id);
        let holder_ref = join(cx, &key, ConsumerOrigin::JetStream(Arc::new(id)), 0, None)?;
        self.by_route.insert(cx.now, route.as_bytes().into(), holder_ref, &cx.resources.counters);
        Some(holder_ref)
    }

    pub fn finished(&self, cx: &mut Context) {
        self.by_route.iter().for_each(|(_, holder_ref)| leave(cx, *holder_ref, 0, None));
    }
}

fn ignore(_: &mut Context, _: &ConsumerId) {}
