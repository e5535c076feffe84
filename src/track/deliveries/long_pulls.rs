//! Pulls that may stay open for longer than AckWait.
//!
//! Some libraries return a fetch only when it is full or has expired. AckWait runs meanwhile.

use std::collections::VecDeque;
use std::time::Duration;

use super::model::job::Job;
use crate::time::Time;
use crate::track::base::client::ConnectionId;

const MOST_PULLERS: usize = 16;
/// A library's own timer may end the pull this share of its time before the server does.
const EARLY: u32 = 200;

#[derive(Clone, Copy, Debug)]
pub struct LongPull {
    pub sent: Time,
    pub expires: Duration,
    pub batch: u64,
}

impl LongPull {
    /// When it was filled by these deliveries, which are in order, or else when it expires.
    pub fn end(&self, jobs: &[Job]) -> Time {
        let expiry = self.sent + (self.expires - self.expires / EARLY);
        let last = usize::try_from(self.batch.saturating_sub(1)).unwrap_or(usize::MAX);
        let filled = jobs.iter().filter(|job| job.arrived >= self.sent).nth(last);
        filled.map_or(expiry, |job| job.arrived.min(expiry))
    }
}

/// The latest of each connection.
#[derive(Default)]
pub struct LongPulls(VecDeque<(ConnectionId, LongPull)>);

impl LongPulls {
    pub fn sent(&mut self, by: ConnectionId, pull: LongPull) {
        if let Some((_, latest)) = self.0.iter_mut().find(|(connection, _)| *connection == by) {
            return *latest = pull;
        }
        self.0.truncate(MOST_PULLERS - 1);
        self.0.push_front((by, pull));
    }

    pub fn of(&self, by: ConnectionId) -> Option<LongPull> {
        self.0.iter().find(|(connection, _)| *connection == by).map(|(_, pull)| *pull)
    }
}
