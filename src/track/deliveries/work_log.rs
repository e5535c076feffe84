//! A holder's latest answers, and the deliveries that it has yet to answer although the server has moved on.

use std::collections::VecDeque;

use super::ack::ClientAck;
use super::model::job::Job;
use crate::time::Time;

/// Two rounds of a pool of 64.
pub const MOST_JOBS: usize = 128;
/// Only a holder that is behind has any.
const MOST_SUPERSEDED: usize = 512;

#[derive(Default)]
pub struct WorkLog {
    /// In the order of their answers.
    answered: VecDeque<Job>,
    /// Unanswered, and no longer pending, since the message was sent again or settled.
    superseded: VecDeque<Job>,
    /// The latest answer that has been dropped.
    since: Option<Time>,
    /// When there was no room for one of those, unless the holder has caught up since.
    overflowed: Option<Time>,
    /// The last place in the holder's line that it has answered. It wraps.
    furthest: u32,
}

impl WorkLog {
    pub fn weight(&self) -> usize {
        (self.answered.capacity() + self.superseded.capacity()) * size_of::<Job>()
    }

    /// From then on, [`push`](Self::push) allocates nothing.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.answered.len() == MOST_JOBS
    }

    #[inline]
    pub fn push(&mut self, job: Job) {
        if job.behind(self.furthest) > 0 {
            self.furthest = job.place;
        }
        if self.is_full() {
            self.since = self.answered.pop_front().map(|oldest| oldest.answered);
        }
        self.answered.push_back(job);
    }

    /// With no room, those nearest the head of the line are kept.
    pub fn supersede(&mut self, job: Job) {
        self.notice_catching_up();
        if self.superseded.len() == MOST_SUPERSEDED {
            self.drop_stale();
        }
        if self.superseded.len() < MOST_SUPERSEDED && self.overflowed.is_none() {
            self.superseded.push_back(job);
        } else {
            self.overflowed = self.overflowed.max(Some(job.arrived));
        }
    }

    fn notice_catching_up(&mut self) {
        let latest = self.answered.back().filter(|last| last.count == 1).map(|last| last.arrived);
        self.overflowed.take_if(|at| latest > Some(*at));
    }

    fn drop_stale(&mut self) {
        if self.superseded.front().is_some_and(|job| self.is_stale(job)) {
            self.superseded.pop_front();
        }
    }

    /// Whether some unanswered deliveries are missing here.
    pub fn has_overflowed(&self) -> bool {
        self.overflowed.is_some()
    }

    #[inline]
    pub fn has_superseded(&self) -> bool {
        !self.superseded.is_empty() || self.has_overflowed()
    }

    /// An answer that does not say which delivery it is for is taken to be for the earliest.
    pub fn take_superseded(&mut self, ack: &ClientAck) -> Option<Job> {
        let found = self.superseded.iter().position(|job| is_for(ack, job));
        if found.is_none() {
            self.notice_catching_up();
            self.drop_stale();
        }
        self.superseded.remove(found?)
    }

    /// A cumulative ack has answered all up to this sequence. Returns the first of them.
    pub fn take_superseded_through(&mut self, sequence: u64) -> Option<Job> {
        let first = self.superseded.iter().find(|job| job.sequence <= sequence).copied();
        self.superseded.retain(|job| job.sequence > sequence);
        first
    }

    pub fn forget_superseded(&mut self) {
        self.superseded.clear();
        self.overflowed = None;
    }

    /// Whether a delivery was passed over before the oldest answer that is still here.
    pub fn is_stale(&self, job: &Job) -> bool {
        self.since.is_some_and(|since| job.arrived < since)
            && job.behind(self.furthest) < -(MOST_JOBS as i32)
    }

    /// Whether a later delivery has been answered.
    pub fn has_passed(&self, place: u32) -> bool {
        self.furthest.wrapping_sub(place).cast_signed() > 0
    }

    pub fn furthest(&self) -> u32 {
        self.furthest
    }

    /// Every answer since then is here. `None` if all are.
    pub fn since(&self) -> Option<Time> {
        self.since
    }

    /// Oldest first.
    pub fn answered(&self) -> impl DoubleEndedIterator<Item = &Job> {
        self.answered.iter()
    }

    pub fn superseded(&self) -> impl Iterator<Item = &Job> {
        self.superseded.iter()
    }
}

/// Whether the answer may be for this delivery.
pub fn is_for(ack: &ClientAck, job: &Job) -> bool {
    job.sequence == ack.sequence && ack.count.is_none_or(|count| Job::count_of(count) == job.count)
}
