//! The series of one kind, and which names have one of their own.
//!
//! When all places are taken, a name gets that of an idle series, or of a much quicker one. Each
//! change is a new label value in Prometheus, so changes are rationed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::distribution::Distribution;
use super::figures::{Exported, Kind, OVERFLOW, Series};
use super::pool::Pool;
use crate::memory::Lease;
use crate::time::{Time, nanos};
use crate::track::base::inbox::stable_hash;
use crate::wire::subject::Name;

/// Besides the overflow series. As many again are kept after they have given up their places.
pub(super) const MOST_SERIES: usize = 64;
/// Enough for a stream's name and a consumer's, at the longest that the server allows.
const LONGEST_NAME: usize = 520;
/// Of a histogram that reaches an hour.
const WEIGHT: usize = 32 << 10;
pub(super) const IDLE: Duration = Duration::from_mins(1);
/// One more change of either sort is earned in this time.
const RATION: Duration = Duration::from_mins(1);
/// How often the places are looked over while names go without.
const REVIEW: Duration = Duration::from_secs(1);
/// A slow time is this many times a quick series' mean, and longer by at least that.
const SLOWER: (u64, Duration) = (4, Duration::from_millis(1));
/// That multiple doubles with this many recent changes, so that outliers cause only a few.
const CHANGES_TO_DOUBLE: u64 = 8;

#[derive(Clone)]
struct Row {
    pool: Arc<Pool>,
    /// Some of this name's times may be in the overflow series.
    is_partial: bool,
}

#[derive(Clone)]
pub(super) struct Rows {
    placed: BTreeMap<Name, Row>,
    /// They gave up their places. Summaries list them, and the metrics do not.
    retired: BTreeMap<Name, Row>,
    overflow: Arc<Pool>,
    /// Rows that went into the overflow series, while a meter may still record in them; and after.
    merging: Vec<Arc<Pool>>,
    merged: Distribution,
    /// A Bloom filter of the names that went to the overflow series.
    overflowed: Arc<[AtomicU64; 256]>,
    /// When the changes for idleness, and for slowness, will all have been earned.
    idle_debt: Time,
    slow_debt: Time,
}

impl Rows {
    pub fn new() -> Self {
        let overflow = Arc::new(Pool::new(Time::MIN));
        overflow.accept(0, Time::MIN);
        Self {
            placed: BTreeMap::new(),
            retired: BTreeMap::new(),
            overflow,
            merging: Vec::new(),
            merged: Distribution::default(),
            overflowed: Arc::new([const { AtomicU64::new(0) }; 256]),
            idle_debt: Time::MIN,
            slow_debt: Time::MIN,
        }
    }

    /// Where a time goes, unless that needs [`admit`](Self::admit).
    pub fn find(&self, name: &str, now: Time, took: Duration) -> Option<&Arc<Pool>> {
        if let Some(row) = self.placed.get(name) {
            return Some(&row.pool);
        }
        let is_nameless = name.len() > LONGEST_NAME || name == OVERFLOW;
        let is_newly_partial = self.retired.get(name).is_some_and(|row| !row.is_partial);
        (is_nameless || (self.overflow.accepts(now, took) && !is_newly_partial))
            .then(|| self.overflow_for(name))
    }

    pub fn admit(&mut self, name: &str, now: Time, took: Duration, lease: &mut Lease) -> Arc<Pool> {
        if let Some(pool) = self.find(name, now, took) {
            return Arc::clone(pool);
        }
        self.finish_merging(lease);
        let returning = self.retired.remove(name);
        let is_leased = returning.is_some() || lease.take(WEIGHT);
        if is_leased && (self.placed.len() < MOST_SERIES || self.make_room(now, took)) {
            let new =
                || Row { pool: Arc::new(Pool::new(now)), is_partial: self.has_overflowed(name) };
            let row = returning.unwrap_or_else(new);
            row.pool.accept(u64::MAX, Time::MAX);
            return Arc::clone(&self.placed.entry(name.into()).or_insert(row).pool);
        }
        match returning {
            Some(row) => drop(self.retired.insert(name.into(), Row { is_partial: true, ..row })),
            None if is_leased => lease.give_back(WEIGHT),
            None => self.free_memory(now, took),
        }
        Arc::clone(self.overflow_for(name))
    }

    /// A later time of a name that deserves a place finds the memory of a row that does not.
    fn free_memory(&mut self, now: Time, took: Duration) {
        if self.merging.is_empty() && (!self.retired.is_empty() || self.make_room(now, took)) {
            self.merge_quickest();
        } else if !self.merging.is_empty() {
            self.overflow.accept(u64::MAX, now + REVIEW);
        }
    }

