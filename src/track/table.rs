//! A map with a cap and an expiry, which counts what it evicts.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::counters::Counters;
use crate::time::Time;

pub struct Limit {
    /// Names the table in the summary and the metrics.
    pub name: &'static str,
    pub capacity: usize,
    /// Since an entry was last inserted or touched.
    pub lifetime: Duration,
}

/// Entries are ordered by when they were last inserted or touched; the oldest goes first.
pub struct Table<K, V> {
    entries: LinkedHashMap<K, (Time, V), RandomState>,
    limit: &'static Limit,
}

impl<K: Hash + Eq, V> Table<K, V> {
    pub fn new(limit: &'static Limit) -> Self {
        Self { entries: LinkedHashMap::with_hasher(RandomState::new()), limit }
    }

    /// Returns the live entry that had to make room, if one did.
    pub fn insert(&mut self, now: Time, key: K, value: V, counters: &Counters) -> Option<(K, V)> {
        self.expire(now);
        self.entries.insert(key, (now, value));
        if self.entries.len() <= self.limit.capacity {
            return None;
        }
        self.evict_oldest(counters)
    }

    pub fn evict_oldest(&mut self, counters: &Counters) -> Option<(K, V)> {
        let (key, (_, value)) = self.entries.pop_front()?;
        counters.evicted(self.limit.name);
        Some((key, value))
    }

    pub fn expire(&mut self, now: Time) {
        while self.entries.front().is_some_and(|(_, (used, _))| now - *used > self.limit.lifetime) {
            self.entries.pop_front();
        }
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|(_, value)| value)
    }

    /// Gets an entry and makes it the newest.
    pub fn touch<Q: Hash + Eq + ?Sized>(&mut self, now: Time, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (used, value) = self.entries.to_back(key)?;
        *used = now;
        Some(value)
    }

    /// Touches an entry, inserting it first if it is missing.
    pub fn touch_or_insert(
        &mut self,
        now: Time,
        key: &K,
        counters: &Counters,
        new: impl FnOnce() -> V,
    ) -> Option<&mut V>
    where
        K: Clone,
    {
        if !self.entries.contains_key(key) {
            self.insert(now, key.clone(), new(), counters);
        }
        self.touch(now, key)
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.entries.remove(key).map(|(_, value)| value)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, (_, value))| (key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut().map(|(key, (_, value))| (key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static TWO: Limit = Limit { name: "two", capacity: 2, lifetime: Duration::from_secs(10) };

    #[test]
    fn the_least_recently_touched_is_evicted_and_counted() {
        let (mut table, counters, now) = (Table::new(&TWO), Counters::default(), Time::default());
        table.insert(now, 'a', 1, &counters);
        table.insert(now, 'b', 2, &counters);
        table.touch(now, &'a');
        assert_eq!(table.insert(now, 'c', 3, &counters), Some(('b', 2)));
        assert_eq!(counters.totals().evicted["two"], 1);
    }

    #[test]
    fn expiry_makes_room_without_evicting() {
        let (mut table, counters, now) = (Table::new(&TWO), Counters::default(), Time::default());
        table.insert(now, 'a', 1, &counters);
        table.insert(now + Duration::from_secs(11), 'b', 2, &counters);
        assert_eq!(table.get(&'a'), None);
        assert!(counters.totals().evicted.is_empty());
    }
}
