//! The requests that wait for an answer, and those that found the queue full.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::watch;
use tokio::time::timeout;

use crate::analyzer::{LOOKUP_PATIENCE, Stats};
use crate::memory::limits;

#[derive(Default)]
pub struct Backlog {
    open: watch::Sender<usize>,
    dropped: AtomicU64,
}

impl Backlog {
    pub(super) fn add(&self) {
        self.open.send_modify(|open| *open += 1);
    }

    pub(super) fn answered(&self) {
        self.open.send_modify(|open| *open -= 1);
    }

    pub(super) fn dropped(&self) {
        self.dropped.fetch_add(1, Relaxed);
    }

    /// Waits a short while for the answers that are still to come.
    pub async fn cleared(&self) {
        let _ = timeout(LOOKUP_PATIENCE, self.open.subscribe().wait_for(|open| *open == 0)).await;
    }

    /// Lists the dropped requests beside what the analyzer's own tables forgot.
    pub fn added_to(&self, mut stats: Stats) -> Stats {
        if let count @ 1.. = self.dropped.load(Relaxed) {
            stats.totals.evicted.insert(limits::LOOKUP_REQUESTS, count);
        }
        stats
    }
}
