//! Maps a script's times to the present.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::time::Time;

/// Less lateness than this is made up for in the next pause. More postpones all that follows,
/// so that no pause of a client shrinks by more.
const TOLERANCE: Duration = Duration::from_millis(10);

pub struct Clock {
    /// A time of the script, and when that is.
    anchor: (Time, Instant),
    /// One moment by the wall clock, and by the monotonic one.
    epoch: (Time, Instant),
    /// Time spent waiting for what never came. The client did not spend it, so it is made up for.
    wasted: Duration,
    /// Until this time of the script a client holds a message. Postponing its ack would make its
    /// handler slower than it was, so all lateness is made up for.
    held_until: Time,
    /// By how much the replay has fallen behind.
    pub lag: Duration,
}

pub fn wall_clock() -> Time {
    Time::MIN + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Clock {
    pub fn starting_at(start: Time) -> Self {
        let now = Instant::now();
        Self {
            anchor: (start, now),
            epoch: (wall_clock(), now),
            wasted: Duration::ZERO,
            held_until: Time::MIN,
            lag: Duration::ZERO,
        }
    }

    pub fn due(&self, time: Time) -> Instant {
        self.anchor.1 + (time - self.anchor.0)
    }

    pub fn time_of(&self, instant: Instant) -> Time {
        self.epoch.0 + (instant - self.epoch.1)
    }

    /// What was due at `time` happened at `actual`.
    pub fn keep_up(&mut self, time: Time, actual: Instant) {
        if time < self.held_until {
            return;
        }
        let late = actual - self.due(time);
        let slip = late.saturating_sub(TOLERANCE + self.wasted);
        self.wasted = self.wasted.min(Instant::now() - self.due(time));
        self.anchor.1 += slip;
        self.lag += slip;
    }

    pub fn hold_until(&mut self, time: Time) {
        self.held_until = self.held_until.max(time);
    }

    pub fn waited_in_vain(&mut self, time: Time) {
        self.wasted = self.wasted.max(Instant::now() - self.due(time));
    }

    /// Lets no more than `longest` pass between the two times.
    pub fn limit_pause(&mut self, from: Time, to: Time, longest: Duration) {
        if to - from > longest {
            self.anchor = (to, self.due(from) + longest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn only_marked_lateness_postpones_what_follows() {
        let mut clock = Clock::starting_at(Time::MIN);
        let (start, later) = (clock.due(Time::MIN), Time::MIN + 1000 * MS);
        clock.keep_up(Time::MIN, start + TOLERANCE);
        assert_eq!(clock.due(later), start + 1000 * MS);
        clock.keep_up(Time::MIN, start + TOLERANCE + 70 * MS);
        assert_eq!((clock.due(later), clock.lag), (start + 1070 * MS, 70 * MS));
    }

    #[test]
    fn nothing_is_postponed_while_a_message_is_held() {
        let mut clock = Clock::starting_at(Time::MIN);
        let (start, ack) = (clock.due(Time::MIN), Time::MIN + 1000 * MS);
        clock.hold_until(ack);
        clock.keep_up(Time::MIN + MS, start + 300 * MS);
        assert_eq!(clock.due(ack), start + 1000 * MS);
    }

    #[test]
    fn a_long_pause_is_cut_short() {
        let mut clock = Clock::starting_at(Time::MIN);
        let start = clock.due(Time::MIN);
        clock.limit_pause(Time::MIN + 5 * MS, Time::MAX, 20 * MS);
        assert_eq!(clock.due(Time::MAX), start + 25 * MS);
    }
}
