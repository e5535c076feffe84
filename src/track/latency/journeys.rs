//! Puts together what several connections saw of one message.
//!
//! Connections are analysed in any order, so whichever sighting completes a pair has it timed.

use std::hash::Hash;

use ahash::RandomState;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Latencies;
use super::figures::Kind;
use super::sampler::{Lot, MEMORY, Sampler, Watched};
use crate::time::Time;
use crate::track::context::Context;
use crate::track::table::{Limit, Table};
use crate::wire::subject::Name;

/// More than the sampler lets through in that time.
static JOURNEYS: Limit =
    Limit { name: "timed_messages", capacity: 16_384, mebibytes: 8, lifetime: MEMORY };
const MOST_DELIVERIES: usize = 8;

pub struct Journeys {
    sampler: Sampler,
    keys: RandomState,
    by_identity: Mutex<Table<u64, Journey>>,
}

pub enum Sighting {
    Published(Publish),
    Delivered(Delivery),
    /// A responder published its reply.
    Responded,
    /// The requester got its first reply.
    Answered,
}

pub struct Publish {
    pub at: Time,
    /// The series that its deliveries go to.
    pub kind: Kind,
    pub name: Name,
}

#[derive(Clone, Copy)]
pub struct Delivery {
    pub at: Time,
    /// A subscription or a consumer, which gets each message once.
    pub receiver: u64,
    /// It cannot be of a message that was published before this.
    pub not_before: Time,
}

#[derive(Default)]
struct Journey {
    publish: Option<Publish>,
    deliveries: SmallVec<[Delivery; 1]>,
    responded: Option<Time>,
    answered: Option<Time>,
    /// Another message may have the same identity, so nothing more is timed.
    is_ambiguous: bool,
}

/// A message that the sampler chose.
pub struct Chosen<'a> {
    cx: &'a Context,
    watched: Watched,
}

impl Default for Journeys {
    fn default() -> Self {
        let by_identity = Mutex::new(Table::new(&JOURNEYS));
        Self { sampler: Sampler::default(), keys: RandomState::new(), by_identity }
    }
}

#[inline]
pub fn choose(cx: &Context, lot: Lot) -> Option<Chosen<'_>> {
    let watched = cx.shared.latencies.journeys.sampler.choose(cx.now, lot)?;
    Some(Chosen { cx, watched })
}

impl Chosen<'_> {
    pub fn hash(&self, value: impl Hash) -> u64 {
        self.cx.shared.latencies.journeys.keys.hash_one(value)
    }

    pub fn note(&self, identity: impl Hash, sighting: Sighting) {
        let (now, shared, key) = (self.cx.now, &self.cx.shared, self.hash(identity));
        let mut journeys = shared.latencies.journeys.by_identity.lock();
        journeys.expire(now);
        if let Some(journey) =
            journeys.touch_or_insert(now, &key, &shared.counters, Journey::default)
        {
            journey.is_ambiguous |= self.watched == Watched::Lately;
            journey.add(now, sighting, &shared.latencies);
        }
    }
}

impl Journey {
    fn add(&mut self, now: Time, sighting: Sighting, latencies: &Latencies) {
        let was_whole = self.is_whole_request();
        let mut timed = self.publish.as_ref().map_or(0, |_| self.deliveries.len());
        match sighting {
            Sighting::Published(publish) => {
                self.is_ambiguous |= self.publish.replace(publish).is_some();
                timed = 0;
            }
            Sighting::Delivered(delivery) => {
                self.is_ambiguous |=
                    self.deliveries.iter().any(|earlier| earlier.receiver == delivery.receiver);
                if self.deliveries.len() < MOST_DELIVERIES {
                    self.deliveries.push(delivery);
                }
            }
            Sighting::Responded => self.is_ambiguous |= self.responded.replace(now).is_some(),
            Sighting::Answered => self.is_ambiguous |= self.answered.replace(now).is_some(),
        }
        let Some(publish) = &self.publish else { return };
        self.is_ambiguous |= self.deliveries.iter().any(|delivery| delivery.at < publish.at);
        if self.is_ambiguous {
            return;
        }
        for delivery in self.deliveries.iter().skip(timed) {
            if delivery.not_before <= publish.at {
                let meter = latencies.meter(publish.kind, &publish.name);
                meter.record(publish.at, delivery.at - publish.at);
            }
        }
        if !was_whole {
            self.split_request(publish, latencies);
        }
    }

    fn is_whole_request(&self) -> bool {
        let replied = self.responded.is_some() && self.answered.is_some();
        replied && self.publish.is_some() && !self.deliveries.is_empty()
    }

    /// With several responders, there is no telling whose reply came first.
    fn split_request(&self, publish: &Publish, latencies: &Latencies) {
        if let ([delivery], Some(responded), Some(answered)) =
            (&self.deliveries[..], self.responded, self.answered)
            && (delivery.at..=answered).contains(&responded)
        {
            let outside = (delivery.at - publish.at) + (answered - responded);
            for (kind, took) in
                [(Kind::Responder, responded - delivery.at), (Kind::RequestTransit, outside)]
            {
                latencies.meter(kind, &publish.name).record(publish.at, took);
            }
        }
    }
}
