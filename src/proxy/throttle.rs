//! Keeps a fault that every connection meets from flooding the log.

use std::fmt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const QUIET_PERIOD: Duration = Duration::from_secs(30);

/// One kind of warning.
#[derive(Debug, Default)]
pub struct Throttle {
    /// When it was last logged, and how often it has been withheld since.
    last: Mutex<Option<(Instant, u64)>>,
}

impl Throttle {
    pub fn warn(&self, line: fmt::Arguments<'_>) {
        match self.admit(Instant::now()) {
            Some(0) => tracing::warn!("{line}"),
            Some(withheld) => tracing::warn!("{line} ({withheld} more since the last such line)"),
            None => {}
        }
    }

    /// How many were withheld before this one, if it may be logged.
    fn admit(&self, now: Instant) -> Option<u64> {
        match &mut *self.last.lock() {
            Some((logged, withheld)) if now - *logged < QUIET_PERIOD => {
                *withheld += 1;
                None
            }
            last => Some(last.replace((now, 0)).map_or(0, |(_, withheld)| withheld)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_until_the_quiet_period_ends() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let admitted = [0, 1, 29, 30, 31].map(|s| throttle.admit(start + Duration::from_secs(s)));
        assert_eq!(admitted, [Some(0), None, None, Some(2), None]);
    }
}
