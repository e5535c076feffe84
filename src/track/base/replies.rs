//! A client's latest replies, by which a caller's second answer is traced to its sender.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Only its own connection writes it, which takes neither a lock nor an allocation.
#[derive(Debug, Default)]
pub struct RecentReplies {
    /// Fingerprints of reply subjects. The lowest bit says whether the reply was blank.
    ring: [AtomicU64; 8],
    next: AtomicUsize,
}

impl RecentReplies {
    #[inline]
    pub fn add(&self, fingerprint: u64, is_blank: bool) {
        let slot = self.next.load(Relaxed) % self.ring.len();
        self.ring[slot].store(fingerprint & !1 | u64::from(is_blank), Relaxed);
        self.next.store(slot + 1, Relaxed);
    }

    /// Whether its reply to this subject was blank. `None` if it is not known to have sent one.
    pub fn was_blank(&self, fingerprint: u64) -> Option<bool> {
        let mut entries = self.ring.iter().map(|entry| entry.load(Relaxed));
        entries.find(|entry| entry | 1 == fingerprint | 1).map(|entry| entry & 1 == 1)
    }
}
