//! Follows a client as one that others call: which requests it sits on, and why they take their time.

use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::context::Context;
use super::follower::{Follower, Taken};
use super::workload::Workload;
use crate::memory::{Lease, limits};
use crate::time::{Time, earliest};
use crate::track::base::inbox::fingerprint;
use crate::track::requests::activity::HeldRequest;
use crate::track::requests::delivered::{DeliveredRequest, DeliveredRequests};
use crate::track::requests::imports::ImportedRequest;
use crate::track::requests::request::is_blank;
use crate::track::requests::retry::SHORTEST_WAIT;
use crate::wire::Side;
use crate::wire::class::{Delivered, Published};
use crate::wire::nats::{Message, Op};

#[derive(Default)]
pub struct Responder {
    held: DeliveredRequests,
    /// When those that the account was told of were delivered. They may yet be answered.
    disclosed: Option<Box<LinkedHashMap<u64, Time, RandomState>>>,
    /// For as many as `room`, which is the most that it has held since it last held none.
    lease: Option<Lease>,
    room: usize,
    /// Most replies come at once. Only requests held for this long are worth the account's lock.
    patience: Duration,
    has_replied: bool,
    workload: Workload,
}

impl Responder {
    /// Enough for a request that came through an import.
    const WEIGHT: usize = 128;
    const MOST_DISCLOSED: usize = 32;
    const DISCLOSED_LIFETIME: Duration = Duration::from_secs(10);
    const MOST_HELD: usize = limits::DELIVERED_REQUESTS.capacity;

    #[inline]
    fn hold(&mut self, cx: &mut Context, reply: &[u8], message: &Message<'_>) {
        let reply = fingerprint(reply);
        self.workload.delivered(cx, &message.head, reply);
        if self.held.len() < self.room || self.make_room(cx) {
            let request = DeliveredRequest { at: cx.now, imported: ImportedRequest::of(message) };
            self.held.push(reply, request);
        }
    }

    /// Its caller may have given up by now.
    #[cold]
    fn replied_slowly(cx: &mut Context, reply: u64, delivered: Time) {
        let holder = HeldRequest {
            client: Arc::clone(&cx.client),
            delivered,
            has_replied: true,
            replied: Some(cx.now),
            closed: None,
            imported_as: None,
        };
        cx.account.lock().activity.hold(cx.now, reply, holder, &cx.resources.counters);
    }

    #[cold]
    fn make_room(&mut self, cx: &Context) -> bool {
        self.patience = cx.resources.thresholds.load().request_timeout / 2;
        let counters = &cx.resources.counters;
        let lease = self.lease.get_or_insert_with(|| counters.lease(&limits::DELIVERED_REQUESTS));
        if self.room < Self::MOST_HELD && lease.take(Self::WEIGHT) {
            self.room += 1;
            return true;
        }
        counters.evicted(&limits::DELIVERED_REQUESTS);
        self.held.pop_oldest().is_some()
    }

    #[inline]
    fn is_busy(&self) -> bool {
        self.held.len() > 0
            || self.disclosed.as_ref().is_some_and(|it| !it.is_empty())
            || self.workload.is_awaiting()
    }

    fn forgets_at(&self) -> Option<Time> {
        self.disclosed
            .as_ref()?
            .back()
            .map(|(_, delivered)| *delivered + 2 * self.patience + Self::DISCLOSED_LIFETIME)
    }

    /// Tells the account of the requests delivered up to a time, so that their callers can find them.
    fn disclose(&mut self, cx: &mut Context, until: Time) {
        while self.held.oldest().is_some_and(|delivered| delivered <= until) {
            let Some((reply, DeliveredRequest { at: delivered, imported })) =
                self.held.pop_oldest()
            else {
                break;
            };
            cx.account.make_way();
            if cx.covers(delivered..) {
                let disclosed = self.disclosed.get_or_insert_default();
                if disclosed.len() == Self::MOST_DISCLOSED {
                    disclosed.pop_front();
                }
                disclosed.insert(reply, delivered);
                let holder = HeldRequest {
                    client: Arc::clone(&cx.client),
                    delivered,
                    has_replied: self.has_replied,
                    replied: None,
                    closed: cx.close.map(|close| close.at),
                    imported_as: imported.as_ref().map(|it| it.subject.clone()),
                };
                match imported {
                    Some(imported) => cx.resources.imports.hold(*imported, holder),
                    None => cx.account.lock().activity.hold(
                        cx.now,
                        reply,
                        holder,
                        &cx.resources.counters,
                    ),
                }
            }
        }
        if self.held.len() == 0 {
            (self.held, self.lease, self.room) = Default::default();
        }
    }
}

impl Follower for Responder {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        _class: &Published<'_>,
    ) -> Taken {
        if !self.is_busy() {
            return Taken::No;
        }
        let reply = fingerprint(message.head.subject);
        self.workload.published(cx.now, reply);
        if let Some(DeliveredRequest { at: delivered, imported }) = self.held.remove(reply) {
            match imported {
                Some(imported) => cx.resources.imports.responded(cx.now, &imported, delivered),
                None if cx.now - delivered >= SHORTEST_WAIT => {
                    Self::replied_slowly(cx, reply, delivered)
                }
                None => {}
            }
            cx.client.replies.add(reply, is_blank(message));
            self.has_replied = true;
        } else if let Some(delivered) = self.disclosed.as_mut().and_then(|it| it.remove(&reply)) {
            self.has_replied = true;
            Self::replied_slowly(cx, reply, delivered);
        }
        Taken::No
    }

    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        _class: &Delivered<'_>,
    ) -> Taken {
        if let Some(reply) = message.head.reply
            && !reply.starts_with(b"$JS.")
        {
            self.hold(cx, reply, message);
        }
        Taken::No
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        let is_busy = self.is_busy();
        self.workload.round_trip.control(cx.now, from, op, is_busy);
    }

    fn gap(&mut self, cx: &mut Context) {
        self.workload.gap(cx);
    }

    fn finished(&mut self, cx: &mut Context) {
        self.workload.finish(cx);
        self.disclose(cx, Time::MAX);
    }

    fn deadline(&self) -> Option<Time> {
        earliest([
            self.held.oldest().map(|delivered| delivered + self.patience),
            self.forgets_at(),
            self.workload.deadline(),
        ])
    }

    fn tick(&mut self, cx: &mut Context) {
        self.workload.tick(cx);
        self.disclose(cx, cx.now - self.patience);
        if self.forgets_at().is_some_and(|due| due <= cx.now) {
            self.disclosed = None;
        }
    }
}
