//! Every series of times, by kind and name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::figures::{Figures, Kind, OVERFLOW};
use super::pool::Meter;
use crate::memory::{Lease, Memory, limits};
use crate::time::{Time, millis};
use crate::track::base::counters::Totals;
use crate::wire::subject::Name;

/// Of each kind, besides its overflow series. None is ever dropped, as Prometheus takes them for counters.
pub(super) const MOST_SERIES: usize = 64;
/// Enough for a stream's name and a consumer's, at the longest that the server allows.
const LONGEST_NAME: usize = 520;
/// Of a histogram that reaches an hour.
const WEIGHT: usize = 32 << 10;

/// Every series. Connections share them, so an idle one holds no histogram.
pub struct Latencies {
    series: RwLock<BTreeMap<Kind, BTreeMap<Name, Meter>>>,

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

    pub fn meter(&self, kind: Kind, name: &str) -> Meter {
        if let Some(named) = self.series.read().get(&kind)
            && let Some(meter) = named.get(name).or_else(|| named.get(admitted(named, name)))
        {
            return meter.clone();
        }
        let mut series = self.series.write();
        let named = series.entry(kind).or_default();
        let warm_at = Time::from_unix_nanos(self.warm_at.load(Relaxed));
        let new = || Meter { pool: Arc::default(), warm_at };
        let name = admitted(named, name);
        let has_room = named.contains_key(name) || self.lease.lock().take(WEIGHT);
        named.entry(if has_room { name } else { OVERFLOW }.into()).or_insert_with(new).clone()
    }

    pub fn figures(&self, totals: &Totals) -> Figures {
        // Traffic waits for this lock, so the sums are done without it.
        let all = self.series.read().clone();
        let series = all.into_iter().flat_map(|(kind, named)| {
            named.into_iter().filter_map(move |(name, meter)| meter.pool.sum().series(kind, name))
        });
        let unread = totals.unanalysed_connections + totals.tls_connections + totals.gaps;
        Figures {
            warm_up_ms: millis(self.warm_up),
            partial: unread > 0 || !totals.evicted.is_empty(),
            series: series.collect(),
        }
    }
}

/// The series that a name goes to.
fn admitted<'a>(named: &BTreeMap<Name, Meter>, name: &'a str) -> &'a str {
    let has_room = named.len() < MOST_SERIES && name.len() <= LONGEST_NAME;
    if has_room || named.contains_key(name) { name } else { OVERFLOW }
}
