//! A cap that all connections share, so that many small tables cannot add up to a huge one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Bytes that are still to be had.
#[derive(Clone)]
pub struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }

    pub fn lease(&self) -> Lease {
        Lease { budget: self.clone(), used: 0, chunks: 0 }
    }
}

/// One table's share of a [`Budget`], taken in chunks so that the shared counter is seldom touched.
///
/// The first chunk is free: a flood on one connection does not blind the others.
pub struct Lease {
    budget: Budget,
    used: usize,
    chunks: usize,
}

impl Lease {
    const CHUNK: usize = 8 * 1024;

    /// False, and nothing is taken, when the budget is spent.
    #[must_use]
    pub fn take(&mut self, bytes: usize) -> bool {
        let missing = ((self.used + bytes) / Self::CHUNK).saturating_sub(self.chunks);
        if missing > 0 {
            let spend = |left: usize| left.checked_sub(missing * Self::CHUNK);
            if self.budget.0.fetch_update(Relaxed, Relaxed, spend).is_err() {
                return false;
            }
            self.chunks += missing;
        }
        self.used += bytes;
        true
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.used = self.used.saturating_sub(bytes);
        // One spare chunk stays, or a table that hovers at a boundary would trade it on every message.
        let needed = self.used.div_ceil(Self::CHUNK);
        if self.chunks > needed {
            self.budget.0.fetch_add((self.chunks - needed) * Self::CHUNK, Relaxed);
            self.chunks = needed;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.give_back(self.used);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_still_leaves_each_table_a_little() {
        let budget = Budget::new(2 * Lease::CHUNK);
        let (mut greedy, mut modest) = (budget.lease(), budget.lease());
        assert!(greedy.take(2 * Lease::CHUNK));
        assert!(modest.take(100));
        assert!(!modest.take(Lease::CHUNK));
        drop(greedy);
        assert!(modest.take(Lease::CHUNK));
    }
}
