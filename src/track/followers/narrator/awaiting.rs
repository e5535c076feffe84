//! The stories that wait for an answer on one connection.

use std::collections::VecDeque;

use crate::track::stories::record::StoryId;

/// Oldest first.
pub struct Awaiting<K>(VecDeque<(K, StoryId)>);

impl<K> Default for Awaiting<K> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K: PartialEq> Awaiting<K> {
    /// More than any library lets a publisher have in flight.
    const MOST: usize = 32_768;

    pub fn push(&mut self, key: K, id: StoryId) {
        if self.0.len() == Self::MOST {
            self.0.pop_front();
        }
        self.0.push_back((key, id));
    }

    /// Answers come in order, so it is nearly always the first.
    pub fn take(&mut self, key: &K) -> Option<StoryId> {
        let place = self.0.iter().position(|(known, _)| known == key)?;
        self.0.remove(place).map(|(_, id)| id)
    }

    pub fn take_all(&mut self, is_chosen: impl Fn(&K) -> bool) -> Vec<(K, StoryId)> {
        let (taken, rest): (Vec<_>, Vec<_>) = self.0.drain(..).partition(|(key, _)| is_chosen(key));
        self.0 = rest.into();
        taken
    }
}
