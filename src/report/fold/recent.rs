//! Who has had a finding of late, which tells a first finding from a repeat.

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::allowance::Allowance;
use super::counter::QUIET;
use super::scope::Keys;
use crate::time::Time;

/// A fleet that fails on one object leaves half of its cause's allowance to other objects.
const FIRSTS_PER_OBJECT: u32 = 10;
const FULL_PER_PAIR: u8 = 5;
/// So many connections without a name, from one host, are taken for different clients. More are
/// likelier to be one that keeps reconnecting.
const CONNECTIONS_PER_PAIR: u8 = 8;
const MAX_ENTRIES: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Novelty {
    /// The first of its client on its object.
    First,
    /// A repeat, of which few have been shown in full.
    Early,
    Usual,
}

#[derive(Default)]
pub struct Recent {
    /// By [`Keys::object`], [`Keys::pair`] and [`Keys::connection`]. The latest used is last.
    entries: LinkedHashMap<u64, Entry, RandomState>,
}

#[derive(Default)]
struct Entry {
    latest: Option<Time>,
    shown: u8,
    connections: u8,
    firsts: Allowance<FIRSTS_PER_OBJECT>,
}

impl Recent {
    pub fn note(&mut self, now: Time, keys: Keys) -> Novelty {
        let (mut is_first, pair) = self.touch(now, keys.pair);
        let (shown, has_room) = (pair.shown, pair.connections < CONNECTIONS_PER_PAIR);
        if let Some(connection) = keys.connection.filter(|_| has_room)
            && self.touch(now, connection).0
        {
            self.touch(now, keys.pair).1.connections += 1;
            is_first = true;
        }
        match shown {
            _ if is_first => Novelty::First,
            ..FULL_PER_PAIR => Novelty::Early,
            _ => Novelty::Usual,
        }
    }

    /// The object's own allowance for the first findings of its clients.
    pub fn firsts(&mut self, now: Time, keys: Keys) -> &mut Allowance<FIRSTS_PER_OBJECT> {
        &mut self.touch(now, keys.object).1.firsts
    }

    pub fn note_shown(&mut self, keys: Keys) {
        if let Some(pair) = self.entries.get_mut(&keys.pair) {
            pair.shown = pair.shown.saturating_add(1);
        }
    }

    /// The entry, and whether it starts afresh.
    fn touch(&mut self, now: Time, key: u64) -> (bool, &mut Entry) {
        if self.entries.len() > MAX_ENTRIES {
            self.entries.pop_front();
        }
        let entry = self.entries.entry(key).or_insert_with(Entry::default);
        let is_fresh = entry.latest.is_none_or(|latest| now - latest >= QUIET);
        if is_fresh {
            *entry = Entry::default();
        }
        entry.latest = entry.latest.max(Some(now));
        (is_fresh, entry)
    }
}
