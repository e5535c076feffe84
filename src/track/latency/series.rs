//! Every series of times, by kind and name.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::figures::{Figures, Kind};
use super::pool::Meter;
use super::rows::Rows;
use crate::memory::{Lease, Memory, limits};
use crate::time::{Time, millis};
use crate::track::base::counters::Totals;

/// Every series. Connections share them, so an idle one holds no histogram.
pub struct Latencies {
    series: RwLock<BTreeMap<Kind, Rows>>,
    lease: Mutex<Lease>,
    warm_up: Duration,
    /// When the warm-up ends, once a connection has begun it.
    warm_at: AtomicU64,
}

impl Latencies {
    pub fn new(warm_up: Duration, memory: &Memory) -> Self {
        let lease = Mutex::new(memory.lease(&limits::LATENCY_SERIES));
        Self { series: RwLock::default(), lease, warm_up, warm_at: AtomicU64::new(u64::MAX) }
    }

    /// The warm-up runs from the first connection, so a proxy may be started well before its load.
    pub fn connected(&self, now: Time) {
        let warm_at = (now + self.warm_up).unix_nanos();
        let _ = self.warm_at.compare_exchange(u64::MAX, warm_at, Relaxed, Relaxed);
    }

    /// Takes the warm-up's place, since the first connection may be much older.
    pub fn start_at(&self, time: Time) {
        self.warm_at.store(time.unix_nanos(), Relaxed);
    }

    pub fn record(&self, kind: Kind, name: &str, began: Time, took: Duration) {
        self.meter(kind, name, began, took).record(began, took);
    }

    /// The series for this time, and for later ones of the same name while it accepts them.
    pub fn meter(&self, kind: Kind, name: &str, began: Time, took: Duration) -> Meter {
        let warm_at = Time::from_unix_nanos(self.warm_at.load(Relaxed));
        // A time that will be left out earns no place by its length.
        let (now, took) = (began + took, if began < warm_at { Duration::ZERO } else { took });
        let known = self.series.read().get(&kind).and_then(|it| it.find(name, now, took).cloned());
        let pool = known.unwrap_or_else(|| {
            let mut series = self.series.write();
            series.entry(kind).or_insert_with(Rows::new).admit(
                name,
                now,
                took,
                &mut self.lease.lock(),
            )
        });
        Meter { pool, warm_at }
    }

    pub fn figures(&self, totals: &Totals) -> Figures {
        // Traffic waits for this lock, so the sums are done without it.
        let all = self.series.read().clone();
        let series = all.into_iter().flat_map(|(kind, rows)| rows.series(kind));
        let unread = totals.unanalysed_connections + totals.tls_connections + totals.gaps;
        Figures {
            warm_up_ms: millis(self.warm_up),
            partial: unread > 0 || !totals.evicted.is_empty(),
            series: series.collect(),
        }
    }
}
