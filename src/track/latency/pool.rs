//! A series that is the sum of parts, for owners who also want to read their own times.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::distribution::Distribution;
use crate::time::Time;

type OwnTimes = Arc<Mutex<Distribution>>;

/// One series: what was recorded straight into it or by parts that are gone, and the live parts.
#[derive(Default)]
pub(super) struct Pool {
    pub base: Mutex<Distribution>,
    /// By address. Its lock is taken before any other here.
    parts: Mutex<HashMap<usize, OwnTimes>>,
}

impl Pool {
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
}

/// One owner's times. They stay in the series when it is dropped, so that no count ever falls.
pub struct Part {
    own: OwnTimes,
    series: Meter,
    weight: usize,
}

impl Part {
    pub fn of(series: Meter) -> Self {
        let own = OwnTimes::default();
        series.pool.parts.lock().insert(Arc::as_ptr(&own).addr(), Arc::clone(&own));
        Self { own, series, weight: 0 }
    }

    #[inline]
    pub fn record(&mut self, began: Time, took: Duration) {
        if began >= self.series.warm_at {
            let mut own = self.own.lock();
            own.record(took);
            self.weight = own.weight();
        }
    }

    pub fn times(&self) -> Distribution {
        self.own.lock().clone()
    }

    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        self.weight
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
    /// What began during the warm-up is left out, whenever it ended.
    #[inline]
    pub fn record(&self, began: Time, took: Duration) {
        if began >= self.warm_at {
            self.pool.base.lock().record(took);
        }
    }
}
