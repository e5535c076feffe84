//! A connection's end of the watch on its server. It runs for every read, and takes no lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::symptom::Success;
use crate::time::Time;
use crate::track::base::client::SystemId;
use crate::track::base::inbox::stable_hash;

/// An answer that takes less than this is not yet owed.
pub const PATIENCE: Duration = Duration::from_secs(1);
/// All of a server's connections write to its pulse, so each does that only this often.
const GRAIN: Duration = Duration::from_millis(50);

/// When one run of a server last sent a byte, on any connection.
pub struct Pulse {
    pub(super) system: SystemId,
    pub run: Run,
    heard: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    First,
    AfterRestart,
    /// The run before sent no INFO in view, so only a refused dial has shown the restart.
    AfterUnnamed,
}

impl Pulse {
    pub(super) fn new(system: SystemId, run: Run) -> Arc<Self> {
        Arc::new(Self { system, run, heard: AtomicU64::new(0) })
    }

    pub fn heard(&self) -> Time {
        Time::from_unix_nanos(self.heard.load(Relaxed))
    }

    pub(super) fn beat(&self, now: Time) {
        self.heard.fetch_max(now.unix_nanos(), Relaxed);
    }
}

/// A time of `Time::MAX` stands for none, which keeps a read to a few plain stores.
pub struct ServerLink {
    /// `None` until it is known which server that is.
    pub pulse: Option<Arc<Pulse>>,
    /// When the server last sent anything on this connection.
    pub heard: Time,
    /// The first PING since then, and when the first pull since then should have been answered.
    pub pinged: Time,
    pub pull_due: Time,
    /// When to see whether the server owes an answer.
    pub check: Time,
    /// It does, and that has been reported.
    pub is_owed: bool,
    pub has_client_sent: bool,
    /// It counts among the server's clients.
    pub has_joined: bool,
    next_beat: Time,
    /// The latest reports of success, by a hash of each.
    reported: Option<Box<[(u64, Time); 8]>>,
}

impl ServerLink {
    pub fn new(opened: Time) -> Self {
        Self {
            pulse: None,
            heard: Time::MIN,
            pinged: Time::MAX,
            pull_due: Time::MAX,
            check: opened + PATIENCE,
            is_owed: false,
            has_client_sent: false,
            has_joined: false,
            next_beat: Time::MIN,
            reported: None,
        }
    }

    #[inline]
    pub fn server_sent(&mut self, now: Time) {
        (self.heard, self.pinged, self.pull_due) = (now, Time::MAX, Time::MAX);
        self.check = if self.is_owed { now } else { Time::MAX };
        if now >= self.next_beat
            && let Some(pulse) = &self.pulse
        {
            pulse.beat(now);
            self.next_beat = now + GRAIN;
        }
    }

    #[inline]
    pub fn client_sent(&mut self, now: Time) {
        self.check = self.check.min(now + PATIENCE);
        self.has_client_sent = true;
    }

    /// Successes are sampled, since each report takes a lock that all connections share.
    pub fn is_worth_reporting(&mut self, now: Time, success: &Success) -> bool {
        let key = stable_hash(success);
        let slot = self.reported.get_or_insert_default().get_mut(key as usize % 8);
        let is_due = |(known, at): &&mut (u64, Time)| {
            now - *at > if *known == key { 2 * GRAIN } else { GRAIN / 10 }
        };
        slot.filter(is_due).map(|slot| *slot = (key, now)).is_some()
    }

    #[inline]
    pub fn deadline(&self) -> Option<Time> {
        (self.check != Time::MAX).then_some(self.check)
    }
}
