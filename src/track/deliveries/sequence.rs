//! How much of a consumer passes here, told by the numbers that are skipped.

use std::time::Duration;

use super::event::SeenShare;
use crate::time::Time;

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
    last_skip: Time,
    /// The last skip of a round that ended with numbers missing.
    last_loss: Option<Time>,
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
            self.open = self.open.saturating_sub(1);
        }
        self.seen += 1;
    }

    #[inline]
    fn skipped(&mut self, now: Time, count: u64) {
        if count == 0 {
            return;
        }
        if now - self.round > ROUND {
            if self.open > 0 {
                self.last_loss = Some(self.last_skip);
            }
            (self.open, self.round) = (0, now);
        }
        self.open = self.open.saturating_add(count);
        self.last_skip = now;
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

    pub fn is_partial_since(&self, time: Time) -> bool {
        let latest = if self.open > 0 { Some(self.last_skip) } else { self.last_loss };
        self.share().is_some() && latest.is_some_and(|skip| skip >= time)
    }

    /// `None` if nothing is missing.
    pub fn share(&self) -> Option<SeenShare> {
        let of = (self.highest - self.lowest).saturating_add(1);
        (self.seen > 0 && self.seen < of).then_some(SeenShare { seen: self.seen, of })
    }
}
