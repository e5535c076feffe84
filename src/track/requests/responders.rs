//! Remembers who has answered a client, which is the only sign of what its requests are meant for.

use crate::time::Time;
use crate::track::base::inbox::stable_hash;
use crate::wire::subject::Name;

#[derive(Clone, Default)]
pub struct ReplyHistory {
    /// The stream that acknowledged an earlier publish to the same subject, and when.
    pub stored_in: Option<Name>,
    pub stored_at: Option<Time>,
    /// A service has answered an earlier request on the same subject.
    pub was_served: bool,
    /// Streams have answered this client, and services never have.
    pub only_streams_answer: bool,
}

/// A cache with one subject to a slot, so the latest subjects are known and older ones may be.
#[derive(Default)]
pub struct Responders {
    by_subject: Vec<(u64, Name, Time)>,
    /// Half a fingerprint each. They are inline, since a core reply must not allocate.
    served: [u32; Self::SLOTS],
    has_heard_a_service: bool,
}

impl Responders {
    const SLOTS: usize = 16;

    pub fn stored(&mut self, now: Time, subject: &[u8], stream: &Name) {
        if self.by_subject.is_empty() {
            self.by_subject.resize(Self::SLOTS, Default::default());
        }
        let key = stable_hash(subject);
        if let Some((known, name, at)) = self.by_subject.get_mut(key as usize % Self::SLOTS) {
            (*known, *at) = (key, now);
            name.clone_from(stream);
        }
    }

    pub fn served(&mut self, subject: &[u8]) {
        let key = stable_hash(subject);
        if let Some(slot) = self.served.get_mut(key as usize % Self::SLOTS) {
            *slot = (key >> 32) as u32;
        }
        self.has_heard_a_service = true;
    }

    pub fn history(&self, subject: &[u8]) -> ReplyHistory {
        let key = stable_hash(subject);
        let slot = self.by_subject.get(key as usize % Self::SLOTS);
        let ack = slot.filter(|(known, ..)| *known == key);
        ReplyHistory {
            stored_in: ack.map(|(_, name, _)| name.clone()),
            stored_at: ack.map(|(.., at)| *at),
            was_served: self.served.get(key as usize % Self::SLOTS) == Some(&((key >> 32) as u32)),
            only_streams_answer: slot.is_some() && !self.has_heard_a_service,
        }
    }
}
