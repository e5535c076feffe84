//! One connection's subscriptions, by sid.

use std::collections::HashMap;

use ahash::RandomState;
use hashlink::LinkedHashSet;

use super::counters::Counters;
use super::filters::FilterIndex;
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::wire::subject::{self, Name, name};

/// All filters that the server will refuse are indexed as this one, which no subject matches.
const INVALID: &str = " ";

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

    fn indexed_as(&self) -> &str {
        let tokens = subject::tokens(self.subject.as_bytes());
        let is_invalid =
            tokens.clone().any(<[u8]>::is_empty) || tokens.rev().skip(1).any(|token| token == b">");
        if is_invalid { INVALID } else { &self.subject }
    }
}

pub struct Subscriptions {
    by_sid: HashMap<Name, Subscription, RandomState>,
    sids: FilterIndex<Name>,
    /// Oldest first.
    limited: LinkedHashSet<Name, RandomState>,
    lease: Lease,
}

impl Subscriptions {
    /// Old-style requests leave one limited subscription each, which nothing ever removes.
    const MOST_LIMITED: usize = 1024;
    /// How many a search yields. No ordinary client has this many on one subject.
    const MOST_ALIKE: usize = 128;

    pub fn new(lease: Lease) -> Self {
        Self {
            by_sid: HashMap::default(),
            sids: FilterIndex::default(),
            limited: LinkedHashSet::default(),
            lease,
        }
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
            self.sids.insert(subscription.indexed_as(), sid.clone());
            self.by_sid.insert(sid, subscription);
        } else {
            counters.evicted(&limits::SUBSCRIPTIONS);
        }
    }

    pub fn limit(&mut self, sid: &[u8]) {
        let sid = name(sid);
        let Some(subscription) = self.by_sid.get_mut(&sid) else { return };
        subscription.is_limited = true;
        self.limited.insert(sid);
        if self.limited.len() > Self::MOST_LIMITED
            && let Some(oldest) = self.limited.pop_front()
        {
            self.remove(oldest.as_bytes());
        }
    }

    pub fn remove(&mut self, sid: &[u8]) {
        if let Some((sid, gone)) = self.by_sid.remove_entry(&name(sid)) {
            if gone.is_limited {
                self.limited.remove(&sid);
            }
            self.sids.remove(gone.indexed_as(), &sid);
            self.lease.give_back(gone.weight(&sid));
        }
    }

    pub fn get(&self, sid: &[u8]) -> Option<&Subscription> {
        self.by_sid.get(&name(sid))
    }

    /// Those with this very filter, oldest first.
    pub fn to<'a>(&'a self, filter: &str) -> impl Iterator<Item = (&'a Name, &'a Subscription)> {
        self.resolve(self.sids.owners(filter))
    }

    /// The oldest whose filter is malformed.
    pub fn first_invalid(&self) -> Option<(&Name, &Subscription)> {
        self.to(INVALID).next()
    }

    /// Those that receive what is published to a subject.
    pub fn receiving<'a>(
        &'a self,
        published: &'a [u8],
    ) -> impl Iterator<Item = (&'a Name, &'a Subscription)> {
        self.resolve(self.sids.candidates(published))
    }

    fn resolve<'a>(
        &'a self,
        sids: impl Iterator<Item = &'a Name>,
    ) -> impl Iterator<Item = (&'a Name, &'a Subscription)> {
        sids.take(Self::MOST_ALIKE).filter_map(|sid| self.by_sid.get_key_value(sid))
    }

    pub fn receives(&self, published: &[u8]) -> bool {
        self.receiving(published).next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::limits;

    #[test]
    fn a_search_meets_few_subscriptions_however_many_there_are() {
        let counters = Counters::default();
        let mut all = Subscriptions::new(counters.lease(&limits::SUBSCRIPTIONS));
        let filters = (0..1000).flat_map(|n| [format!("dev.*.{n}"), "same".into()]);
        for (sid, filter) in filters.chain(["a..b".into(), "a.>.b".into()]).enumerate() {
            let sid = sid.to_string();
            all.add(Time::MIN, sid.as_bytes(), filter.as_bytes(), None, &counters);
        }
        assert!(all.to("dev.*.7").map(|(sid, _)| sid).eq(["14"]));
        assert!(all.receiving(b"dev.a.7").map(|(sid, _)| sid).eq(["14"]));
        assert_eq!(all.receiving(b"same").count(), Subscriptions::MOST_ALIKE);
        assert_eq!(all.first_invalid().unwrap().1.subject, "a..b");
        all.remove(b"2000");
        assert_eq!(all.first_invalid().unwrap().1.subject, "a.>.b");
    }
}
