//! What a publish asks of its stream.

use std::sync::LazyLock;

use ahash::RandomState;

use crate::time::Time;
use crate::track::requests::request::Request;
use crate::wire::handshake::{Info, Release};
use crate::wire::jetstream::header;
use crate::wire::nats::{Headers, Message, SMALL_PAYLOAD};
use crate::wire::subject::{Name, name, number};
use crate::wire::trace_context::TraceId;

pub const CHECKED_SUBJECT_SINCE: Release = Release(2, 11);

/// Keyed afresh for each run, so that no payload can be guessed from a hash or made to collide.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Clone, Debug)]
pub struct Write {
    pub sent: Time,
    pub subject: Name,
    /// The sequence that the stream must be at.
    pub last_sequence: Option<Expected>,
    /// The sequence that the subject must be at.
    pub subject_sequence: Option<Expected>,
    /// What `subject_sequence` tests instead of the message's own subject; may be a wildcard.
    pub checked_subject: Option<Name>,
    pub checks_last_msg_id: bool,
    pub msg_id: Option<Name>,
    pub rollup: Option<Name>,
    /// It deletes or purges a KV key.
    pub is_marker: bool,
    pub batch_sequence: Option<u64>,
    pub commit: Option<Name>,
    pub digest: Option<u64>,
    pub trace_id: Option<TraceId>,
}

/// What a stream's history keeps of a publish's headers and body.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteHashes {
    pub is_marker: bool,
    /// A keyed hash of its `Nats-Msg-Id`.
    pub msg_id: Option<u64>,
    /// With an id, a [`digest`] of the message.
    pub digest: Option<u64>,
}

/// The number in a `Nats-Expected-*` header; `None` if it is not one, which no sequence equals.
pub type Expected = Option<u64>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rollup {
    Subject,
    All,
    Invalid,
}

impl Write {
    pub fn new(
        sent: Time,
        subject: &[u8],
        headers: Headers<'_>,
        digest: Option<u64>,
        server: &Info,
    ) -> Self {
        let [commit, rest @ ..] = headers.get_each([
            header::BATCH_COMMIT,
            header::BATCH_SEQUENCE,
            header::EXPECTED_LAST_SEQUENCE,
            header::EXPECTED_SUBJECT_SEQUENCE,
            header::CHECKED_SUBJECT,
            header::EXPECTED_LAST_MSG_ID,
            header::MSG_ID,
            header::ROLLUP,
            header::KV_OPERATION,
        ]);
        let [place, last, subject_last, checked, last_id, msg_id, rollup, operation] =
            rest.map(|value| value.filter(|value| !value.is_empty()));
        Self {
            sent,
            subject: name(subject),
            last_sequence: last.map(number),
            subject_sequence: subject_last.map(number),
            checked_subject: checked
                .filter(|_| !server.is_older_than(CHECKED_SUBJECT_SINCE))
                .map(name),
            checks_last_msg_id: last_id.is_some(),
            msg_id: msg_id.map(name),
            rollup: rollup.map(name),
            is_marker: operation.is_some_and(is_marker),
            batch_sequence: place.and_then(number),
            commit: commit.map(name),
            digest,
            trace_id: TraceId::of(headers),
        }
    }

    pub fn of(request: &Request, server: &Info) -> Self {
        let write = Self::new(request.sent, &request.subject, request.headers(), None, server);
        Self { trace_id: request.trace_id, ..write }
    }

    pub fn hashes(&self) -> WriteHashes {
        let msg_id = self.msg_id.as_ref().map(hash_id);
        WriteHashes { is_marker: self.is_marker, msg_id, digest: self.digest }
    }

    /// The subject or wildcard whose sequence it checks, if it checks one.
    pub fn tested_subject(&self) -> Option<&Name> {
        self.subject_sequence.map(|_| self.checked_subject.as_ref().unwrap_or(&self.subject))
    }

    pub fn rollup_kind(&self) -> Option<Rollup> {
        Some(match self.rollup.as_ref()? {
            value if value.eq_ignore_ascii_case("sub") => Rollup::Subject,
            value if value.eq_ignore_ascii_case("all") => Rollup::All,
            _ => Rollup::Invalid,
        })
    }

    /// An end-of-batch frame is neither stored nor checked.
    pub fn is_end_of_batch(&self) -> bool {
        self.commit.as_deref() == Some("eob")
    }

    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        let texts = [&self.checked_subject, &self.msg_id, &self.rollup, &self.commit];
        size_of::<Self>()
            + self.subject.len()
            + texts.into_iter().flatten().map(Name::len).sum::<usize>()
    }
}

impl WriteHashes {
    /// From the values of `Nats-Msg-Id` and `KV-Operation`.
    pub fn new(message: &Message<'_>, msg_id: Option<&[u8]>, operation: Option<&[u8]>) -> Self {
        let msg_id = msg_id.filter(|id| !id.is_empty());
        Self {
            is_marker: operation.is_some_and(is_marker),
            msg_id: msg_id.map(hash_id),
            digest: msg_id.and_then(|_| digest(message)),
        }
    }
}

/// Whether a `KV-Operation` removes its key.
pub fn is_marker(operation: &[u8]) -> bool {
    matches!(operation, b"DEL" | b"PURGE")
}

/// A hash of subject and body, for a message with a `Nats-Msg-Id`. Different hashes prove
/// different messages. Of a large body only the size and the start count, since the rest is skipped.
fn digest(message: &Message<'_>) -> Option<u64> {
    const LARGE_BODY_START: usize = 256;
    let size = message.body_size();
    let body = if size > SMALL_PAYLOAD {
        message.body.get(..LARGE_BODY_START)?
    } else {
        message.whole_body()?
    };
    Some(HASHER.hash_one((message.head.subject, size, body)))
}

/// Ids can be long, so only their hashes are kept.
pub fn hash_id(msg_id: impl AsRef<[u8]>) -> u64 {
    HASHER.hash_one(msg_id.as_ref())
}
