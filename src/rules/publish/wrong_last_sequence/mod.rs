mod cause;
mod checks;
mod in_flight;
mod stale;

use self::cause::Cause;
use self::checks::Checks;
use self::in_flight::WRITE_NOT_YET_STORED;
use super::batch_findings;
use super::batch_findings::frame_facts;
use super::refused::Refused;
use crate::catalog::code::WRONG_LAST_SEQUENCE;
use crate::rules::context::{Context, SETTLING};
use crate::rules::finding::{Finding, Severity};
use crate::rules::{Claim, Rule};
use crate::track::event::Event;
use crate::track::requests::activity::ApiChange;
use crate::track::writes::batch::Clash;
use crate::track::writes::event::KV_READ_PATIENCE;
use crate::wire::jetstream::header;

pub static RULE: Rule = Rule {
    id: "wrong-last-sequence",
    about: "A publish failed its expected-sequence check (10071, 10164, 10193)",
    page: "The error names neither the subject nor the header, and in an atomic batch it answers the commit, \
whichever message is at fault. 10071 gives the actual sequence. 10164 gives none: it means that the subject had a \
write which was not yet stored, in the same batch or still being replicated. Sequences belong to the stream, so take \
the next expected number from an ack or a read, never by adding one.\n\nA KV create on a deleted or purged key also \
gets 10071, after which the library retries by itself. That is not reported.",
    causes: Cause::DOCS,
    check,
};

const SUBJECT_WITHOUT_SEQUENCE: u32 = 10193;

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let is_mine = |code| {
        matches!(code, WRONG_LAST_SEQUENCE | WRITE_NOT_YET_STORED | SUBJECT_WITHOUT_SEQUENCE)
    };
    let Some(refused) = Refused::with_code(event, is_mine) else { return Claim::Pass };
    let at_once = match refused.refusal.error.err_code {
        SUBJECT_WITHOUT_SEQUENCE => Some(subject_without_sequence(&refused)),
        WRITE_NOT_YET_STORED => refused.publish.batch.as_ref().and_then(|batch| {
            let conflict = batch
                .first_conflict(&[Clash::SubjectWrittenEarlier, Clash::LastSequenceNotFirst])?;
            let cause = match conflict.kind {
                Clash::LastSequenceNotFirst => Cause::LastSequenceNotFirstInBatch,
                _ => Cause::SubjectWrittenEarlierInBatch,
            };
            batch_findings::clash(Severity::Error, cause, batch, conflict)
        }),
        _ => None,
    };
    match at_once {
        Some(finding) => cx.report(refused.complete(finding)),
        // Decide now, since deleting the stream during a wait would clear its history.
        None if is_blocking_entry_known(&refused, cx) => decide(cx, refused, false),
        // Who else wrote shows in acks on other connections.
        None => cx.after(SETTLING, move |cx| decide(cx, refused, true)),
    }
    Claim::Mine
}

fn decide(cx: &mut Context<'_>, refused: Refused, may_wait: bool) {
    let checks = Checks::new(&refused, cx.account);
    let finding = match actual_sequence(&refused) {
        None => in_flight::diagnose(&checks),
        Some(actual) => match checks.kv_create_met_a_marker(actual) {
            Some(Some(true)) => return,
            Some(None) if was_deleted_since(&refused, cx) => return,
            Some(None) if may_wait => {
                return cx.after(KV_READ_PATIENCE - SETTLING, move |cx| decide(cx, refused, false));
            }
            _ => stale::diagnose(&checks, actual),
        },
    };
    cx.report(refused.complete(finding));
}

fn actual_sequence(refused: &Refused) -> Option<u64> {
    let error = &refused.refusal.error;
    error.number().filter(|_| error.err_code == WRONG_LAST_SEQUENCE)
}

/// Whether the message that is in the check's way has been seen.
fn is_blocking_entry_known(refused: &Refused, cx: &Context<'_>) -> bool {
    let checks = Checks::new(refused, cx.account);
    actual_sequence(refused).is_some_and(|actual| {
        checks.stored_at(actual).is_some()
            || checks.kv_create_met_a_marker(actual).flatten().is_some()
    })
}

fn was_deleted_since(refused: &Refused, cx: &Context<'_>) -> bool {
    let stream = refused.refusal.stream.as_ref();
    stream.and_then(|stream| cx.account.activity.asked(stream, ApiChange::StreamDelete))
        >= Some(refused.refusal.at)
}

fn subject_without_sequence(refused: &Refused) -> Finding {
    let writes = checks::writes(refused);
    let found = writes
        .iter()
        .enumerate()
        .find(|(_, write)| write.checked_subject.is_some() && write.subject_sequence.is_none());
    let which = found.map_or("a message of the batch".into(), |(frame, write)| {
        checks::which(refused, frame, write)
    });
    Finding::error(
        Cause::CheckSubjectWithoutSequence,
        format!("{which} names a subject to check, but no sequence to expect"),
    )
    .with(found, |finding, (frame, write)| {
        finding
            .fact("subject", &write.subject)
            .fact("checked_subject", &write.checked_subject)
            .with(refused.publish.batch.as_ref(), |finding, batch| {
                finding.and(frame_facts(batch, frame))
            })
    })
    .fix(format!(
        "add {} beside {}, or drop the latter",
        header::EXPECTED_SUBJECT_SEQUENCE,
        header::CHECKED_SUBJECT
    ))
}
