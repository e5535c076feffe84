//! The server compared the expected sequence with the actual one, and they differ.

use super::cause::Cause;
use super::checks::{Check, Checks, writes};
use super::in_flight;
use crate::prose::listed;
use crate::rules::command::Command;
use crate::rules::finding::{Confidence, Finding, Severity};
use crate::rules::publish::batch_findings;
use crate::rules::publish::batch_findings::{batch_figure, frame_facts};
use crate::track::writes::batch::Clash;
use crate::wire::jetstream::header;
use crate::wire::subject::{has_wildcard, matches};

pub fn diagnose(checks: &Checks<'_>, actual: u64) -> Finding {
    let suspects = checks.suspects(actual);
    let only_one_fitted = checks.fitting(actual).count() == 1;
    // Whatever else is wrong, this check can never pass.
    let misplaced = checks.refused.publish.batch.as_ref().and_then(|batch| {
        let conflict = batch.first_conflict(&[Clash::LastSequenceNotFirst])?;
        suspects.iter().find(|check| check.frame == conflict.frame && check.subject.is_none())?;
        batch_findings::clash(Severity::Error, Cause::LastSequenceNotFirstInBatch, batch, conflict)
    });
    let finding = match (misplaced, suspects.as_slice()) {
        (Some(finding), _) => finding,
        (None, [check]) if checks.is_whole() => explain(checks, check, actual)
            .when(!only_one_fitted, |finding| finding.at_most(Confidence::Likely)),
        (None, _) => several(checks, &suspects, actual),
    };
    finding.fact("actual", actual).with(next_fault(checks), Finding::note)
}

/// A clash that the server did not reach, and that a resend with fresh numbers would meet.
fn next_fault(checks: &Checks<'_>) -> Option<String> {
    let batch = checks.refused.publish.batch.as_ref()?;
    let conflict = batch.first_conflict(&[Clash::SubjectWrittenEarlier])?;
    let clash = batch_findings::clash(
        Severity::Error,
        Cause::SubjectWrittenEarlierInBatch,
        batch,
        conflict,
    )?;
    Some(format!("fresh numbers will not be enough: {}", clash.summary))
}

fn explain<'a>(checks: &Checks<'a>, check: &Check<'a>, actual: u64) -> Finding {
    let Some(expected) = check.expected else { return not_a_number(checks, check) };
    let Some(subject) = check.subject else {
        return stream_moved_on(checks, check, expected, actual);
    };
    // Servers before 2.10 answer a check behind the client's own open write with the old sequence.
    if let Some(finding) = in_flight::overtaken(checks, check).filter(|_| expected > actual) {
        return finding;
    }
    if let Some(finding) = counts_own_batch(checks, check, expected, actual) {
        return finding;
    }
    let latest = checks.stored_at(actual);
    let is_replicated = checks.config.is_some_and(|config| config.num_replicas > 1);
    let was_racing = latest.is_some_and(|write| {
        write.acked >= check.write.sent
            && write.writer.connection != checks.refused.refusal.client.connection
    });
    let finding = match checks.kv_key(check) {
        Some((bucket, key)) => checks.with_failed_check(
            kv(checks, bucket, key, expected, actual),
            check,
            &format!("the key is at {actual}"),
        ),
        None if is_replicated && was_racing => in_flight::others_write(checks, check),
        None if actual == 0 => checks.with_failed_check(
            no_messages(checks, check, subject, expected),
            check,
            "the subject is empty",
        ),
        None => checks.with_failed_check(
            subject_moved_on(checks, check, subject, expected, actual),
            check,
            &format!("the subject is at {actual}"),
        ),
    };
    finding.with(latest, |finding, write| checks.with_writer(finding, write))
}

