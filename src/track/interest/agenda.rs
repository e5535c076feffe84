//! What waits until every connection has handed in its counts.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::subscribers::SubscriberId;
use super::tally::FLUSH_INTERVAL;
use super::unheard::Publishes;
use crate::memory::{Lease, limits};
use crate::time::{Time, earliest};
use crate::track::base::client::Whose;
use crate::track::base::counters::Counters;
use crate::track::base::thresholds::SETTLING;
use crate::wire::subject::Name;

/// From a publisher's counts to those of all its receivers.
const ROUTING_DELAY: Duration = FLUSH_INTERVAL.saturating_add(SETTLING);
/// From a moment until all that was published before it has been routed.
const REVIEW_DELAY: Duration =
    FLUSH_INTERVAL.saturating_add(ROUTING_DELAY).saturating_add(SETTLING);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const MOST_REVIEWS: usize = 16 * 1024;
/// Each event has the rules search the account, which is locked meanwhile.
const EVENTS_PER_SECOND: u32 = 512;

/// How a run of messages was published.
#[derive(PartialEq, Eq)]
pub enum Sent {
    /// Nobody is told if it reaches nobody.
    AndForgotten,
    /// A request, or an MQTT message that the server keeps.
    Acknowledged,
    /// Some of a run of requests again, whose reply subject is no inbox.
    WithReplySubject(Name),
}

#[derive(Default)]
pub struct Agenda {
    runs: VecDeque<(Time, Publishes, Sent)>,
    lease: Option<Lease>,
    reviews: BTreeSet<(Time, SubscriberId)>,
    /// How many events were raised in which second.
    raised: (u32, u64),
}

impl Agenda {
    pub(super) fn deadline(&self) -> Option<Time> {
        earliest([self.runs.front().map(|(at, ..)| *at), self.reviews.first().map(|(at, _)| *at)])
    }

    pub(super) fn route_soon(
        &mut self,
        run: Publishes,
        sent: Sent,
        now: Time,
        counters: &Counters,
    ) {
        self.route_at(rounded_up(now + ROUTING_DELAY), run, sent, counters);
    }

    fn route_at(&mut self, at: Time, run: Publishes, sent: Sent, counters: &Counters) {
        let lease = self.lease.get_or_insert_with(|| counters.lease(&limits::UNROUTED_RUNS));
        match lease.take(weight(&run)) {
            true => self.runs.push_back((at, run, sent)),
            false => counters.evicted(&limits::UNROUTED_RUNS),
        }
    }

    pub(super) fn next_run(&mut self, now: Time) -> Option<(Publishes, Sent)> {
        let (_, run, sent) = self.runs.pop_front_if(|(at, ..)| *at <= now)?;
        self.lease.as_mut()?.give_back(weight(&run));
        if self.runs.is_empty() {
            (self.runs, self.lease) = (VecDeque::new(), None);
        }
        Some((run, sent))
    }

    pub(super) fn transfer_runs(&mut self, to: &mut Self, whose: Whose<'_>, counters: &Counters) {
        self.lease = None;
        for (at, run, sent) in std::mem::take(&mut self.runs) {
            if whose.includes(&run.client) { &mut *to } else { &mut *self }
                .route_at(at, run, sent, counters);
        }
    }

    pub(super) fn review_soon(&mut self, id: SubscriberId, happened: Time) {
        self.review_at(happened + REVIEW_DELAY, id);
    }

    /// The longer a subscription has waited, the less often it is looked at.
    pub(super) fn review_again(&mut self, id: SubscriberId, since: Time, now: Time) {
        self.review_at(now + (4 * (now - since)).clamp(REVIEW_DELAY, LONGEST_PAUSE), id);
    }

    fn review_at(&mut self, at: Time, id: SubscriberId) {
        self.reviews.insert((rounded_up(at), id));
        if self.reviews.len() > MOST_REVIEWS {
            self.reviews.pop_last();
        }
    }

    pub(super) fn next_review(&mut self, now: Time) -> Option<SubscriberId> {
        self.reviews.first().filter(|(at, _)| *at <= now)?;
        self.reviews.pop_first().map(|(_, id)| id)
    }

    pub(super) fn may_raise(&mut self, now: Time) -> bool {
        let second = now.unix_nanos() / 1_000_000_000;
        let so_far = if self.raised.1 == second { self.raised.0 } else { 0 };
        self.raised = (so_far.saturating_add(1), second);
        so_far < EVENTS_PER_SECOND
    }
}

/// The client is not counted: runs wait only a moment, and share it.
fn weight(run: &Publishes) -> usize {
    2 * size_of::<(Time, Publishes, Sent)>() + run.subject.len()
}

/// So that a busy account ticks ten times a second, and not once for each entry.
fn rounded_up(time: Time) -> Time {
    let nanos = time.unix_nanos().checked_next_multiple_of(100_000_000);
    nanos.map_or(Time::MAX, Time::from_unix_nanos)
}
