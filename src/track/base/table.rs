//! A map with caps in entries and in bytes, and an expiry, which counts what it evicts.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::counters::Counters;
use crate::memory::{Lease, Limit};
use crate::time::Time;

/// Entries are ordered by when they were last inserted or touched; the oldest goes first.
pub struct Table<K, V> {
    entries: LinkedHashMap<K, Entry<V>, RandomState>,
    limit: &'static Limit,
    lease: Option<Lease>,
}

struct Entry<V> {
    value: V,
    used: Time,
    weight: usize,
}

impl<K: Hash + Eq, V> Table<K, V> {
    /// An entry's node, its links and its place in the hash table.
    const NODE: usize = size_of::<(K, Entry<V>)>() + 48;

    pub fn new(limit: &'static Limit) -> Self {
        Self { entries: LinkedHashMap::with_hasher(RandomState::new()), limit, lease: None }
    }

    /// For a value that holds little, besides perhaps the names in its key.
    pub fn insert(&mut self, now: Time, key: K, value: V, counters: &Counters) {
        self.insert_holding(now, key, value, 0, counters);
    }

    /// For a value that keeps this many more bytes alive.
    pub fn insert_holding(
        &mut self,
        now: Time,
        key: K,
        value: V,
        bytes: usize,
        counters: &Counters,
    ) {
        self.expire(now);
        self.remove(&key);
        let weight = Self::NODE + 2 * bytes_in(&key) + bytes;
        while !self.take_room(weight, counters) {
            counters.evicted(self.limit);
            if !self.drop_oldest() {
                return;
            }
        }
        self.entries.insert(key, Entry { value, used: now, weight });
    }

    fn take_room(&mut self, weight: usize, counters: &Counters) -> bool {
        let lease = self.lease.get_or_insert_with(|| counters.lease(self.limit));
        self.entries.len() < self.limit.capacity && lease.take(weight)
    }

    pub fn expire(&mut self, now: Time) {
        while self.entries.front().is_some_and(|(_, it)| now - it.used > self.limit.lifetime) {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) -> bool {
        self.entries.pop_front().map(|(_, oldest)| self.release(oldest)).is_some()
    }

    fn release(&mut self, entry: Entry<V>) -> V {
        if let Some(lease) = &mut self.lease {
            lease.give_back(entry.weight);
        }
        entry.value
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|entry| &entry.value)
    }

    /// Gets an entry and makes it the newest.
    pub fn touch<Q: Hash + Eq + ?Sized>(&mut self, now: Time, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        // Busy traffic touches one entry over and over, and a comparison is cheaper than a hash.
        let is_newest = self.entries.back().is_some_and(|(newest, _)| newest.borrow() == key);
        let entry = match is_newest {
            true => self.entries.values_mut().next_back(),
            false => self.entries.to_back(key),
        }?;
        entry.used = now;
        Some(&mut entry.value)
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
        self.entries.remove(key).map(|entry| self.release(entry))
    }

    /// Moves the chosen entries to another table. Where that has the key too, `combine` gets its
    /// value and the one that is moved.
    pub fn transfer(
        &mut self,
        to: &mut Self,
        counters: &Counters,
        is_chosen: impl Fn(&V) -> bool,
        mut combine: impl FnMut(&mut V, V),
    ) {
        for (key, entry) in std::mem::take(&mut self.entries) {
            if !is_chosen(&entry.value) {
                self.entries.insert(key, entry);
                continue;
            }
            let (used, held) = (entry.used, entry.weight - Self::NODE - 2 * bytes_in(&key));
            let value = self.release(entry);
            match to.entries.get_mut(&key) {
                Some(theirs) => combine(&mut theirs.value, value),
                None => to.insert_holding(used, key, value, held, counters),
            }
        }
    }

    /// Moves all entries to another table, which keeps its own where it has the key too.
    pub fn transfer_all(&mut self, to: &mut Self, counters: &Counters) {
        self.transfer(to, counters, |_| true, |_, _| {});
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut().map(|(key, entry)| (key, &mut entry.value))
    }
}

/// How long the names in a value are. What identifies a value is what it feeds to a hasher.
pub fn bytes_in(value: &impl Hash) -> usize {
    struct Scale(usize);
    impl Hasher for Scale {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.len();
        }

        fn finish(&self) -> u64 {
            self.0 as u64
        }
    }
    let mut scale = Scale(0);
    value.hash(&mut scale);
    scale.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::limits::POLLED_OBJECTS as LIMIT;
    use crate::memory::{MIB, Memory};

    #[test]
    fn the_least_recently_touched_is_evicted_and_counted() {
        let (mut table, counters, now) = (Table::new(&LIMIT), Counters::default(), Time::default());
        (0..LIMIT.capacity).for_each(|key| table.insert(now, key, (), &counters));
        table.touch(now, &0);
        table.insert(now, LIMIT.capacity, (), &counters);
        assert!(
            table.iter().map(|(key, ())| *key).eq((2..LIMIT.capacity).chain([0, LIMIT.capacity]))
        );
        assert_eq!(counters.totals().evicted[LIMIT.name], 1);
    }

    #[test]
    fn tables_of_one_name_share_their_bytes() {
        let (counters, now) = (Counters::new(Memory::new(3 * MIB)), Time::default());
        let long = "x".repeat(MIB / 3);
        let (mut one, mut other) = (Table::new(&LIMIT), Table::new(&LIMIT));
        one.insert(now, &*long, (), &counters);
        other.insert(now, &*long, (), &counters);
        other.insert(now, "short", (), &counters);
        assert!(other.iter().eq([(&"short", &())]));
        assert_eq!(counters.totals().evicted[LIMIT.name], 1);

        one.remove(&&*long);
        other.insert(now, &*long, (), &counters);
        assert_eq!(other.iter().count(), 2);
    }

    #[test]
    fn expiry_makes_room_without_evicting() {
        let (mut table, counters, now) = (Table::new(&LIMIT), Counters::default(), Time::default());
        table.insert(now, 'a', 1, &counters);
        table.insert(now + 2 * LIMIT.lifetime, 'b', 2, &counters);
        assert_eq!(table.get(&'a'), None);
        assert!(counters.totals().evicted.is_empty());
    }
}
