//! What the model is given: the deliveries to one client, and when it answered them.

use crate::time::Time;

/// One delivery. A message and each of its copies are jobs of their own.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub sequence: u64,
    /// [`Time::MIN`] if only the answer was seen.
    pub arrived: Time,
    /// With an ack, a NAK or a `+TERM`. [`Time::MAX`] until then.
    pub answered: Time,
    /// Its place in the client's line. It wraps.
    pub place: u32,
    /// The server's count of deliveries, up to the most that fits.
    pub count: u16,
    /// A `+WPI` came for it in time.
    pub is_extended: bool,
}

impl Job {
    pub fn count_of(count: u64) -> u16 {
        u16::try_from(count).unwrap_or(u16::MAX)
    }

    pub fn is_answered(&self) -> bool {
        self.answered != Time::MAX
    }

    pub fn is_arrival_seen(&self) -> bool {
        self.arrived != Time::MIN
    }

    /// How many places it is behind `place`; negative if it is ahead.
    pub fn behind(&self, place: u32) -> i32 {
        self.place.wrapping_sub(place).cast_signed()
    }
}

pub struct History {
    /// In the order of their arrival.
    pub jobs: Vec<Job>,
    /// The position of the one that was late.
    pub subject: usize,
    /// Every answer since then is among the jobs. `None` if there was none before them.
    pub since: Option<Time>,
    pub now: Time,
    /// A pull that stayed open long after the subject arrived, and when it ended or will.
    pub pull: Option<(Time, Time)>,
}
