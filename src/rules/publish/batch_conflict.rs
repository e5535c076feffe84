use super::batch_findings;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Severity};
use crate::rules::{CauseDoc, Claim, Rule, causes};
use crate::track::base::ids::Realm;
use crate::track::event::Event;
use crate::track::writes::batch::Clash;
use crate::track::writes::event::WriteEvent;

pub static RULE: Rule = Rule {
    id: "batch-conflict",
    about: "An open atomic batch is certain to be refused at its commit",
    page: "The server only stages the messages of an atomic batch, and checks them all at the commit. Some \
faults can be read from the messages alone, and this rule reports the first of them as soon as it is sent. Stale \
sequence numbers and wildcard checks cannot be predicted, so they are reported only when the commit fails.",
    causes: Cause::DOCS,
    check,
};

causes![
    SubjectWrittenEarlierInBatch { ..SUBJECT_WRITTEN_EARLIER },
    LastSequenceNotFirstInBatch { ..LAST_SEQUENCE_NOT_FIRST },
    RollupAfterWriteInBatch { ..ROLLUP_AFTER_WRITE },
    RollupAllNotFirstInBatch { ..ROLLUP_ALL_NOT_FIRST },
    InvalidValue { ..INVALID_ROLLUP },
    DuplicateIdInBatch { ..DUPLICATE_ID },
    UnsupportedHeader { ..UNSUPPORTED_HEADER },
];

// The rules that report the failed commit share these rows.
pub const SUBJECT_WRITTEN_EARLIER: CauseDoc = CauseDoc {
    id: "subject-written-earlier-in-batch",
    means: "A message checks the sequence of a subject that an earlier message of its batch wrote.",
    fix: "Check only on or before the first write, and send the whole batch again.",
};
pub const LAST_SEQUENCE_NOT_FIRST: CauseDoc = CauseDoc {
    id: "last-sequence-not-first-in-batch",
    means: "`Nats-Expected-Last-Sequence` is on a later message of a batch, where no number passes.",
    fix: "Put it on message 1 only.",
};
pub const ROLLUP_AFTER_WRITE: CauseDoc = CauseDoc {
    id: "rollup-after-write-in-batch",
    means: "A message rolls up a subject that an earlier message of its batch wrote.",
    fix: "Make the rollup the subject's first write.",
};
pub const ROLLUP_ALL_NOT_FIRST: CauseDoc = CauseDoc {
    id: "rollup-all-not-first-in-batch",
    means: "`Nats-Rollup: all` is on a later message of a batch.",
    fix: "Make it message 1.",
};
pub const INVALID_ROLLUP: CauseDoc = CauseDoc {
    id: "invalid-value",
    means: "`Nats-Rollup` is neither `sub` nor `all`.",
    fix: "Use one of the two, in any case.",
};
pub const DUPLICATE_ID: CauseDoc = CauseDoc {
    id: "duplicate-id-in-batch",
    means: "Two messages of a batch have the same `Nats-Msg-Id`.",
    fix: "Give each its own id.",
};
pub const UNSUPPORTED_HEADER: CauseDoc = CauseDoc {
    id: "unsupported-header",
    means: "A message of a batch has `Nats-Expected-Last-Msg-Id`.",
    fix: "Put `Nats-Expected-Last-Sequence` on message 1 instead.",
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Write(WriteEvent::Conflict { client, batch, conflict }) = event else {
        return Claim::Pass;
    };
    let cause = match conflict.kind {
        Clash::SubjectWrittenEarlier => Cause::SubjectWrittenEarlierInBatch,
        Clash::LastSequenceNotFirst => Cause::LastSequenceNotFirstInBatch,
        Clash::RollupAfterWrite => Cause::RollupAfterWriteInBatch,
        Clash::RollupAllNotFirst => Cause::RollupAllNotFirstInBatch,
        Clash::InvalidRollup => Cause::InvalidValue,
        Clash::DuplicateId => Cause::DuplicateIdInBatch,
        Clash::UnsupportedHeader => Cause::UnsupportedHeader,
    };
    let (Some(write), Some(mut finding)) = (
        batch.frames.get(conflict.frame),
        batch_findings::clash(Severity::Warning, cause, batch, *conflict),
    ) else {
        return Claim::Mine;
    };
    let realm = Realm::OWN;
    let stream = cx
        .account
        .configs
        .stream_taking(&realm, write.subject.as_bytes())
        .map(|known| &known.info.config);
    // The server compares a named subject with the transformed subjects of the earlier writes.
    if conflict.kind == Clash::SubjectWrittenEarlier && write.checked_subject.is_some() {
        match stream {
            Some(config) if config.subject_transform.is_some() => return Claim::Mine,
            Some(_) => {}
            None => {
                finding = finding
                    .at_most(Confidence::Likely)
                    .note("this holds unless the stream has a subject_transform")
            }
        }
    }
    finding.summary += "; the commit will fail";
    cx.report(finding.client(client).fact("stream", stream.map(|config| &config.name)));
    Claim::Mine
}
