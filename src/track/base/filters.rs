//! Finds the few subject filters that may match a subject, without walking all the others.

use std::collections::HashMap;
use std::iter::once;

use ahash::RandomState;
use smallvec::SmallVec;

use crate::wire::subject::tokens;

/// The owners of filters, by a hash of the tokens before the filter's first wildcard.
pub struct FilterIndex<K>(HashMap<u64, SmallVec<[K; 1]>, RandomState>);

impl<K> Default for FilterIndex<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: PartialEq> FilterIndex<K> {
    /// Roughly what each filter takes, in a map that may be half empty.
    pub const WEIGHT: usize = 2 * size_of::<(u64, SmallVec<[K; 1]>)>();

    pub fn insert(&mut self, filter: &str, owner: K) {
        self.0.entry(self.stem(filter)).or_default().push(owner);
    }

    pub fn remove(&mut self, filter: &str, owner: &K) {
        let stem = self.stem(filter);
        let Some(owners) = self.0.get_mut(&stem) else { return };
        if let Some(position) = owners.iter().rposition(|known| known == owner) {
            owners.swap_remove(position);
        }
        if owners.is_empty() {
            self.0.remove(&stem);
        }
    }

    /// Includes the owner of every filter that matches.
    pub fn candidates<'a>(&'a self, subject: &[u8]) -> impl Iterator<Item = &'a K> {
        let stems = tokens(subject).scan(0, |stem, token| {
            *stem = self.extended(*stem, token);
            Some(*stem)
        });
        once(0).chain(stems).filter_map(|stem| self.0.get(&stem)).flatten()
    }

    fn stem(&self, filter: &str) -> u64 {
        let literal = tokens(filter.as_bytes()).take_while(|token| !matches!(*token, b"*" | b">"));
        literal.fold(0, |stem, token| self.extended(stem, token))
    }

    fn extended(&self, stem: u64, token: &[u8]) -> u64 {
        self.0.hasher().hash_one((stem, token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_filters_that_begin_like_the_subject_are_candidates() {
        let mut index = FilterIndex::default();
        for filter in [">", "a.*.c", "a.b.c", "a.b.d", "b.>", "a.b.>"] {
            index.insert(filter, filter);
        }
        index.remove("a.b.>", &"a.b.>");
        assert!(index.candidates(b"a.b.c").eq(&[">", "a.*.c", "a.b.c"]));
    }
}