    /// Retires a series if one should yield to this time. If not, says when one would.
    fn make_room(&mut self, now: Time, took: Duration) -> bool {
        let Some(name) = self.idle_series(now).or_else(|| self.quicker_series(now, took)) else {
            return false;
        };
        if let Some(row) = self.placed.remove(&name) {
            row.pool.accept(0, Time::MIN);
            self.retired.insert(name, row);
        }
        if self.retired.len() > MOST_SERIES {
            self.merge_quickest();
        }
        self.overflow.accept(0, Time::MIN);
        true
    }

    fn idle_series(&mut self, now: Time) -> Option<Name> {
        let (name, row) = self.placed.iter().min_by_key(|(_, row)| row.pool.last_used())?;
        (now - row.pool.last_used() >= IDLE && owed(self.idle_debt, now) < MOST_SERIES as u64).then(
            || {
                self.idle_debt = self.idle_debt.max(now) + RATION;
                name.clone()
            },
        )
    }

    /// Of the quickest quarter, the one that has timed least.
    fn quicker_series(&mut self, now: Time, took: Duration) -> Option<Name> {
        let mut all = Vec::from_iter(self.placed.iter().map(|(name, row)| (row.pool.mean(), name)));
        all.sort_by_key(|((_, mean), _)| *mean);
        all.truncate(all.len().div_ceil(4));
        let quick = all.last().map_or(u64::MAX, |((_, mean), _)| *mean);
        let multiple = 1 << (owed(self.slow_debt, now) / CHANGES_TO_DOUBLE).min(32);
        let slow = quick.saturating_mul(SLOWER.0).max(quick.saturating_add(nanos(SLOWER.1)));
        let slow = slow.saturating_mul(multiple);
        self.overflow.accept(slow, now + REVIEW);
        let (_, name) = all.into_iter().min().filter(|_| nanos(took) > slow)?;
        self.slow_debt = self.slow_debt.max(now) + RATION;
        Some(name.clone())
    }

    fn merge_quickest(&mut self) {
        let quickest = self.retired.iter().min_by_key(|(_, row)| row.pool.mean().1);
        let name = quickest.map(|(name, _)| name.clone());
        if let Some((name, row)) = name.and_then(|name| self.retired.remove_entry(&name)) {
            self.overflow_for(&name);
            self.merging.push(row.pool);
        }
    }

    fn finish_merging(&mut self, lease: &mut Lease) {
        for pool in self.merging.extract_if(.., |pool| Arc::strong_count(pool) == 1) {
            self.merged.add(&pool.sum());
            lease.give_back(WEIGHT);
        }
    }

    fn overflow_for(&self, name: &str) -> &Arc<Pool> {
        let (word, bits) = self.filter_bits(name);
        if word.load(Relaxed) & bits != bits {
            word.fetch_or(bits, Relaxed);
        }
        &self.overflow
    }

    fn has_overflowed(&self, name: &str) -> bool {
        let (word, bits) = self.filter_bits(name);
        word.load(Relaxed) & bits == bits
    }

    fn filter_bits(&self, name: &str) -> (&AtomicU64, u64) {
        let [word, one, other, ..] = stable_hash(name).to_le_bytes();
        (&self.overflowed[usize::from(word)], 1 << (one % 64) | 1 << (other % 64))
    }

    /// By name.
    pub fn series(self, kind: Kind) -> Vec<Series> {
        let placed = self.placed.into_iter().map(|row| (row, Exported::Whole));
        let rows = placed.chain(self.retired.into_iter().map(|row| (row, Exported::No)));
        let mut all = Vec::from_iter(rows.filter_map(|((name, row), exported)| {
            Some(Series { partial: row.is_partial, exported, ..row.pool.sum().series(kind, name)? })
        }));
        // Old times must not enter a counter at once, or they would pass for a burst.
        let mut overflow = self.overflow.sum();
        let recorded = overflow.series(kind, OVERFLOW.into());
        let exported = recorded.map_or(Exported::No, |series| Exported::Only(Box::new(series)));
        overflow.add(&self.merged);
        self.merging.iter().for_each(|pool| overflow.add(&pool.sum()));
        all.extend(overflow.series(kind, OVERFLOW.into()).map(|it| Series { exported, ..it }));
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all
    }
}

/// How many changes have yet to be earned.
fn owed(debt: Time, now: Time) -> u64 {
    (debt - now).as_secs().div_ceil(RATION.as_secs())
}
