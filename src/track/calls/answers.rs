//! Remembers who has answered a client, which is the only sign of what its requests are meant for.

use super::fingerprint;
use crate::wire::subject::Name;

#[derive(Clone, Default)]
pub struct History {
    /// The stream that acknowledged an earlier publish to the same subject.
    pub stored_in: Option<Name>,
    /// Streams have answered this client, and services never have.
    pub only_streams_answer: bool,
}

/// A cache with one subject to a slot, so the latest subjects are known and older ones may be.
#[derive(Default)]
pub struct Answers {
    by_subject: Vec<(u64, Name)>,
    has_heard_a_service: bool,
}

impl Answers {
    const SLOTS: usize = 16;

    pub fn stored(&mut self, subject: &[u8], stream: &Name) {
        if self.by_subject.is_empty() {
            self.by_subject.resize(Self::SLOTS, (0, Name::default()));
        }
        let key = fingerprint(subject);
        if let Some((known, name)) = self.by_subject.get_mut(key as usize % Self::SLOTS) {
            *known = key;
            name.clone_from(stream);
        }
    }

    pub fn served(&mut self) {
        self.has_heard_a_service = true;
    }

    pub fn history(&self, subject: &[u8]) -> History {
        let key = fingerprint(subject);
        let slot = self.by_subject.get(key as usize % Self::SLOTS);
        History {
            stored_in: slot.filter(|(known, _)| *known == key).map(|(_, name)| name.clone()),
            only_streams_answer: slot.is_some() && !self.has_heard_a_service,
        }
    }
}
