//! A token bucket of findings in full.

use std::time::Duration;

use crate::time::Time;

/// How long an allowance takes to earn one more finding in full.
const REFILL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Allowance<const SIZE: u32> {
    /// When it will be whole again.
    refilled: Time,
}

impl<const SIZE: u32> Allowance<SIZE> {
    pub fn has_any(&self, now: Time) -> bool {
        self.refilled - now <= REFILL * (SIZE - 1)
    }

    pub fn spend(&mut self, now: Time) -> bool {
        let has_any = self.has_any(now);
        if has_any {
            self.refilled = self.refilled.max(now) + REFILL;
        }
        has_any
    }
}
