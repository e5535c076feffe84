//! Who may have how much, decided as a switch shares its packet buffer among queues: each has a
//! guarantee, and beyond that may hold a multiple of what is still free (Choudhury and Hahne's
//! dynamic threshold). One flood thus gets much, and never all.

use super::limits::{self, Limit};

/// So much of each lease counts as its start. The starts have a quota of their own, so that a
/// flood on one connection does not blind the others.
pub const START: usize = 8 * 1024;

/// A lease above this is refused sooner than the others of its kind.
const LARGE: usize = 256 * 1024;

pub struct Pool {
    /// By the index of their limit.
    quotas: Vec<Quotas>,
    /// Of what is not guaranteed to anyone. It is negative after an overdraft.
    free: isize,
}

struct Quotas {
    starts: Quota,
    rest: Quota,
}

#[derive(Clone, Copy)]
struct Quota {
    guaranteed: usize,
    held: usize,
}

impl Quota {
    fn borrowed(self) -> isize {
        self.held.saturating_sub(self.guaranteed).cast_signed()
    }

    /// With the part of one lease that is in it changed.
    fn changed(self, from: usize, to: usize) -> Self {
        Self { held: self.held - from + to, ..self }
    }
}

impl Pool {
    /// A third of it is guaranteed.
    pub fn new(bytes: usize) -> Self {
        let shares: usize = limits::ALL.iter().map(|limit| limit.shares).sum();
        let quotas = limits::ALL.iter().map(|limit| {
            let half = Quota { guaranteed: bytes / 3 / shares * limit.shares / 2, held: 0 };
            Quotas { starts: half, rest: half }
        });
        Self { quotas: quotas.collect(), free: (bytes - bytes / 3).cast_signed() }
    }

    /// Whether a lease may grow from one size to the other.
    pub fn admits(&self, limit: &Limit, from: usize, to: usize) -> bool {
        let before = &self.quotas[limit.index];
        let (after, free) = self.after(limit, from, to);
        let is_fair = |before: Quota, after: Quota, multiple: isize| {
            after.borrowed() == before.borrowed() || after.borrowed() <= free * multiple
        };
        // Very many small holders are ordinary traffic, and a large one seldom is.
        is_fair(before.starts, after.starts, 4)
            && is_fair(before.rest, after.rest, if to > LARGE { 1 } else { 2 })
    }

    pub fn resize(&mut self, limit: &Limit, from: usize, to: usize) {
        (self.quotas[limit.index], self.free) = self.after(limit, from, to);
    }

    fn after(&self, limit: &Limit, from: usize, to: usize) -> (Quotas, isize) {
        let before = &self.quotas[limit.index];
        let after = Quotas {
            starts: before.starts.changed(from.min(START), to.min(START)),
            rest: before.rest.changed(from.saturating_sub(START), to.saturating_sub(START)),
        };
        let borrowed = |it: &Quotas| it.starts.borrowed() + it.rest.borrowed();
        let free = self.free + borrowed(before) - borrowed(&after);
        (after, free)
    }
}
