//! Ids that have proved to stand for the same thing.

use crate::memory::limits;
use crate::time::Time;
use crate::track::base::counters::Counters;
use crate::track::base::table::Table;

pub struct Aliases(Table<u64, u64>);

impl Default for Aliases {
    fn default() -> Self {
        Self(Table::new(&limits::ACCOUNT_ALIASES))
    }
}

impl Aliases {
    /// Both must be [current](Self::current), and differ, so that no chain becomes a circle.
    pub fn redirect(&mut self, now: Time, from: u64, to: u64, counters: &Counters) {
        self.0.insert(now, from, to, counters);
    }

    pub fn current(&self, mut id: u64) -> u64 {
        while let Some(&next) = self.0.get(&id) {
            id = next;
        }
        id
    }
}
