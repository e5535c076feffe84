//! Remembers why messages were removed, since a busy stream's model forgets that in time.

use ahash::AHashMap;

use super::story::{Fate, Outcome, Recipient, Verdict};
use crate::track::stories::record::StoryId;
use crate::wire::subject::Name;

/// By story, stream and consumer.
#[derive(Default)]
pub struct Removals(AHashMap<(StoryId, Name, Name), Verdict>);

impl Removals {
    /// Asking has a cost, so it is done for the first few stories, which is all of a narrow choice.
    pub const MOST_STORIES: usize = 16;
    const MOST: usize = 4096;

    pub fn is_news(&self, id: StoryId, fate: &Fate) -> bool {
        let is_explained = fate.verdict.outcome == Outcome::Removed && fate.verdict.time.is_some();
        is_explained
            && self.0.len() < Self::MOST
            && key(id, fate).is_some_and(|key| !self.0.contains_key(&key))
    }

    pub fn remember(&mut self, id: StoryId, fate: Fate) {
        if let Some(key) = key(id, &fate).filter(|_| self.is_news(id, &fate)) {
            self.0.insert(key, fate.verdict);
        }
    }

    /// Puts back what has been forgotten since.
    pub fn restore(&self, id: StoryId, fates: &mut [Fate]) {
        for fate in fates.iter_mut().filter(|_| !self.0.is_empty()) {
            if fate.verdict.outcome == Outcome::Removed
                && fate.verdict.time.is_none()
                && let Some(earlier) = key(id, fate).and_then(|key| self.0.get(&key))
            {
                fate.verdict = earlier.clone();
            }
        }
    }
}

fn key(id: StoryId, fate: &Fate) -> Option<(StoryId, Name, Name)> {
    let Recipient::Consumer { stream, consumer } = &fate.recipient else { return None };
    Some((id, stream.clone(), consumer.clone()))
}