fn not_a_number<'a>(checks: &Checks<'a>, check: &Check<'a>) -> Finding {
    let name = if check.subject.is_some() {
        header::EXPECTED_SUBJECT_SEQUENCE
    } else {
        header::EXPECTED_LAST_SEQUENCE
    };
    let finding = Finding::error(
        Cause::CheckNotANumber,
        format!("{} has a {name} that is not a whole number", checks.which(check)),
    )
    .fact("header", name)
    .fix("send the sequence as decimal digits, with no sign, point or space");
    checks.with_failed_check(finding, check, "not a number")
}

fn stream_moved_on<'a>(
    checks: &Checks<'a>,
    check: &Check<'a>,
    expected: u64,
    actual: u64,
) -> Finding {
    let summary = format!(
        "{} expects {} at sequence {expected}, but it is at {actual}",
        checks.which(check),
        checks.refused.stream_phrase()
    );
    let finding = Finding::error(Cause::StreamMovedOn, summary)
        .with(checks.stored_at(actual), |finding, write| checks.with_writer(finding, write))
        .when(expected > actual, |finding| {
            finding.note("the expected number is the higher: it is a guess, or counts a write that was refused; the header takes the sequence before this message")
        })
        .fix(format!(
            "if only {} matters, use {} instead: a write to any subject moves the stream's sequence",
            check.write.subject,
            header::EXPECTED_SUBJECT_SEQUENCE
        ))
        .fix(format!("otherwise read the stream's last sequence again, decide again, and {}", checks.resend()));
    checks.with_failed_check(finding, check, &format!("the stream is at {actual}"))
}

fn counts_own_batch<'a>(
    checks: &Checks<'a>,
    check: &Check<'a>,
    expected: u64,
    actual: u64,
) -> Option<Finding> {
    let batch = checks.refused.publish.batch.as_ref()?;
    let wildcard =
        check.subject.filter(|subject| has_wildcard(subject.as_bytes()) && expected > actual)?;
    let earlier = writes(checks.refused)
        .get(..check.frame)?
        .iter()
        .rposition(|write| matches(wildcard.as_bytes(), write.subject.as_bytes()))?;
    let summary = format!(
        "{} expects {wildcard} at {expected}, counting the batch's own writes, but it is checked as it was before the batch: {actual}",
        checks.which(check)
    );
    let finding = Finding::error(Cause::WildcardCheckCountsBatchWrites, summary)
        .fact("subject", &check.write.subject)
        .fact("checked_subject", wildcard)
        .fact("expected", expected)
        .fact("conflicting_batch_sequence", batch.number(earlier))
        .and(frame_facts(batch, check.frame))
        .and(batch_figure(batch, &[(earlier, "matches the wildcard, but does not count"), (check.frame, &format!("should expect {actual}"))]))
        .fix(format!("expect {actual}, the value from before the batch, in every check of {wildcard}; then send the whole batch again"));
    Some(finding)
}

fn kv(checks: &Checks<'_>, bucket: &str, key: &str, expected: u64, actual: u64) -> Finding {
    if expected == 0 {
        let is_unverified = checks.kv_create_met_a_marker(actual) == Some(None);
        return Finding::error(Cause::KvKeyExists, format!("key {key} cannot be created in bucket {bucket}: it exists, at revision {actual}"))
            .when(is_unverified, |finding| {
                finding.at_most(Confidence::Likely).note("neither that revision nor a read of it was seen, so it could be a delete marker")
            })
            .fix(format!("get the key and update it at its revision, now {actual}; or use put if any value may be overwritten"));
    }
    if actual == 0 {
        return Finding::error(Cause::KvStaleRevision, format!("an update of key {key} in bucket {bucket} expects revision {expected}, but the key has no entry"))
            .fix("use create: the key has expired, has been removed, or never existed");
    }
    Finding::error(Cause::KvStaleRevision, format!("an update of key {key} in bucket {bucket} expects revision {expected}, but it is at {actual}"))
        .when(checks.stored_at(expected).is_some_and(|write| write.is_marker), |finding| {
            finding.note(format!("revision {expected} is a delete marker, so this may be a create that another write got ahead of"))
        })
        .fix("get the key again, apply the change to that value, and update with its revision")
}

