//! Runs of publishes, and the latest of them that reached nobody.

use std::sync::Arc;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::client::{Client, Whose};
use crate::track::base::counters::Counters;
use crate::wire::subject::Name;

/// Some messages, with the subject and the publisher of the first.
#[derive(Clone, Debug)]
pub struct Publishes {
    pub client: Arc<Client>,
    pub subject: Name,
    pub count: u64,
    pub first: Time,
    pub last: Time,
}

impl Publishes {
    pub(super) fn add_to(&self, sum: &mut Option<Self>) {
        match sum {
            Some(sum) => sum.extend(self),
            None => *sum = Some(self.clone()),
        }
    }

    fn extend(&mut self, more: &Self) {
        self.count += more.count;
        (self.first, self.last) = (self.first.min(more.first), self.last.max(more.last));
    }

    pub(super) fn weight(&self) -> usize {
        2 * (size_of::<Self>() + self.subject.len()) + self.client.weight()
    }
}

/// By subject. These are examples for the findings: the counts are in the flows, so one that makes
/// room for another is no loss.
#[derive(Default)]
pub struct Unheard {
    by_subject: LinkedHashMap<Name, Publishes, RandomState>,
    lease: Option<Lease>,
}

impl Unheard {
    pub fn get(&self, subject: &str) -> Option<&Publishes> {
        self.by_subject.get(subject)
    }

    /// Latest first.
    pub fn all(&self) -> impl Iterator<Item = &Publishes> {
        self.by_subject.values().rev()
    }

    pub(super) fn add(&mut self, run: &Publishes, counters: &Counters) {
        if let Some(known) = self.by_subject.to_back(&run.subject) {
            return known.extend(run);
        }
        let limit = &limits::UNHEARD_SUBJECTS;
        let lease = self.lease.get_or_insert_with(|| counters.lease(limit));
        while self.by_subject.len() >= limit.capacity || !lease.take(run.weight()) {
            let Some((_, oldest)) = self.by_subject.pop_front() else { return };
            lease.give_back(oldest.weight());
        }
        self.by_subject.insert(run.subject.clone(), run.clone());
    }

    pub(super) fn transfer(&mut self, to: &mut Self, whose: Whose<'_>, counters: &Counters) {
        for (_, run) in std::mem::take(self).by_subject {
            if whose.includes(&run.client) { &mut *to } else { &mut *self }.add(&run, counters);
        }
    }
}
