//! Which messages are to be followed.

use memchr::memmem::Finder;

use super::sighting::Sighting;
use crate::wire::jetstream::header;
use crate::wire::subject::{self, Name};

/// All of its conditions must hold.
#[derive(Clone, Default)]
pub struct Selector {
    pub conditions: Vec<Condition>,
    /// Unlike the conditions, this is known only once the stream has answered.
    pub stored_as: Option<StreamSequence>,
}

#[derive(Clone)]
pub enum Condition {
    /// A subject pattern, or an MQTT topic filter as typed and as a subject pattern.
    Subject {
        pattern: Name,
        as_topic: Option<Name>,
    },
    MsgId(String),
    Header {
        name: String,
        value: String,
    },
    Contains(Box<Finder<'static>>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamSequence {
    /// Or a NATS Streaming channel.
    pub stream: Name,
    pub sequence: u64,
}

impl Selector {
    pub fn fits(&self, message: &Sighting<'_>) -> bool {
        self.conditions.iter().all(|condition| condition.holds_for(message))
    }

    pub fn fits_place(&self, stream: &[u8], sequence: u64) -> bool {
        let is_it = |it: &StreamSequence| it.sequence == sequence && it.stream.as_bytes() == stream;
        self.stored_as.as_ref().is_none_or(is_it)
    }

    pub fn reads_bodies(&self) -> bool {
        self.conditions.iter().any(|condition| matches!(condition, Condition::Contains(_)))
    }
}

impl Condition {
    pub fn holds_for(&self, message: &Sighting<'_>) -> bool {
        match self {
            Self::Subject { pattern, as_topic } => {
                let matches = |filter: &Name| subject::matches(filter.as_bytes(), message.subject);
                matches(pattern) || as_topic.as_ref().is_some_and(matches)
            }
            Self::MsgId(id) => message.headers.get(header::MSG_ID) == Some(id.as_bytes()),
            // Some libraries change the case of header names, so people cannot be sure of it.
            Self::Header { name, value } => message.headers.iter().any(|(key, found)| {
                key.eq_ignore_ascii_case(name.as_bytes()) && found == value.as_bytes()
            }),
            Self::Contains(text) => text.find(message.body).is_some(),
        }
    }
}
