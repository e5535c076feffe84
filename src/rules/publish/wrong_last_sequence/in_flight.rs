//! A replicated stream refuses to check a subject while a write to it is still being replicated.

use std::time::Duration;

use super::cause::Cause;
use super::checks::{Check, Checks};
use crate::rules::finding::{Confidence, Finding};
use crate::time::Time;
use crate::track::base::coverage::Direction;
use crate::track::writes::history::StoredMessage;

pub const WRITE_NOT_YET_STORED: u32 = 10164;

/// Ample for a write to reach a majority of replicas.
const REPLICATION: Duration = Duration::from_secs(1);

/// Explains a 10164 that no clash within a batch accounts for.
pub fn diagnose(checks: &Checks<'_>) -> Finding {
    let tested: Vec<_> = checks.reached().filter(|check| check.subject.is_some()).collect();
    let seen = tested.iter().find_map(|check| {
        overtaken(checks, check)
            .or_else(|| overlapping(checks, check, racing_write(checks, check)?))
    });
    if let Some(finding) = seen {
        return finding;
    }
    let client = &checks.refused.refusal.client;
    let could_be_replicated = match checks.config {
        Some(config) => config.num_replicas > 1,
        None => client.server.may_have_peers(),
    };
    let is_batch = checks.refused.publish.batch.is_some();
    let may_be_transformed = checks.config.is_none_or(|config| config.subject_transform.is_some());
    match tested.as_slice() {
        _ if !checks.is_whole() => undecided(checks, "part of the batch was not seen"),
        _ if is_batch && !could_be_replicated && may_be_transformed => {
            Finding::error(Cause::SubjectWrittenEarlierInBatch, "a message of the batch checks a subject that an earlier one wrote, once the stream has transformed them")
                .at_most(Confidence::Likely)
                .note("no two subjects are the same as sent, but the server compares them after a subject_transform or a mapping")
                .fix("check only on the first write to each stored subject, then send the whole batch again")
        }
        [check] if !client.coverage.covers(Direction::FromClient, check.write.sent - REPLICATION..check.write.sent) => {
 undecided(checks, "what the client sent just before was not seen, so the open write may be its own")
}
[check] => {
            let finding = others_write(checks, check).at_most(Confidence::Likely);
            finding.note("that write was not seen: it did not pass this proxy, or asked for no ack")
        }
        _ => undecided(checks, "no open write to any of the checked subjects was seen"),
    }
}

/// The error overtook the ack of the client's own earlier write.
pub fn overtaken<'a>(checks: &Checks<'a>, check: &Check<'a>) -> Option<Finding> {
    let (_, sent) = checks
        .refused
        .publish
        .unacknowledged
        .iter()
        .rfind(|(subject, _)| Some(subject.as_str()) == check.subject)?;
    Some(own_write(checks, check, *sent))
}

/// A write to the checked subject that was sent before the check was refused, and acknowledged after it was sent.
fn racing_write<'a>(checks: &Checks<'a>, check: &Check<'a>) -> Option<&'a StoredMessage> {
    let sent = checks.refused.publish.write.sent;
    checks
        .met_by(check)
        .take_while(|write| write.acked >= sent)
        .filter(|write| write.sent <= checks.refused.refusal.at)
        .last()
}

fn overlapping<'a>(
    checks: &Checks<'a>,
    check: &Check<'a>,
    write: &StoredMessage,
) -> Option<Finding> {
    if write.writer.connection != checks.refused.refusal.client.connection {
        Some(checks.with_writer(others_write(checks, check), write))
    } else {
        (write.sent <= check.write.sent).then(|| own_write(checks, check, write.sent))
    }
}

fn own_write<'a>(checks: &Checks<'a>, check: &Check<'a>, sent: Time) -> Finding {
    let subject = check.subject.unwrap_or_default();
    let summary = format!(
        "{} checks {subject} while this client's previous write to it is still being replicated",
        checks.which(check)
    );
    checks
        .with_failed_check(
            Finding::error(Cause::OwnWriteInFlight, summary),
            check,
            "checked too early",
        )
        .seen(sent, format!("this client wrote {subject}"))
        .seen(check.write.sent, "it sent the check without waiting for that ack")
        .fix(format!(
            "wait for the ack of each write to {subject}, and expect the sequence in that ack"
        ))
}

pub fn others_write<'a>(checks: &Checks<'a>, check: &Check<'a>) -> Finding {
    let subject = check.subject.unwrap_or_default();
    let summary = format!(
        "{} lost a race: another write to {subject} was still being replicated",
        checks.which(check)
    );
    let retry = match checks.kv_key(check) {
        Some((_, key)) => format!(
            "get key {key} again, and update it at that revision if the change still applies"
        ),
        None => format!(
            "read the last message on {subject} again, decide again, and {}",
            checks.resend()
        ),
    };
    let lead = match checks.refused.refusal.error.err_code {
        WRITE_NOT_YET_STORED => "treat 10164 like 10071: ",
        _ => "",
    };
    checks
        .with_failed_check(
            Finding::error(Cause::OtherWriteInFlight, summary),
            check,
            "lost the race",
        )
        .fix(format!("{lead}{retry}"))
}

fn undecided(checks: &Checks<'_>, why: &str) -> Finding {
    Finding::error(Cause::Undecided, format!("{} refused a sequence check because of a write that was not yet stored", checks.refused.stream_phrase()))
        .at_most(Confidence::Possible)
        .note(why)
        .note("either an earlier message of the batch wrote the checked subject, or another write to it was being replicated")
        .fix(format!("check each subject only on its first write in a batch; read the subjects again, and {}", checks.resend()))
}
