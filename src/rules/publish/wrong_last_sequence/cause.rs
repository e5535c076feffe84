//! The causes of `wrong-last-sequence`.

use crate::rules::causes;
use crate::rules::publish::batch_conflict::{LAST_SEQUENCE_NOT_FIRST, SUBJECT_WRITTEN_EARLIER};

causes![
    pub(super),
    SubjectWrittenEarlierInBatch { ..SUBJECT_WRITTEN_EARLIER },
    WildcardCheckCountsBatchWrites {
        id: "wildcard-check-counts-batch-writes",
        means: "A wildcard check expects a sequence that counts earlier messages of its batch.",
        fix: "Expect the value from before the batch.",
    },
    LastSequenceNotFirstInBatch { ..LAST_SEQUENCE_NOT_FIRST },
    OwnWriteInFlight {
        id: "own-write-in-flight",
        means: "On a replicated stream, the client's previous write to the subject was not yet acknowledged.",
        fix: "Wait for the ack, then send.",
    },
    OtherWriteInFlight {
        id: "other-write-in-flight",
        means: "The same, the open write being another connection's.",
        fix: "Read the last message again, decide again, and resend.",
    },
    SubjectMovedOn {
        id: "subject-moved-on",
        means: "The subject's last sequence is not the expected one.",
        fix: "Read the last message again, decide again, and resend.",
    },
    StreamMovedOn {
        id: "stream-moved-on",
        means: "The stream's last sequence is not the expected one; a write to any subject moves it.",
        fix: "Check the subject's sequence, if only the subject matters.",
    },
    SubjectHasNoMessages {
        id: "subject-has-no-messages",
        means: "The subject is empty, and more than 0 was expected.",
        fix: "Expect 0.",
    },
    CheckSubjectWithoutSequence {
        id: "check-subject-without-sequence",
        means: "`Nats-Expected-Last-Subject-Sequence-Subject` came without the sequence.",
        fix: "Add `Nats-Expected-Last-Subject-Sequence`.",
    },
    CheckNotANumber {
        id: "check-not-a-number",
        means: "The header's value is not a whole number.",
        fix: "Send decimal digits only.",
    },
    KvKeyExists {
        id: "kv-key-exists",
        means: "A KV create found the key in use.",
        fix: "Update it at its current revision.",
    },
    KvStaleRevision {
        id: "kv-stale-revision",
        means: "A KV update named an old revision.",
        fix: "Get the key again, then update.",
    },
    Undecided {
        id: "undecided",
        means: "Several checks could have failed, or part of the batch was not seen.",
        fix: "Compare the candidates in the diagnosis with the stream.",
    },
];
