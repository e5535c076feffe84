//! Which sequences have left a stream, when and why.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::time::Time;

/// A limit comes with the value that it had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalCause {
    MaxMsgs(u64),
    MaxBytes(u64),
    MaxPerSubject(u64),
    MaxAge(Duration),
    Ttl,
    Rollup,
    Purge,
    Delete,
    /// An interest stream had no consumer for it.
    NoInterest,
    /// The last consumer of an interest stream that wanted it has gone.
    ConsumerDeleted,
    /// A work queue or an interest stream was done with it.
    Acked,
    StreamDeleted,
    /// It was found to be gone.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Removal {
    pub cause: RemovalCause,
    /// No later than this.
    pub at: Time,
    /// The message that pushed it out or replaced it.
    pub by_sequence: Option<u64>,
    /// False where traffic out of sight could have kept it, or removed it in another way.
    pub is_certain: bool,
}

impl Removal {
    pub fn new(cause: RemovalCause, at: Time) -> Self {
        Self { cause, at, by_sequence: None, is_certain: true }
    }
}

/// Neighbours that left in the same way. A full stream that loses one for each it gains is one run.
#[derive(Clone, Copy)]
struct Run {
    end: u64,
    cause: RemovalCause,
    at: Time,
    /// How far behind its pusher each message was.
    distance: Option<u64>,
    is_certain: bool,
}

impl Run {
    fn is_like(&self, other: &Self) -> bool {
        (self.cause, self.distance, self.is_certain)
            == (other.cause, other.distance, other.is_certain)
    }

    fn removal(&self, sequence: u64) -> Removal {
        let Self { cause, at, is_certain, .. } = *self;
        Removal { cause, at, by_sequence: self.distance.map(|it| sequence + it), is_certain }
    }
}

#[derive(Default)]
pub struct Removals {
    /// By their first sequence.
    runs: BTreeMap<u64, Run>,
    /// Runs below this may have been forgotten.
    pub known_from: u64,
    /// The highest sequence that left other than by being acked.
    pub highest_unacked: u64,
}

impl Removals {
    const MOST_RUNS: usize = 4096;

    pub fn get(&self, sequence: u64) -> Option<Removal> {
        self.run_at(sequence).map(|run| run.removal(sequence))
    }

    /// The first sequence from this one on that has not been removed.
    pub fn next_kept(&self, mut sequence: u64) -> u64 {
        while let Some(run) = self.run_at(sequence) {
            sequence = run.end;
        }
        sequence
    }

    /// The removed parts of a range, in order, each with the removal of its first message.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Removal)> {
        let from = self.runs.range(..=range.start).next_back().map_or(0, |(start, _)| *start);
        let runs = self.runs.range(from..).take_while(move |(start, _)| **start < range.end);
        runs.filter_map(move |(start, run)| {
            let part = range.start.max(*start)..range.end.min(run.end);
            let removal = run.removal(part.start);
            (!part.is_empty()).then_some((part, removal))
        })
    }

    /// `removal` is that of the range's last message. Returns how many were not yet removed.
    pub fn add(&mut self, range: Range<u64>, removal: Removal) -> u64 {
        let Removal { cause, at, by_sequence, is_certain } = removal;
        let distance = by_sequence.and_then(|by| (by + 1).checked_sub(range.end));
        let (mut start, mut added) = (self.next_kept(range.start), 0);
        while start < range.end {
            let next = self.runs.range(start..range.end).next();
            let end = next.map_or(range.end, |(next, _)| *next);
            self.insert(start, Run { end, cause, at, distance, is_certain });
            if cause != RemovalCause::Acked {
                self.highest_unacked = self.highest_unacked.max(end - 1);
            }
            added += end - start;
            start = if end < range.end { self.next_kept(end) } else { end };
        }
        while self.runs.len() > Self::MOST_RUNS {
            self.known_from = self.runs.pop_first().map_or(0, |(_, run)| run.end);
        }
        added
    }

    fn insert(&mut self, start: u64, mut run: Run) {
        if let Some(next) = self.runs.get(&run.end).copied().filter(|next| next.is_like(&run)) {
            self.runs.remove(&run.end);
            run.end = next.end;
        }
        match self.runs.range_mut(..start).next_back() {
            Some((_, before)) if before.end == start && before.is_like(&run) => *before = run,
            _ => drop(self.runs.insert(start, run)),
        }
    }

    fn run_at(&self, sequence: u64) -> Option<&Run> {
        let (_, run) = self.runs.range(..=sequence).next_back()?;
        (sequence < run.end).then_some(run)
    }

    pub fn forget(&mut self) {
        self.known_from = self.runs.values().next_back().map_or(self.known_from, |run| run.end);
        self.runs.clear();
    }

    /// In a tree whose nodes may be half empty.
    pub fn weight(&self) -> usize {
        2 * self.runs.len() * size_of::<(u64, Run)>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time::MIN;

    #[test]
    fn a_message_leaves_only_once() {
        let mut removals = Removals::default();
        assert_eq!(removals.add(3..4, Removal::new(RemovalCause::Delete, NOW)), 1);
        assert_eq!(removals.add(1..6, Removal::new(RemovalCause::Purge, NOW)), 4);
        let parts = removals.within(2..9).map(|(part, removal)| (part, removal.cause));
        let (purge, delete) = (RemovalCause::Purge, RemovalCause::Delete);
        assert!(parts.eq([(2..3, purge), (3..4, delete), (4..6, purge)]));
        assert_eq!(removals.next_kept(1), 6);
    }

    #[test]
    fn a_full_stream_is_one_run_that_still_names_each_pusher() {
        let mut removals = Removals::default();
        for sequence in 1..10_000 {
            let pushed = Removal::new(RemovalCause::MaxMsgs(3), NOW);
            removals
                .add(sequence..sequence + 1, Removal { by_sequence: Some(sequence + 3), ..pushed });
        }
        assert_eq!(removals.runs.len(), 1);
        assert_eq!(removals.get(17).unwrap().by_sequence, Some(20));
    }
}
