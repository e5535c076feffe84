//! A cap that all connections and accounts share, so that many small tables cannot add up to a huge one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const MIB: usize = 1 << 20;
/// A table may draw on the reserve until it is this large.
const MODEST: usize = 8 * 1024;

/// Bytes that are still to be had.
#[derive(Clone)]
pub struct Budget(Arc<Pools>);

struct Pools {
    /// For the start of each table, so that a flood on one connection does not blind the others.
    reserve: AtomicUsize,
    rest: AtomicUsize,
}

impl Budget {
    /// The reserve is as large again.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Pools { reserve: bytes.into(), rest: bytes.into() }))
    }

    pub fn lease(&self) -> Lease {
        Lease { budget: self.clone(), used: 0, granted: 0, reserved: 0 }
    }

    /// Whether even a new table may find no room.
    pub fn is_spent(&self) -> bool {
        self.0.reserve.load(Relaxed).max(self.0.rest.load(Relaxed)) < MODEST
    }
}

/// One table's share of a [`Budget`], taken in steps so that the shared counters are seldom touched.
pub struct Lease {
    budget: Budget,
    used: usize,
    granted: usize,
    /// The part of that which came from the reserve.
    reserved: usize,
}

impl Lease {
    /// False, and nothing is taken, when the budget is spent.
    #[must_use]
    #[inline]
    pub fn take(&mut self, bytes: usize) -> bool {
        let needed = self.used + bytes;
        let fits = needed <= self.granted || self.grow_to(rounded_up(needed));
        if fits {
            self.used = needed;
        }
        fits
    }

    #[inline]
    pub fn give_back(&mut self, bytes: usize) {
        self.used = self.used.saturating_sub(bytes);
        // Some slack stays, or a table that hovers at a step would trade it on every message.
        if self.granted - self.used > 2 * MODEST {
            self.shrink_to(rounded_up(self.used + MODEST));
        }
    }

    /// Gives back the slack too.
    pub fn trim(&mut self) {
        self.shrink_to(rounded_up(self.used));
    }

    fn grow_to(&mut self, size: usize) -> bool {
        let Pools { reserve, rest } = &*self.budget.0;
        let more = size - self.granted;
        let spend = |pool: &AtomicUsize| {
            pool.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(more)).is_ok()
        };
        if size <= MODEST && spend(reserve) {
            self.reserved += more;
        } else if !spend(rest) {
            return false;
        }
        self.granted = size;
        true
    }

    fn shrink_to(&mut self, size: usize) {
        if size < self.granted {
            let of_reserve = self.reserved.saturating_sub(size);
            self.budget.0.reserve.fetch_add(of_reserve, Relaxed);
            self.budget.0.rest.fetch_add(self.granted - size - of_reserve, Relaxed);
            (self.granted, self.reserved) = (size, self.reserved - of_reserve);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

fn rounded_up(bytes: usize) -> usize {
    match bytes {
        1..MODEST => bytes.next_power_of_two(),
        _ => bytes.next_multiple_of(MODEST),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_table_still_leaves_each_other_one_a_little() {
        let budget = Budget::new(2 * MODEST);
        let (mut greedy, mut modest) = (budget.lease(), budget.lease());
        assert!(greedy.take(2 * MODEST));
        assert!(modest.take(100));
        assert!(!modest.take(MODEST));
        drop(greedy);
        assert!(modest.take(MODEST));
    }

    #[test]
    fn small_tables_have_a_limit_too() {
        let budget = Budget::new(MIB);
        let mut leases: Vec<_> = (0..3000).map(|_| budget.lease()).collect();
        leases.retain_mut(|lease| lease.take(1000));
        assert_eq!(leases.len(), 2048);
        assert!(budget.is_spent());
        drop(leases);
        assert!(budget.lease().take(MIB));
    }
}
