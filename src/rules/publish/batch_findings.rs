//! Findings about messages of an atomic batch that conflict, and the figure that shows them.

use crate::rules::RuleCause;
use crate::rules::finding::{BatchRow, Detail, Figure, Finding, Severity};

use crate::track::writes::batch::{Batch, Clash, Conflict};
use crate::track::writes::write::{Expected, Write};
use crate::wire::jetstream::header;

/// `message 3 of batch tx-1`.
pub fn message(batch: &Batch, frame: usize) -> String {
    format!("message {} of batch {}", batch.number(frame), batch.id)
}

pub fn expected(value: Expected) -> String {
    value.map_or("(not a number)".into(), |number| number.to_string())
}

/// Names the frame at fault.
pub fn frame_facts(batch: &Batch, frame: usize) -> impl Detail {
    move |finding| {
        let write = batch.frames.get(frame);
        finding
            .in_trace(write.and_then(|write| write.trace_id))
            .fact("subject", write.map(|write| &write.subject))
            .fact("batch_id", &batch.id)
            .fact("batch_sequence", write.and_then(|write| write.batch_sequence))
    }
}

/// Draws the frames that have a part in the fault, with their neighbours.
pub fn batch_figure(batch: &Batch, parts: &[(usize, &str)]) -> impl Detail {
    move |mut finding| {
        const SHORT_BATCH: usize = 6;
        let mut messages = Vec::new();
        for (frame, write) in batch.frames.iter().enumerate() {
            let note = parts.iter().find(|(part, _)| *part == frame).map(|(_, note)| *note);
            if let Some(note) = note {
                finding = finding.drawn(
                    write.sent,
                    format!("message {} to {}: {note}", batch.number(frame), write.subject),
                );
            }
            if batch.frames.len() <= SHORT_BATCH
                || parts.iter().any(|(part, _)| part.abs_diff(frame) <= 1)
            {
                let (batch_sequence, subject) = (batch.number(frame), write.subject.to_string());
                messages.push(BatchRow {
                    batch_sequence,
                    subject,
                    asks: asks(write),
                    note: note.map(str::to_owned),
                });
            }
        }
        finding.figure(Figure::Batch { messages })
    }
}

fn asks(write: &Write) -> String {
    let on =
        write.checked_subject.as_ref().map(|subject| format!(" on {subject}")).unwrap_or_default();
    let asks = [
        write.last_sequence.map(|value| format!("expects stream at {}", expected(value))),
        write.subject_sequence.map(|value| format!("expects {}{on}", expected(value))),
        write.msg_id.as_ref().map(|id| format!("id {id}")),
        write.rollup.as_ref().map(|value| format!("rollup {value}")),
        write
            .commit
            .as_ref()
            .map(|_| if write.is_end_of_batch() { "end of batch" } else { "commit" }.to_owned()),
    ];
    asks.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The same clash is a warning before the commit and an error after it.
pub fn clash(
    severity: Severity,
    cause: impl RuleCause,
    batch: &Batch,
    conflict: Conflict,
) -> Option<Finding> {
    let write = batch.frames.get(conflict.frame)?;
    let which = message(batch, conflict.frame);
    let earlier = conflict.earlier.map(|frame| batch.number(frame));
    let first = earlier.unwrap_or(1);
    let subject = write
        .tested_subject()
        .filter(|_| conflict.kind == Clash::SubjectWrittenEarlier)
        .unwrap_or(&write.subject);
    let finding = |fault: String, remedy: String| {
        Finding::new(severity, cause, format!("{which} {fault}"))
            .fix(format!("{remedy}, then send the whole batch again"))
    };
    let (finding, part, earlier_part) = match conflict.kind {
        Clash::SubjectWrittenEarlier => (
            finding(
                format!("checks {subject}, which message {first} already wrote"),
                format!("keep the check on the first write to {subject} only (message {first})"),
            )
            .fact("checked_subject", &write.checked_subject)
            .fact("expected", write.subject_sequence),
            "cannot be checked until the batch commits",
            "writes the subject",
        ),
        Clash::LastSequenceNotFirst => (
            finding(
                "checks the stream's last sequence, which only message 1 may do".into(),
                format!("put {} on message 1 only", header::EXPECTED_LAST_SEQUENCE),
            )
            .fact("expected", write.last_sequence),
            "no number passes here",
            "",
        ),
        Clash::RollupAfterWrite => (
            finding(
                format!("rolls up {subject}, which message {first} already wrote"),
                format!(
                    "leave out the earlier writes to {subject}, which the rollup would erase anyway"
                ),
            ),
            "a rollup must be its subject's first write",
            "writes the subject",
        ),
        Clash::RollupAllNotFirst => (
            finding(
                "rolls up the whole stream, which only message 1 may do".into(),
                "make the rollup message 1".into(),
            ),
            "a rollup of all must come first",
            "",
        ),
        Clash::InvalidRollup => (
            finding(
                format!(
                    "has the rollup value {:?}, which is neither sub nor all",
                    write.rollup.as_deref()?
                ),
                format!("set {} to sub or all", header::ROLLUP),
            )
            .fact("value", &write.rollup),
            "not a rollup value",
            "",
        ),
        Clash::DuplicateId => (
            finding(
                format!(
                    "has the same {} as message {first}: {}",
                    header::MSG_ID,
                    write.msg_id.as_ref()?
                ),
                "give each message its own id, or leave the repeat out".into(),
            )
            .fact("value", &write.msg_id),
            "repeats the id",
            "first has the id",
        ),
        Clash::UnsupportedHeader => (
            finding(
                format!(
                    "has {}, which atomic batches do not support",
                    header::EXPECTED_LAST_MSG_ID
                ),
                format!("drop that header and put {} on message 1", header::EXPECTED_LAST_SEQUENCE),
            )
            .fact("header", header::EXPECTED_LAST_MSG_ID),
            "has the unsupported header",
            "",
        ),
    };
    let parts: Vec<_> = conflict
        .earlier
        .map(|frame| (frame, earlier_part))
        .into_iter()
        .chain([(conflict.frame, part)])
        .collect();
    Some(
        finding
            .and(frame_facts(batch, conflict.frame))
            .fact("conflicting_batch_sequence", earlier)
            .and(batch_figure(batch, &parts)),
    )
}
