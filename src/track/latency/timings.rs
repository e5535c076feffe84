//! Puts together what several connections saw of one message.
//!
//! Connections are analysed in any order, so whichever sighting completes a pair has it timed.

use std::hash::Hash;

use ahash::RandomState;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::figures::Kind;
use super::sampler::{SampleKey, Sampled, Sampler};
use super::series::Latencies;
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::counters::Counters;
use crate::track::base::table::Table;
use crate::wire::subject::Name;

const MOST_DELIVERIES: usize = 8;
/// How many are followed in each second: sightings of messages, and runs of requests to responders.
const SIGHTINGS: u32 = 256;
const RUNS: u32 = 3;

pub struct MessageTimings {
    sampler: Sampler,
    runs: Sampler,
    keys: RandomState,
    by_identity: Mutex<Table<u64, MessageTimes>>,
}

pub enum Passage {
    Published(TimedPublish),
    Delivered(TimedDelivery),
    /// A responder published its reply.
    Responded,
    /// The requester got its first reply.
    Answered,
}

pub struct TimedPublish {
    pub at: Time,
    /// The series that its deliveries go to.
    pub kind: Kind,
    pub name: Name,
}

#[derive(Clone, Copy)]
pub struct TimedDelivery {
    pub at: Time,
    /// A subscription or a consumer, which gets each message once.
    pub receiver: u64,
    /// It cannot be of a message that was published before this.
    pub not_before: Time,
}

#[derive(Default)]
struct MessageTimes {
    publish: Option<TimedPublish>,
    deliveries: SmallVec<[TimedDelivery; 1]>,
    responded: Option<Time>,
    answered: Option<Time>,
    /// Another message may have the same identity, so nothing more is timed.
    is_ambiguous: bool,
}

/// A message that the sampler chose.
pub struct Sample<'a> {
    now: Time,
    timings: &'a MessageTimings,
    latencies: &'a Latencies,
    counters: &'a Counters,
    watched: Sampled,
}

impl Default for MessageTimings {
    fn default() -> Self {
        let by_identity = Mutex::new(Table::new(&limits::TIMED_MESSAGES));
        let (sampler, runs) = (Sampler::new(SIGHTINGS), Sampler::new(RUNS));
        Self { sampler, runs, keys: RandomState::new(), by_identity }
    }
}

impl MessageTimings {
    pub fn chooses_run(&self, now: Time, key: SampleKey) -> bool {
        self.runs.choose(now, key).is_some()
    }

    #[inline]
    pub fn choose<'a>(
        &'a self,
        now: Time,
        key: SampleKey,
        latencies: &'a Latencies,
        counters: &'a Counters,
    ) -> Option<Sample<'a>> {
        let watched = self.sampler.choose(now, key)?;
        Some(Sample { now, timings: self, latencies, counters, watched })
    }
}

impl Sample<'_> {
    pub fn hash(&self, value: impl Hash) -> u64 {
        self.timings.keys.hash_one(value)
    }

    pub fn note(&self, identity: impl Hash, passage: Passage) {
        let (now, key) = (self.now, self.hash(identity));
        let mut timings = self.timings.by_identity.lock();
        timings.expire(now);
        if let Some(times) =
            timings.touch_or_insert(now, &key, self.counters, MessageTimes::default)
        {
            times.is_ambiguous |= self.watched == Sampled::Lately;
            times.add(now, passage, self.latencies);
        }
    }
}

impl MessageTimes {
    fn add(&mut self, now: Time, passage: Passage, latencies: &Latencies) {
        let was_whole = self.is_whole_request();
        let mut timed = self.publish.as_ref().map_or(0, |_| self.deliveries.len());
        match passage {
            Passage::Published(publish) => {
                self.is_ambiguous |= self.publish.replace(publish).is_some();
                timed = 0;
            }
            Passage::Delivered(delivery) => {
                self.is_ambiguous |=
                    self.deliveries.iter().any(|earlier| earlier.receiver == delivery.receiver);
                if self.deliveries.len() < MOST_DELIVERIES {
                    self.deliveries.push(delivery);
                }
            }
            Passage::Responded => self.is_ambiguous |= self.responded.replace(now).is_some(),
            Passage::Answered => self.is_ambiguous |= self.answered.replace(now).is_some(),
        }
        let Some(publish) = &self.publish else { return };
        self.is_ambiguous |= self.deliveries.iter().any(|delivery| delivery.at < publish.at);
        if self.is_ambiguous {
            return;
        }
        for delivery in self.deliveries.iter().skip(timed) {
            if delivery.not_before <= publish.at {
                latencies.record(publish.kind, &publish.name, publish.at, delivery.at - publish.at);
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
    fn split_request(&self, publish: &TimedPublish, latencies: &Latencies) {
        if let ([delivery], Some(responded), Some(answered)) =
            (&self.deliveries[..], self.responded, self.answered)
            && (delivery.at..=answered).contains(&responded)
        {
            let outside = (delivery.at - publish.at) + (answered - responded);
            for (kind, took) in
                [(Kind::Responder, responded - delivery.at), (Kind::RequestTransit, outside)]
            {
                latencies.record(kind, &publish.name, publish.at, took);
            }
        }
    }
}
