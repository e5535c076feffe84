//! How far a collector has come and what it could not see, for its summary, page and metrics.

use std::sync::Arc;

use parking_lot::Mutex;
use tracing::warn;

use super::format::Unreadable;
use crate::prose::counted;
use crate::report::metrics::Collection;
use crate::time::Time;

const OTHER_KEYS: &str = "hash with different keys, so equal payloads and tokens look different; \
    give all proxies the same --report-key, or none";

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// That have been heard from, each start counted.
    pub proxies: u64,
    /// How often one went out of sight.
    pub gaps: u64,
    pub late_records: u64,
    /// In how many places a proxy left out bytes that it could not mask.
    pub unmasked: u64,
    pub unreadable_batches: u64,
    pub has_several_keys: bool,
}

/// Cheap to clone; clones share their state.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<State>>);

#[derive(Clone, Default)]
pub(super) struct State {
    pub time: Time,
    pub counts: Counts,
    pub reporting: u64,
    pub silent: u64,
    /// It is reading again what was counted before its restart.
    pub is_resuming: bool,
    /// Why the stream cannot be read.
    pub outage: Option<String>,
}

impl Counts {
    pub fn note_unreadable(&mut self, why: &Unreadable) {
        self.unreadable_batches += 1;
        if self.unreadable_batches.is_power_of_two() {
            warn!("collect: skipped a message, {} so far: {why}", self.unreadable_batches);
        }
    }

    pub fn note_other_key(&mut self, one: &str, other: &str) {
        self.has_several_keys = true;
        warn!("collect: {one} and {other} {OTHER_KEYS}");
    }
}

impl Progress {
    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.0.lock());
    }

    /// The time up to which all has been analysed.
    pub fn time(&self) -> Time {
        self.0.lock().time
    }

    pub fn is_resuming(&self) -> bool {
        self.0.lock().is_resuming
    }

    pub fn proxies(&self) -> u64 {
        self.0.lock().counts.proxies
    }

    pub fn figures(&self) -> Collection {
        let State { time, counts, reporting, silent, .. } = *self.0.lock();
        let Counts { gaps, late_records, unreadable_batches, .. } = counts;
        Collection { time, reporting, silent, gaps, late_records, unreadable_batches }
    }

    /// What could not be seen, a sentence each.
    pub fn notices(&self) -> Vec<String> {
        let State { counts, outage, .. } = self.0.lock().clone();
        let losses = [
            (
                counts.gaps,
                "gap",
                "left a proxy's connections unseen: it was silent, or records are missing",
            ),
            (
                counts.late_records,
                "record",
                "came too late to be analysed; --max-delay says how long to wait",
            ),
            (
                counts.unmasked,
                "passage",
                "could not be parsed and masked; the proxy's own output says why",
            ),
            (counts.unreadable_batches, "message", "in the stream could not be read"),
        ];
        let losses = losses.into_iter().filter(|(count, ..)| *count > 0);
        losses
            .map(|(count, noun, what)| format!("{} {what}", counted(count, noun)))
            .chain(counts.has_several_keys.then(|| format!("proxies {OTHER_KEYS}")))
            .chain(outage)
            .collect()
    }
}
