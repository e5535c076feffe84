//! Words for something that happens too often.

use super::finding::Finding;
use super::words::counted;
use crate::time::{Time, millis, spoken};
use crate::track::window::Rate;

impl Rate {
    /// As in `50 times in 1.2 s`.
    pub fn spoken(self, now: Time) -> String {
        format!("{} in {}", counted(self.count as u64, "time"), spoken(now - self.since))
    }
}

impl Finding {
    /// `key` names what was counted.
    pub fn at_rate(self, key: &str, rate: Rate, now: Time) -> Self {
        self.fact(key, rate.count).fact("period_ms", millis(now - rate.since))
    }
}
