//! Tells which of several identical messages a delivery is.
//!
//! Each reader gets messages in the order of publishing, so it is the first that the reader has
//! not had, of those that it can have been sent.

use std::collections::VecDeque;
use std::time::Duration;

use ahash::AHashMap;

use super::record::StoryId;
use crate::time::Time;

/// Identical messages that are not the reader's, as in other accounts, are passed over this far.
const DEEPEST: usize = 256;

/// The stories of messages that look the same, oldest first.
#[derive(Default)]
pub struct Twins {
    stories: VecDeque<(StoryId, Time)>,
    /// The latest that each reader has had.
    positions: AHashMap<u64, StoryId>,
}

/// A subscription, a queue group or a consumer.
#[derive(Clone, Copy)]
pub struct Reader {
    pub id: u64,
    /// What was published from then on was meant for it.
    pub since: Time,
    /// The same, once it has had one. The member of a group may have come later than the group.
    pub later_since: Time,
    /// Failing that, it may have been sent what was published this much earlier.
    pub leeway: Duration,
}

impl Reader {
    pub fn new(id: u64, since: Time, leeway: Duration) -> Self {
        Self { id, since, later_since: since, leeway }
    }
}

impl Twins {
    /// Roughly what a story or a position takes.
    pub const WEIGHT: usize = 96;

    pub fn add(&mut self, id: StoryId, at: Time) {
        self.stories.push_back((id, at));
    }

    pub fn remove(&mut self, id: StoryId) {
        if let Ok(place) = self.stories.binary_search_by_key(&id, |(id, _)| *id) {
            self.stories.remove(place);
        }
        // Readers come and go, while a run of identical messages may never end.
        if self.positions.len() == self.positions.capacity() {
            let oldest = self.stories.front().map_or(StoryId::MAX, |(id, _)| *id);
            self.positions.retain(|_, position| *position >= oldest);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.stories.is_empty()
    }

    pub fn latest(&self) -> Option<StoryId> {
        self.stories.back().map(|(id, _)| *id)
    }

    /// Moves the reader on. Also returns whether it could have been another.
    pub fn take(
        &mut self,
        reader: Reader,
        fits: impl Fn(StoryId) -> bool,
    ) -> Option<(StoryId, bool)> {
        let position = self.positions.get(&reader.id).copied();
        let since = if position.is_some() { reader.later_since } else { reader.since };
        let unread = self.stories.partition_point(|(id, _)| Some(*id) <= position);
        let meant = self.stories.partition_point(|(_, at)| *at < since).max(unread);

        let earlier = self.stories.range(unread..meant).rev();
        let earlier = earlier.take_while(|(_, at)| since - *at <= reader.leeway);
        let candidates = self.stories.range(meant..).take(DEEPEST).chain(earlier.take(DEEPEST));
        let mut fitting = candidates.map(|(id, _)| *id).filter(|id| fits(*id));
        let (id, is_ambiguous) = (fitting.next()?, fitting.next().is_some());
        self.positions.insert(reader.id, id);
        Some((id, is_ambiguous))
    }
}
