//! Counts occurrences over a sliding period.

use std::collections::VecDeque;
use std::time::Duration;

use crate::time::Time;

/// Never holds more than the count that fills it.
pub struct RateWindow<T = ()>(VecDeque<(Time, T)>);

/// Enough occurrences within the period.
#[derive(Clone, Copy)]
pub struct Rate {
    pub count: usize,
    pub since: Time,
}

impl<T> Default for RateWindow<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> RateWindow<T> {
    /// Once `count` fall within `period` they are handed over, and counting starts afresh.
    pub fn add(
        &mut self,
        now: Time,
        item: T,
        count: u32,
        period: Duration,
    ) -> Option<(Rate, Vec<T>)> {
        while self.0.pop_front_if(|(at, _)| now - *at > period).is_some() {}
        self.0.push_back((now, item));
        let since = self.0.front().filter(|_| self.0.len() >= count as usize)?.0;
        let rate = Rate { count: self.0.len(), since };
        Some((rate, self.0.drain(..).map(|(_, item)| item).collect()))
    }
}
