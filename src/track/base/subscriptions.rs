//! One connection's subscriptions, by sid.

use std::collections::HashMap;

use ahash::RandomState;

use super::budget::Lease;
use super::counters::Counters;
use super::filters::FilterIndex;
use crate::time::Time;
use crate::wire::subject::{self, Name, name};

#[derive(Clone, Debug)]
pub struct Subscription {
    pub subject: Name,
    pub queue: Option<Name>,
    pub since: Time,
    /// It was told to end after a number of messages. Those are not counted, so it may be gone.
    pub is_limited: bool,
}

impl Subscription {
    fn weight(&self, sid: &str) -> usize {
        2 * (size_of::<(Name, Self)>() + sid.len())
            + FilterIndex::<Name>::WEIGHT
            + self.subject.len()
            + self.queue.as_ref().map_or(0, Name::len)
    }
}

pub struct Subscriptions {
    by_sid: HashMap<Name, Subscription, RandomState>,
    sids: FilterIndex<Name>,
    limited: usize,
    lease: Lease,
}

impl Subscriptions {
    /// Old-style requests leave one limited subscription each, which nothing ever removes.
    const MOST_LIMITED: usize = 1024;

    pub fn new(lease: Lease) -> Self {
        Self { by_sid: HashMap::default(), sids: FilterIndex::default(), limited: 0, lease }
    }

    pub fn add(
        &mut self,
        now: Time,
        sid: &[u8],
        subject: &[u8],
        queue: Option<&[u8]>,
        counters: &Counters,
    ) {
        let sid = name(sid);
        // The server ignores a SUB that reuses a live sid.
        if self.by_sid.get(&sid).is_some_and(|live| !live.is_limited) {
            return;
        }
        self.remove(sid.as_bytes());
        let subscription = Subscription {
            subject: name(subject),
            queue: queue.map(name),
            since: now,
            is_limited: false,
        };
        if self.lease.take(subscription.weight(&sid)) {
            self.sids.insert(&subscription.subject, sid.clone());
            self.by_sid.insert(sid, subscription);
        } else {
            counters.evicted("subscriptions");
        }
    }

    pub fn limit(&mut self, sid: &[u8]) {
        if self.limited >= Self::MOST_LIMITED {
            for (sid, gone) in self.by_sid.extract_if(|_, subscription| subscription.is_limited) {
                self.sids.remove(&gone.subject, &sid);
                self.lease.give_back(gone.weight(&sid));
            }
            self.limited = 0;
        }
        if let Some(subscription) =
            self.by_sid.get_mut(&name(sid)).filter(|found| !found.is_limited)
        {
            subscription.is_limited = true;
            self.limited += 1;
        }
    }

    pub fn remove(&mut self, sid: &[u8]) {
        if let Some((sid, gone)) = self.by_sid.remove_entry(&name(sid)) {
            self.limited -= usize::from(gone.is_limited);
            self.sids.remove(&gone.subject, &sid);
            self.lease.give_back(gone.weight(&sid));
        }
    }

    pub fn get(&self, sid: &[u8]) -> Option<&Subscription> {
        self.by_sid.get(&name(sid))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Subscription)> {
        self.by_sid.iter()
    }

    /// Those that receive what is published to a subject.
    pub fn receiving<'a>(
        &'a self,
        published: &'a [u8],
    ) -> impl Iterator<Item = (&'a Name, &'a Subscription)> {
        let candidates = self.sids.candidates(published);
        candidates.filter_map(|sid| self.by_sid.get_key_value(sid)).filter(|(_, subscription)| {
            subject::matches(subscription.subject.as_bytes(), published)
        })
    }
}