fn no_messages<'a>(
    checks: &Checks<'a>,
    check: &Check<'a>,
    subject: &str,
    expected: u64,
) -> Finding {
    Finding::error(Cause::SubjectHasNoMessages, format!("{} expects {subject} at sequence {expected}, but the stream has no message on it", checks.which(check)))
        .fix(format!("expect 0 for a subject that is new, or whose messages have expired or been removed; the header tests {subject} alone, not the stream"))
}

fn subject_moved_on<'a>(
    checks: &Checks<'a>,
    check: &Check<'a>,
    subject: &str,
    expected: u64,
    actual: u64,
) -> Finding {
    let read = checks.refused.refusal.stream.as_ref().map(|stream| {
        format!(" ({})", Command::on_stream("stream get", stream).option("--last-for", subject))
    });
    let is_transformed = checks.config.is_some_and(|config| config.subject_transform.is_some());
    let elsewhere = checks
        .stored_at(expected)
        .filter(|write| !is_transformed && !matches(subject.as_bytes(), write.subject.as_bytes()));
    Finding::error(Cause::SubjectMovedOn, format!("{} expects {subject} at sequence {expected}, but it is at {actual}", checks.which(check)))
        .when(is_transformed, |finding| {
            finding.note("the stream has a subject_transform, so the subject to read is the one that it stores")
        })
        .with(elsewhere, |finding, write| {
            finding.note(format!("sequence {expected} was published to {}: sequences count the whole stream, not each subject", write.subject))
        })
        .when(expected > actual && elsewhere.is_none(), |finding| {
            finding.note("the expected number is the higher: it is another subject's or a guess, or that message has been deleted")
        })
        .fix(format!("read the last message on {subject} again{}, decide again, and {} expecting its sequence", read.unwrap_or_default(), checks.resend()))
}

/// The error does not say which check failed, and the acks that were seen do not settle it.
fn several(checks: &Checks<'_>, suspects: &[Check<'_>], actual: u64) -> Finding {
    const MOST_LISTED: usize = 8;
    let is_plain = |check: &Check<'_>| {
        check.subject.is_some_and(|subject| !has_wildcard(subject.as_bytes()))
            && check.expected.is_some()
    };
    let cause = match actual {
        _ if !checks.is_whole() || suspects.is_empty() || !suspects.iter().all(is_plain) => {
            Cause::Undecided
        }
        0 => Cause::SubjectHasNoMessages,
        _ => Cause::SubjectMovedOn,
    };
    let candidates = suspects.iter().take(MOST_LISTED).map(|check| {
        format!(
            "{} (expected at {})",
            check.subject.unwrap_or("the whole stream"),
            batch_findings::expected(check.expected)
        )
    });
    let more = if suspects.len() > MOST_LISTED {
        format!(", and {} more", suspects.len() - MOST_LISTED)
    } else {
        String::new()
    };
    Finding::error(
        cause,
        format!(
            "{} refused a sequence check: what it tests is at {actual}",
            checks.refused.stream_phrase()
        ),
    )
    .at_most(if cause == Cause::Undecided { Confidence::Possible } else { Confidence::Likely })
    .when(!suspects.is_empty(), |finding| {
        finding.note(format!(
            "the server does not say which check failed; the candidates are {}{more}",
            listed(candidates)
        ))
    })
    .when(!checks.is_whole(), |finding| finding.note("part of the batch was not seen"))
    .with(checks.refused.refusal.stream.as_ref().filter(|_| actual > 0), |finding, stream| {
        finding.fix(format!(
            "{} shows which subject has moved",
            Command::on_stream("stream get", stream).operand(actual)
        ))
    })
    .fix(format!("read the checked subjects again, decide again, and {}", checks.resend()))
}
