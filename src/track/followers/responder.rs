//! Follows a client as one that others call: which requests it sits on.

use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::inbox::fingerprint;
use crate::track::requests::activity::HeldRequest;
use crate::track::requests::imports::ImportedRequest;
use crate::wire::class::{Delivered, Published};
use crate::wire::nats::Message;

#[derive(Default)]
pub struct Responder {
    /// When each request was delivered, by the fingerprint of its reply subject. Oldest first.
    held: LinkedHashMap<u64, (Time, Option<Box<ImportedRequest>>), RandomState>,
    lease: Option<Lease>,
    /// Most replies come at once. Only requests held for this long are worth the account's lock.
    patience: Duration,
    has_replied: bool,
}

impl Responder {
    /// Enough for a request that came through an import.
    const WEIGHT: usize = 128;
    const MOST_HELD: usize = limits::DELIVERED_REQUESTS.capacity;

    fn hold(&mut self, cx: &Context, reply: &[u8], message: &Message<'_>) {
        self.patience = cx.resources.thresholds.load().request_timeout / 2;
        let lease = self
            .lease
            .get_or_insert_with(|| cx.resources.counters.lease(&limits::DELIVERED_REQUESTS));
        if self.held.len() >= Self::MOST_HELD || !lease.take(Self::WEIGHT) {
            cx.resources.counters.evicted(&limits::DELIVERED_REQUESTS);
            if self.held.pop_front().is_none() {
                return;
            }
        }
        if self.held.insert(fingerprint(reply), (cx.now, ImportedRequest::of(message))).is_some() {
            lease.give_back(Self::WEIGHT);
        }
    }

    fn release(&mut self) {
        if let Some(lease) = &mut self.lease {
            lease.give_back(Self::WEIGHT);
        }
    }

    /// Tells the account of the requests delivered up to a time, so that their callers can find them.
    fn disclose(&mut self, cx: &mut Context, until: Time) {
        while self.held.front().is_some_and(|(_, (delivered, _))| *delivered <= until) {
            let Some((reply, (delivered, imported))) = self.held.pop_front() else { break };
            self.release();
            cx.account.make_way();
            if cx.covers(delivered..) {
                let holder = HeldRequest {
                    client: Arc::clone(&cx.client),
                    delivered,
                    has_replied: self.has_replied,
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
        if self.held.is_empty() {
            (self.held, self.lease) = (LinkedHashMap::default(), None);
        }
    }
}

impl Follower for Responder {
    #[inline]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        _class: &Published<'_>,
    ) -> Taken {
        if !self.held.is_empty()
            && let Some((delivered, imported)) =
                self.held.remove(&fingerprint(message.head.subject))
        {
            if let Some(imported) = imported {
                cx.resources.imports.responded(cx.now, &imported, delivered);
            }
            self.has_replied = true;
            self.release();
        }
        Taken::No
    }

    #[inline]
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

    fn finished(&mut self, cx: &mut Context) {
        self.disclose(cx, Time::MAX);
    }

    fn deadline(&self) -> Option<Time> {
        self.held.front().map(|(_, (delivered, _))| *delivered + self.patience)
    }

    fn tick(&mut self, cx: &mut Context) {
        self.disclose(cx, cx.now - self.patience);
    }
}
