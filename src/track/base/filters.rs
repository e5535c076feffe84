//! Finds the few subject filters that match a subject, without walking all the others.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use ahash::RandomState;
use hashlink::LinkedHashSet;
use smallvec::{SmallVec, smallvec};

use crate::wire::subject::tokens;

/// A hash of a filter's first tokens, which stands for a node in the tree of all filters.
type Path = u64;

const ROOT: Path = 0;

/// A set of (filter, owner) pairs. No operation walks filters that do not match.
pub struct FilterIndex<K> {
    owners: HashMap<Path, Owners<K>, RandomState>,
    /// How many filters pass through each `*`. A search branches only there.
    forks: HashMap<Path, usize, RandomState>,
}

/// Those of one filter, oldest first.
enum Owners<K> {
    One(K),
    Many(Box<LinkedHashSet<K, RandomState>>),
}

impl<K> Default for FilterIndex<K> {
    fn default() -> Self {
        Self { owners: HashMap::default(), forks: HashMap::default() }
    }
}

impl<K: Hash + Eq> FilterIndex<K> {
    /// Roughly what a filter with one `*` takes, in maps that may be half empty.
    pub const WEIGHT: usize = 2 * size_of::<(Path, Owners<K>, Path, usize)>();

    pub fn insert(&mut self, filter: &str, owner: K) {
        let (path, forks) = self.trace(filter);
        let owners = match self.owners.remove(&path) {
            Some(owners) => owners.and(owner),
            None => {
                forks.into_iter().for_each(|fork| *self.forks.entry(fork).or_default() += 1);
                Owners::One(owner)
            }
        };
        self.owners.insert(path, owners);
    }

    pub fn remove(&mut self, filter: &str, owner: &K) {
        let (path, forks) = self.trace(filter);
        let was_last = match self.owners.get_mut(&path) {
            Some(Owners::One(only)) => only == owner,
            Some(Owners::Many(owners)) => owners.remove(owner) && owners.is_empty(),
            None => false,
        };
        if was_last {
            self.owners.remove(&path);
            for fork in forks {
                match self.forks.entry(fork) {
                    Entry::Occupied(last) if *last.get() == 1 => drop(last.remove()),
                    shared => drop(shared.and_modify(|filters| *filters -= 1)),
                }
            }
        }
    }

    /// The owners of this very filter, oldest first.
    pub fn owners<'a>(&'a self, filter: &str) -> impl Iterator<Item = &'a K> + use<'a, K> {
        self.owners.get(&self.trace(filter).0).into_iter().flat_map(Owners::iter)
    }

    /// The owner of every filter that matches. Only a collision of hashes adds another.
    pub fn candidates<'a>(&'a self, subject: &[u8]) -> impl Iterator<Item = &'a K> + use<'a, K> {
        let mut found = SmallVec::<[&Owners<K>; 4]>::new();
        let mut paths: SmallVec<[Path; 4]> = smallvec![ROOT];
        for token in tokens(subject) {
            for at in 0..paths.len() {
                let path = paths[at];
                found.extend(self.owners.get(&self.extended(path, b">")));
                let fork = self.extended(path, b"*");
                if token != b"*" && self.forks.contains_key(&fork) {
                    paths.push(fork);
                }
                paths[at] = self.extended(path, token);
            }
        }
        found.extend(paths.iter().filter_map(|path| self.owners.get(path)));
        found.into_iter().flat_map(Owners::iter)
    }

    /// Where a filter ends, and the forks on the way.
    fn trace(&self, filter: &str) -> (Path, SmallVec<[Path; 4]>) {
        let (mut path, mut forks) = (ROOT, SmallVec::new());
        for token in tokens(filter.as_bytes()) {
            path = self.extended(path, token);
            forks.extend((token == b"*").then_some(path));
        }
        (path, forks)
    }

    fn extended(&self, path: Path, token: &[u8]) -> Path {
        self.owners.hasher().hash_one((path, token))
    }
}

impl<K: Hash + Eq> Owners<K> {
    fn and(self, owner: K) -> Self {
        match self {
            Self::One(first) => Self::Many(Box::new([first, owner].into_iter().collect())),
            Self::Many(mut owners) => {
                owners.insert(owner);
                Self::Many(owners)
            }
        }
    }

    fn iter(&self) -> impl Iterator<Item = &K> {
        let (one, many) = match self {
            Self::One(only) => (Some(only), None),
            Self::Many(owners) => (None, Some(owners.iter())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeSet;

    use super::*;
    use crate::wire::subject::matches;

    #[test]
    fn the_candidates_are_the_filters_that_match() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |tokens: &[&str], ends: &[&str]| {
            let mut drawn: Vec<_> =
                (0..rng.usize(..3)).map(|_| *rng.choice(tokens).unwrap()).collect();
            drawn.push(rng.choice(ends).unwrap());
            (drawn.join("."), rng.u8(..2), rng.u8(..3) == 0)
        };
        let (mut index, mut model) = (FilterIndex::default(), BTreeSet::new());
        for _ in 0..2000 {
            let (filter, owner, is_added) = draw(&["a", "b", "*"], &["a", "b", "*", ">"]);
            let pair = (filter.clone(), owner);
            if is_added {
                index.insert(&filter, pair.clone());
                model.insert(pair);
            } else {
                index.remove(&filter, &pair);
                model.remove(&pair);
            }
            let (subject, ..) = draw(&["a", "b"], &["a", "b"]);
            let mut found: Vec<_> = index.candidates(subject.as_bytes()).collect();
            found.sort();
            let matching =
                model.iter().filter(|(it, _)| matches(it.as_bytes(), subject.as_bytes()));
            assert_eq!(found, Vec::from_iter(matching), "{subject}");
        }
        model.iter().for_each(|pair| index.remove(&pair.0, pair));
        assert_eq!((index.owners.len(), index.forks.len()), (0, 0));
    }

    thread_local!(static COMPARISONS: Cell<u32> = const { Cell::new(0) });

    struct Counted(u32);

    impl Hash for Counted {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }

    impl PartialEq for Counted {
        fn eq(&self, other: &Self) -> bool {
            COMPARISONS.set(COMPARISONS.get() + 1);
            self.0 == other.0
        }
    }

    impl Eq for Counted {}

    #[test]
    fn a_removal_compares_about_one_owner_however_alike_the_filters_are() {
        const OWNERS: u32 = 2000;
        for filter in [|n| format!("dev.*.{n}"), |_| "dev.*".to_owned()] {
            let mut index = FilterIndex::default();
            (0..OWNERS).for_each(|n| index.insert(&filter(n), Counted(n)));
            COMPARISONS.set(0);
            (0..OWNERS).for_each(|n| index.remove(&filter(n), &Counted(n)));
            assert!(index.owners.is_empty());
            assert!(COMPARISONS.get() < 2 * OWNERS, "{}", COMPARISONS.get());
        }
    }
}
