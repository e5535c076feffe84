//! Publish features that older servers ignore without a word.

use super::write::CHECKED_SUBJECT_SINCE;
use crate::wire::handshake::Release;
use crate::wire::jetstream::header;

pub const BATCHES_SINCE: Release = Release(2, 12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    AtomicBatch,
    CheckedSubject,
    MessageTtl,
    Counter,
    Schedule,
    FastIngest,
}

impl Feature {
    pub const ALL: [Self; 6] = [
        Self::AtomicBatch,
        Self::CheckedSubject,
        Self::MessageTtl,
        Self::Counter,
        Self::Schedule,
        Self::FastIngest,
    ];

    pub fn since(self) -> Release {
        match self {
            Self::CheckedSubject => CHECKED_SUBJECT_SINCE,
            Self::MessageTtl => Release(2, 11),
            Self::AtomicBatch => BATCHES_SINCE,
            Self::Counter | Self::Schedule => Release(2, 12),
            Self::FastIngest => Release(2, 14),
        }
    }

    /// The header that asks for it. Fast ingest is asked for by the reply subject.
    pub fn header(self) -> Option<&'static str> {
        match self {
            Self::AtomicBatch => Some(header::BATCH_ID),
            Self::CheckedSubject => Some(header::CHECKED_SUBJECT),
            Self::MessageTtl => Some(header::TTL),
            Self::Counter => Some(header::INCR),
            Self::Schedule => Some(header::SCHEDULE),
            Self::FastIngest => None,
        }
    }
}
