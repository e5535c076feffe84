//! A series that is the sum of parts, for owners who also want to read their own times.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::distribution::Distribution;
use crate::time::{Time, nanos};

type OwnTimes = Arc<Mutex<Distribution>>;

/// One series: what was recorded straight into it or by parts that are gone, and the live parts.
pub(super) struct Pool {
    base: Mutex<Distribution>,
    /// By address. Its lock is taken before any other here.
    parts: Mutex<HashMap<usize, OwnTimes>>,
    last_used: AtomicU64,
    /// A longer time than this, or a later one than that, may belong in another series.
    longest: AtomicU64,
    until: AtomicU64,
}

impl Pool {
    pub fn new(now: Time) -> Self {
        Self {
            base: Mutex::default(),
            parts: Mutex::default(),
            last_used: now.unix_nanos().into(),
            longest: u64::MAX.into(),
            until: u64::MAX.into(),
        }
    }

    /// Traffic waits for these locks, so each is held only for a copy.
    pub fn sum(&self) -> Distribution {
        let (mut sum, parts) = {
            let parts = self.parts.lock();
            (self.base.lock().clone(), Vec::from_iter(parts.values().cloned()))
        };
        for part in parts {
            let copy = part.lock().clone();
            sum.add(&copy);
        }
        sum
    }

    /// The count, and the mean in nanoseconds.
    pub fn mean(&self) -> (u64, u64) {
        let parts = self.parts.lock();
        let all = parts.values().map(|part| &**part).chain([&self.base]);
        let (count, sum) = all
            .map(|times| times.lock().count_and_sum())
            .fold((0, 0u64), |all, one| (all.0 + one.0, all.1.saturating_add(one.1)));
        (count, sum.checked_div(count).unwrap_or(0))
    }

    pub fn last_used(&self) -> Time {
        Time::from_unix_nanos(self.last_used.load(Relaxed))
    }

    pub fn accept(&self, longest_nanos: u64, until: Time) {
        self.longest.store(longest_nanos, Relaxed);
        self.until.store(until.unix_nanos(), Relaxed);
    }

    #[inline]
    pub fn accepts(&self, now: Time, took: Duration) -> bool {
        now.unix_nanos() < self.until.load(Relaxed) && nanos(took) <= self.longest.load(Relaxed)
    }
}

/// One owner's times. They stay in the series when it is dropped, so that no count ever falls.
pub struct Part {
    own: OwnTimes,
    series: Meter,
    /// What it recorded while it was part of other series.
    earlier: Option<Box<Distribution>>,
    weight: usize,
}

impl Part {
    pub fn of(series: Meter) -> Self {
        let own = OwnTimes::default();
        series.pool.parts.lock().insert(Arc::as_ptr(&own).addr(), Arc::clone(&own));
        Self { own, series, earlier: None, weight: 0 }
    }

    /// `series` is asked when the time may belong in another.
    #[inline]
    pub fn record(&mut self, began: Time, took: Duration, series: impl FnOnce() -> Meter) {
        if began < self.series.warm_at {
            return;
        }
        if !self.series.accepts(began, took) {
            self.move_to(series());
        }
        let mut own = self.own.lock();
        own.record(took);
        self.weight = own.weight();
        self.series.pool.last_used.store((began + took).unix_nanos(), Relaxed);
    }

    #[cold]
    fn move_to(&mut self, series: Meter) {
        if !Arc::ptr_eq(&series.pool, &self.series.pool) {
            let earlier = self.times();
            *self = Self::of(series);
            self.earlier = Some(Box::new(earlier));
        }
    }

    pub fn times(&self) -> Distribution {
        let mut times = self.own.lock().clone();
        self.earlier.iter().for_each(|earlier| times.add(earlier));
        times
    }

    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        self.weight + self.earlier.as_ref().map_or(0, |earlier| earlier.weight())
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        let mut parts = self.series.pool.parts.lock();
        parts.remove(&Arc::as_ptr(&self.own).addr());
        self.series.pool.base.lock().add(&self.own.lock());
    }
}

/// A way to one series that needs no lookup.
#[derive(Clone)]
pub struct Meter {
    pub(super) pool: Arc<Pool>,
    pub(super) warm_at: Time,
}

impl Meter {
    /// If not, whoever has kept this meter asks for a new one.
    #[inline]
    pub fn accepts(&self, began: Time, took: Duration) -> bool {
        self.pool.accepts(began + took, took)
    }

    /// What began during the warm-up is left out, whenever it ended.
    #[inline]
    pub fn record(&self, began: Time, took: Duration) {
        if began >= self.warm_at {
            self.pool.base.lock().record(took);
            self.pool.last_used.store((began + took).unix_nanos(), Relaxed);
        }
    }
}
