//! The latest acknowledged writes to each stream, from all connections.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::memory::Lease;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::wire::subject::{Name, has_wildcard, matches};

const WRITES_PER_STREAM: usize = 8192;
/// Each of many concurrent creates needs its read until its verdict.
const READS_PER_STREAM: usize = 4096;

#[derive(Clone, Debug)]
pub struct StoredMessage {
    pub sequence: u64,
    pub subject: Name,
    pub writer: Arc<Client>,
    /// Counted only where the writer may be gone before it writes much else.
    pub writer_weight: u16,
    /// Of its headers and body.
    pub size: u32,
    pub sent: Time,
    pub acked: Time,
    pub is_marker: bool,
    /// A keyed hash of its `Nats-Msg-Id`.
    pub msg_id: Option<u64>,
    pub digest: Option<u64>,
}

impl StoredMessage {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.subject.len() + usize::from(self.writer_weight)
    }
}

/// A KV entry that a client read back after its create was refused.
pub struct KvRead {
    pub subject: Name,
    pub sequence: u64,
    pub is_marker: bool,
}

impl KvRead {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.subject.len()
    }
}

/// A sliding window, so what drops out of it is not counted as evicted.
pub struct StreamHistory {
    /// By sequence.
    writes: VecDeque<StoredMessage>,
    reads: VecDeque<KvRead>,
    lease: Lease,
}

impl StreamHistory {
    pub fn new(lease: Lease) -> Self {
        Self { writes: VecDeque::new(), reads: VecDeque::new(), lease }
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.reads.is_empty()
    }

    pub fn within(&self, sequences: Range<u64>) -> impl DoubleEndedIterator<Item = &StoredMessage> {
        let index = |sequence| self.writes.partition_point(|write| write.sequence < sequence);
        self.writes.range(index(sequences.start)..index(sequences.end.max(sequences.start)))
    }

    /// The last write that was acknowledged by that time.
    pub fn last_by(&self, at: Time) -> Option<&StoredMessage> {
        self.writes.get(self.writes.partition_point(|write| write.acked <= at).checked_sub(1)?)
    }

    /// Whether a write shows that the stream was deleted and created again out of sight.
    #[inline]
    pub fn is_restarted_by(&self, write: &StoredMessage) -> bool {
        self.writes.back().is_some_and(|it| it.sequence >= write.sequence && it.acked < write.sent)
    }

    pub fn clear(&mut self) {
        while self.drop_oldest() || self.drop_oldest_read() {}
        self.writes.shrink_to_fit();
    }

    pub fn at(&self, sequence: u64) -> Option<&StoredMessage> {
        self.writes.get(self.writes.binary_search_by_key(&sequence, |write| write.sequence).ok()?)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &StoredMessage> {
        self.writes.iter().rev()
    }

    /// Among the latest `depth`, newest first.
    pub fn matching<'a>(
        &'a self,
        filter: &'a str,
        depth: usize,
    ) -> impl Iterator<Item = &'a StoredMessage> {
        // This runs for every refused check, and most name one subject, which is quick to compare.
        let is_pattern = has_wildcard(filter.as_bytes());
        self.newest_first().take(depth).filter(move |write| {
            write.subject == filter
                || is_pattern && matches(filter.as_bytes(), write.subject.as_bytes())
        })
    }

    /// Whether a key's entry at `sequence` was a delete or purge marker. A read of a
    /// later entry also counts, because that is what the client goes by.
    pub fn was_marker(&self, subject: &str, sequence: u64) -> Option<bool> {
        self.at(sequence).map(|write| write.is_marker).or_else(|| {
            let is_it =
                |read: &&KvRead| read.sequence >= sequence && subject.ends_with(&*read.subject);
            self.reads.iter().find(is_it).map(|read| read.is_marker)
        })
    }

    #[inline]
    pub fn record(&mut self, write: StoredMessage) {
        if self.writes.len() == WRITES_PER_STREAM {
            self.drop_oldest();
        }
        while !self.lease.take(write.weight()) {
            if !self.drop_oldest() {
                return;
            }
        }
        if self.writes.back().is_none_or(|newest| newest.sequence < write.sequence) {
            return self.writes.push_back(write);
        }
        // Acks on different connections can be seen out of order.
        let later = self.newest_first().take_while(|known| known.sequence > write.sequence).count();
        self.writes.insert(self.writes.len() - later, write);
    }

    pub fn record_read(&mut self, read: KvRead) {
        if self.reads.len() == READS_PER_STREAM {
            self.drop_oldest_read();
        }
        if self.lease.take(read.weight()) {
            self.reads.push_back(read);
        }
    }

    pub fn absorb(&mut self, other: Self) {
        let mut writes = Vec::from_iter(self.writes.iter().cloned().chain(other.writes));
        while self.drop_oldest() {}
        writes.sort_by_key(|write| write.sequence);
        writes.into_iter().for_each(|write| self.record(write));
        other.reads.into_iter().for_each(|read| self.record_read(read));
    }

    fn drop_oldest_read(&mut self) -> bool {
        self.reads.pop_front().map(|oldest| self.lease.give_back(oldest.weight())).is_some()
    }

    fn drop_oldest(&mut self) -> bool {
        self.writes.pop_front().map(|oldest| self.lease.give_back(oldest.weight())).is_some()
    }
}
