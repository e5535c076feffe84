//! The time that a live run hands to its observer.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::time::Time;

/// The wall time at the start plus the monotonic time since, so that a step of
/// the system clock never looks like a stall.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    wall: Time,
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { wall: Time::default() + since_epoch, started: Instant::now() }
    }

    pub fn now(&self) -> Time {
        self.wall + self.started.elapsed()
    }

    /// When this clock will read `time`, for a timer.
    pub fn instant(&self, time: Time) -> tokio::time::Instant {
        (self.started + (time - self.wall)).into()
    }
}
