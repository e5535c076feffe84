//! A file's time, which goes on when the clock that stamped its packets is set back.

use std::time::Duration;

use crate::time::Time;

/// Packets of one capture are often a little out of order. More than this is a clock's doing.
pub const JITTER: Duration = Duration::from_secs(1);

/// How far a new interface may be behind the others. Hardware stamps are 37 s ahead of UTC.
const INTERFACE_LAG: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Clock {
    /// What is added to each stamp: all steps so far.
    pub shift: Duration,
    /// The latest time on each interface. A tool may write whole seconds of one before the next.
    interfaces: Vec<Time>,
    latest: Time,
    /// The step that the previous packet suggests. One stray stamp moves no clock.
    suspected: Option<Duration>,
}

impl Clock {
    pub fn shifted_by(shift: Duration) -> Self {
        Self { shift, ..Self::default() }
    }

    pub fn latest(&self) -> Time {
        self.latest
    }

    /// The time of the next packet.
    pub fn time(&mut self, stamp: Time, interface: usize) -> Time {
        if interface >= self.interfaces.len() {
            self.interfaces.resize(interface + 1, self.latest - INTERFACE_LAG);
        }
        let mut time = stamp + self.shift;
        let suspected = self.suspected.take();
        if time + JITTER < self.interfaces[interface] {
            let step = self.latest - time;
            match suspected {
                Some(suspected) if step <= suspected + JITTER => {
                    self.shift = self.shift.saturating_add(suspected);
                    time = time + suspected;
                }
                _ => self.suspected = Some(step),
            }
        }
        self.interfaces[interface] = self.interfaces[interface].max(time);
        self.latest = self.latest.max(time);
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// In seconds, from the stamps and interfaces of some packets.
    fn times<const N: usize>(packets: [(u64, usize); N]) -> [u64; N] {
        let mut clock = Clock::default();
        packets.map(|(stamp, interface)| {
            clock.time(Time::from_unix_nanos(stamp * SECOND), interface).unix_nanos() / SECOND
        })
    }

    #[test]
    fn time_goes_on_after_each_step() {
        let stamps = [100, 40, 41, 70, 10, 10, 15];
        assert_eq!(times(stamps.map(|it| (it, 0))), [100, 40, 101, 130, 70, 130, 135]);
    }

    #[test]
    fn an_older_capture_may_follow_on_an_interface_of_its_own() {
        assert_eq!(times([(900, 0), (100, 1), (101, 1), (110, 1)]), [900, 100, 901, 910]);
    }

    #[test]
    fn a_stray_stamp_is_no_step() {
        assert_eq!(times([100, 0, 101, 0, 102].map(|it| (it, 0))), [100, 0, 101, 0, 102]);
    }

    #[test]
    fn interfaces_may_take_turns_and_share_a_step() {
        let packets = [(100, 0), (105, 0), (101, 1), (102, 1), (45, 0), (46, 0), (47, 1), (48, 1)];
        assert_eq!(times(packets), [100, 105, 101, 102, 45, 106, 107, 108]);
    }
}
