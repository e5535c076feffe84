//! A consumer's delivery numbers. Those that are skipped went to clients that are out of sight.

use std::time::Duration;

use super::event::SeenShare;
use crate::time::Time;
use crate::track::base::coverage::Periods;

/// A skipped number may yet turn up on another connection, so skips are held open for this long.
const ROUND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ConsumerSequence {
    lowest: u64,
    highest: u64,
    seen: u64,
    /// Skipped in the round that began at `round`.
    open: u64,
    round: Time,
    /// When no delivery was skipped.
    periods: Periods,
}

impl ConsumerSequence {
    #[inline]
    pub fn saw(&mut self, now: Time, number: u64) {
        if self.seen == 0 {
            (self.lowest, self.highest) = (number, number);
        } else if number > self.highest {
            self.skipped(now, number - self.highest - 1);
            self.highest = number;
        } else if number < self.lowest {
            self.skipped(now, self.lowest - number - 1);
            self.lowest = number;
        } else {
            self.turned_up();
        }
        self.seen += 1;
    }

    #[inline]
    fn skipped(&mut self, now: Time, count: u64) {
        if count == 0 {
            return;
        }
        if now - self.round > ROUND {
            (self.open, self.round) = (0, now);
        }
        self.open = self.open.saturating_add(count);
        self.periods.lose(now..=now);
    }

    fn turned_up(&mut self) {
        self.open = self.open.saturating_sub(1);
        if self.seen == self.highest - self.lowest {
            self.periods.regain(Time::MIN);
        } else if self.open == 0 {
            self.periods.regain(self.round);
        }
    }

    /// Whether the number can only belong to a new consumer of the same name.
    pub fn starts_again_at(&self, number: u64) -> bool {
        number == 1 && self.lowest == 1
    }

    /// Certain only while nothing is missing, so otherwise false.
    #[inline]
    pub fn has_seen(&self, number: u64) -> bool {
        number <= self.highest && number >= self.lowest && self.seen > 0 && self.share().is_none()
    }

    pub fn highest(&self) -> u64 {
        self.highest
    }

    /// Whether every delivery since that time was seen.
    pub fn covers(&self, since: Time) -> bool {
        self.periods.covers(since..)
    }

    /// `None` if nothing is missing.
    pub fn share(&self) -> Option<SeenShare> {
        let of = (self.highest - self.lowest).saturating_add(1);
        (self.seen > 0 && self.seen < of).then_some(SeenShare { seen: self.seen, of })
    }
}
