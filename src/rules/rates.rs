//! Words for something that happens too often.

use super::finding::Detail;
use crate::prose::counted;
use crate::time::{Time, millis, spoken};
use crate::track::base::rate::Rate;

/// As in `50 times in 1.2 s`.
pub fn how_often(rate: Rate, now: Time) -> String {
    format!("{} in {}", counted(rate.count as u64, "time"), spoken(now - rate.since))
}

/// `key` names what was counted.
pub fn rate_facts(key: &str, rate: Rate, now: Time) -> impl Detail {
    move |finding| finding.fact(key, rate.count).fact("period_ms", millis(now - rate.since))
}
