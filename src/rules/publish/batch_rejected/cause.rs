//! The causes of `batch-rejected`.

use crate::rules::causes;
use crate::rules::publish::batch_conflict::{DUPLICATE_ID, UNSUPPORTED_HEADER};

causes![
    pub(super),
    AtomicDisabled {
        id: "atomic-disabled",
        means: "The stream does not have `allow_atomic` (10174).",
        fix: "Update the stream with it.",
    },
    FastIngestDisabled {
        id: "fast-ingest-disabled",
        means: "The stream does not have `allow_batched` (10205).",
        fix: "Update the stream with it.",
    },
    SequenceGap {
        id: "sequence-gap",
        means: "The messages' numbers skip, repeat or do not start at 1 (10176).",
        fix: "Send it again, numbered 1, 2, 3…",
    },
    SpansStreams {
        id: "spans-streams",
        means: "The messages do not all go to one stream (10176).",
        fix: "Use one batch for each stream.",
    },
    Expired {
        id: "expired",
        means: "The batch timed out during a pause; a leader change looks the same (10176).",
        fix: "Send it again without the pause.",
    },
    Empty {
        id: "empty",
        means: "The batch has nothing but an `eob` commit (10176).",
        fix: "Send no batch when there is nothing to store.",
    },
    Undecided {
        id: "undecided",
        means: "The server lost the batch, and the wire does not show why (10176).",
        fix: "Give every message a reply subject, and watch the `BATCH_ABANDONED` advisory.",
    },
    TooLarge {
        id: "too-large",
        means: "The batch has more messages than the server allows (10199).",
        fix: "Split it, or raise the limit.",
    },
    TooManyOpen {
        id: "too-many-open",
        means: "Too many batches are open on the stream or the server (10210, 10211).",
        fix: "Commit the open ones first.",
    },
    IdTooLong {
        id: "id-too-long",
        means: "The batch id is over 64 bytes (10179, 10207).",
        fix: "Shorten it.",
    },
    SequenceMissing {
        id: "sequence-missing",
        means: "`Nats-Batch-Sequence` is absent or not a number (10175).",
        fix: "Number the messages from 1.",
    },
    InvalidCommit {
        id: "invalid-commit",
        means: "`Nats-Batch-Commit` is neither `1` nor `eob` (10200).",
        fix: "Use one of the two.",
    },
    UnsupportedHeader { ..UNSUPPORTED_HEADER },
    DuplicateIdInBatch { ..DUPLICATE_ID },
    IdAlreadyStored {
        id: "id-already-stored",
        means: "A `Nats-Msg-Id` of the batch is already in the stream (10201).",
        fix: "Leave out what is already stored.",
    },
];
