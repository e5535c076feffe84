//! The process's memory, and one holder's part of it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::limits::{self, Limit};
use super::pool::{Pool, START};

pub const MIB: usize = 1 << 20;
pub const DEFAULT_LIMIT: usize = 256 * MIB;
/// What no lease pays for, since it has a small cap of its own: the program and its threads, the
/// two output queues, folded repeats and the page's history.
const FIXED: usize = 32 * MIB;

/// Cheap to clone; clones share their bytes.
#[derive(Clone)]
pub struct Memory(Arc<Mutex<Pool>>);

impl Default for Memory {
    fn default() -> Self {
        Self::within(DEFAULT_LIMIT)
    }
}

impl Memory {
    /// For a process that is to stay within `limit`. A third of what could be leased is left to
    /// the allocator's overhead, to the spare capacity of collections, and to passing copies.
    pub fn within(limit: usize) -> Self {
        Self::new(limit.saturating_sub(FIXED) / 3 * 2)
    }

    /// With this many bytes to lease out.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Pool::new(bytes))))
    }

    pub fn lease(&self, limit: &'static Limit) -> Lease {
        Lease { memory: self.clone(), limit, used: 0, granted: 0 }
    }

    /// For what cannot be shed. It is never refused, and leaves less to all else.
    pub fn overdraw(&self, limit: &'static Limit, bytes: usize) -> Lease {
        self.0.lock().resize(limit, 0, bytes);
        Lease { memory: self.clone(), limit, used: bytes, granted: bytes }
    }

    /// Whether even a new table may find no room.
    pub fn is_short(&self) -> bool {
        let pool = self.0.lock();
        limits::ALL.iter().any(|limit| !pool.admits(limit, 0, START))
    }
}

/// What one table or buffer holds, taken in steps so that the pool is seldom locked.
pub struct Lease {
    memory: Memory,
    limit: &'static Limit,
    used: usize,
    granted: usize,
}

impl Lease {
    /// False, and nothing is taken, when there is no room.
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
        if self.granted - self.used > 2 * START {
            self.shrink_to(rounded_up(self.used + START));
        }
    }

    /// For a holder that can weigh itself. False, and nothing changes, when there is no room.
    #[must_use]
    #[inline]
    pub fn resize(&mut self, bytes: usize) -> bool {
        let size = bytes.next_multiple_of(if bytes < 2 * START { 512 } else { START });
        let fits = size <= self.granted || self.grow_to(size);
        if fits {
            self.used = bytes;
            self.shrink_to(size);
        }
        fits
    }

    /// Gives back the slack too.
    pub fn trim(&mut self) {
        self.shrink_to(rounded_up(self.used));
    }

    #[cold]
    fn grow_to(&mut self, size: usize) -> bool {
        let mut pool = self.memory.0.lock();
        let fits = pool.admits(self.limit, self.granted, size);
        if fits {
            pool.resize(self.limit, std::mem::replace(&mut self.granted, size), size);
        }
        fits
    }

    #[inline]
    fn shrink_to(&mut self, size: usize) {
        if size < self.granted {
            let before = std::mem::replace(&mut self.granted, size);
            self.memory.0.lock().resize(self.limit, before, size);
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
        1..START => bytes.next_power_of_two(),
        _ => bytes.next_multiple_of(START),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: usize = 30 * MIB;

    fn flood(memory: &Memory, limit: &'static Limit) -> Lease {
        let mut lease = memory.lease(limit);
        while lease.take(1000) {}
        lease
    }

    fn crowd(memory: &Memory, limit: &'static Limit) -> Vec<Lease> {
        let leases = std::iter::repeat_with(|| memory.lease(limit));
        leases.map_while(|mut lease| lease.take(1000).then_some(lease)).collect()
    }

    #[test]
    fn one_flood_gets_much_and_gives_it_back() {
        let memory = Memory::new(ROOM);
        let first = flood(&memory, &limits::REQUESTS).used;
        assert!((ROOM / 3..ROOM / 2).contains(&first), "{first}");
        assert_eq!(flood(&memory, &limits::REQUESTS).used, first);
    }

    #[test]
    fn large_holders_leave_room_for_middling_ones_of_their_kind() {
        let memory = Memory::new(ROOM);
        let _flood = flood(&memory, &limits::UNFINISHED_FRAMES);
        let mut other = memory.lease(&limits::UNFINISHED_FRAMES);
        assert!(other.resize(100_000));
        assert!(!other.resize(MIB));
    }

    #[test]
    fn an_overdraft_leaves_the_others_their_guarantee_only() {
        let memory = Memory::new(ROOM);
        let _overdraft = memory.overdraw(&limits::CONNECTIONS, 2 * ROOM);
        assert!((START..MIB).contains(&flood(&memory, &limits::REQUESTS).used));
    }

    #[test]
    fn floods_of_every_kind_stay_within_the_room_and_starve_nobody() {
        let memory = Memory::new(ROOM);
        let large: Vec<_> = limits::ALL.iter().map(|limit| flood(&memory, limit)).collect();
        assert!(large.iter().all(|lease| lease.used > 2 * START));
        assert!(!memory.is_short());

        let small: Vec<_> = limits::ALL.iter().map(|limit| crowd(&memory, limit)).collect();
        assert!(small.iter().all(|leases| leases.len() > 10));
        assert!(memory.is_short());

        let all = large.iter().chain(small.iter().flatten());
        assert!(all.map(|lease| lease.granted).sum::<usize>() <= ROOM);
    }
}
