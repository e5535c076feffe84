//! "Atomic publish batch is incomplete" says only that the stream does not hold the
//! frame's predecessors. The frames show why.

use std::time::Duration;

use super::cause::Cause;
use crate::rules::Claim;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::in_force::{ConfigInForce, config_source_or_gap};
use crate::rules::publish::batch_findings;
use crate::rules::publish::batch_findings::{batch_figure, frame_facts};
use crate::rules::publish::refused::Refused;
use crate::time::{millis, spoken};
use crate::track::base::ids::StreamId;
use crate::track::configs::Configs;
use crate::track::writes::batch::Batch;
use crate::wire::jetstream::header::BATCH_SEQUENCE;
use crate::wire::jetstream::info::StreamInfo;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout can be configured, but hardly below this.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(250);

pub fn diagnose(cx: &mut Context<'_>, refused: Refused) -> Claim {
    let Some(stream) = refused.refusal.stream.clone() else { return Claim::Pass };
    cx.with_stream(&refused.refusal.client.clone(), stream.clone(), move |cx, stored| {
        let Some(batch) = &refused.publish.batch else { return };
        let explained = || {
            unnumbered(batch)
                .or_else(|| misnumbered(batch))
                .or_else(|| empty(batch))
                .or_else(|| spans_streams(batch, &stream, &stored, &cx.account.configs))
                .or_else(|| expired(batch, &stored))
                .or_else(|| reuses_id(batch))
        };
        let finding = batch
            .is_whole
            .then(explained)
            .flatten()
            .unwrap_or_else(|| undecided(batch, &stream, &stored));
        cx.report(refused.complete(finding));
    });
    Claim::Mine
}

/// The server refused such a frame, but could not say so without a reply subject.
fn unnumbered(batch: &Batch) -> Option<Finding> {
    let (gap, _) = batch.misnumbered()?;
    let frame = batch.frames.iter().take(gap).position(|write| write.batch_sequence.is_none())?;
    let which = batch_findings::message(batch, frame);
    let finding = Finding::error(
        Cause::SequenceMissing,
        format!("{which} has no number in {BATCH_SEQUENCE}"),
    )
    .and(frame_facts(batch, frame))
    .fact("header", BATCH_SEQUENCE)
    .and(batch_figure(batch, &[(frame, "has no number")]))
    .fix(format!("put {BATCH_SEQUENCE} on every message, counting from 1"));
    Some(finding)
}

fn misnumbered(batch: &Batch) -> Option<Finding> {
    let (frame, due) = batch.misnumbered()?;
    let (id, number) = (&batch.id, batch.number(frame));
    let summary = match due {
        1 => format!("batch {id} starts at message {number}, not at 1"),
        _ if number > due => {
            format!("batch {id} goes from message {} to {number}, skipping {due}", due - 1)
        }
        _ => format!("batch {id} goes from message {} back to {number}", due - 1),
    };
    let finding = Finding::error(Cause::SequenceGap, summary)
        .and(frame_facts(batch, frame))
        .fact("missing_batch_sequence", (number > due).then_some(due))
        .and(batch_figure(batch, &[(frame, &format!("should be number {due}"))]))
        .fix("send the whole batch again, with Nats-Batch-Sequence counting 1, 2, 3…");
    Some(finding)
}

fn empty(batch: &Batch) -> Option<Finding> {
    (batch.messages() == 0).then(|| {
        Finding::error(Cause::Empty, format!("batch {} ends with eob before it has any message", batch.id))
            .and(frame_facts(batch, 0))
            .fix("send no batch when there is nothing to store, or commit a single message with Nats-Batch-Commit: 1")
    })
}

fn spans_streams(
    batch: &Batch,
    refusing: &StreamId,
    stored: &ConfigInForce<StreamInfo>,
    configs: &Configs,
) -> Option<Finding> {
    let last = batch.frames.len().checked_sub(1)?;
    let subject = |frame: usize| {
        batch.frames.get(frame).map(|write| write.subject.as_str()).unwrap_or_default()
    };
    let other_stream = |frame| {
        configs
            .stream_taking(&refusing.realm, subject(frame).as_bytes())
            .map(|known| &known.info.config.name)
    };
    let goes_elsewhere = |frame: usize| {
        // The stream that answered took the last frame, whatever was known of its subjects.
        subject(frame) != subject(last)
            && match stored {
                Ok(known) if known.info.config.takes(subject(last).as_bytes()) => {
                    !known.info.config.takes(subject(frame).as_bytes())
                }
                _ => other_stream(frame).is_some_and(|name| *name != refusing.name),
            }
    };
    let first_goes_elsewhere = goes_elsewhere(0);
    let frame = (1..=last).find(|frame| goes_elsewhere(*frame) != first_goes_elsewhere)?;
    let destination = |frame| match other_stream(frame) {
        _ if !goes_elsewhere(frame) => format!("stream {}", refusing.name),
        Some(name) => format!("stream {name}"),
        None => format!("a subject outside {}", refusing.name),
    };
    let summary = format!(
        "{} goes to {}, but message 1 went to {}",
        batch_findings::message(batch, frame),
        destination(frame),
        destination(0)
    );
    let finding = Finding::error(Cause::SpansStreams, summary)
        .and(frame_facts(batch, frame))
        .fact("conflicting_stream", other_stream(if first_goes_elsewhere { 0 } else { frame }))
        .and(batch_figure(batch, &[(0, &format!("goes to {}", destination(0))), (frame, &format!("goes to {}", destination(frame)))]))
        .fix("use one batch for each stream; to store the messages atomically together, one stream must take all their subjects");
    Some(finding)
}

fn expired(batch: &Batch, stored: &ConfigInForce<StreamInfo>) -> Option<Finding> {
    let pauses = batch
        .frames
        .iter()
        .zip(batch.frames.iter().skip(1))
        .map(|(before, after)| after.sent - before.sent);
    let (pause, frame) = pauses.zip(1..).max().filter(|(pause, _)| *pause >= SHORTEST_TIMEOUT)?;
    let is_one_stream = stored.is_ok()
        || batch
            .frames
            .iter()
            .all(|write| Some(&write.subject) == batch.frames.first().map(|first| &first.subject));
    let summary = format!(
        "batch {} timed out during a pause of {} before message {}",
        batch.id,
        spoken(pause),
        batch.number(frame)
    );
    let finding = Finding::error(Cause::Expired, summary)
        .at_most(if is_one_stream || pause >= DEFAULT_TIMEOUT { Confidence::Likely } else { Confidence::Possible })
        .and(frame_facts(batch, frame))
        .fact("pause_ms", millis(pause))
        .and(batch_figure(batch, &[(frame, &format!("sent {} after the one before", spoken(pause)))]))
        .note("the numbers are in order; the server's timeout (10 s by default) is not on the wire, and a leader change looks the same")
        .when(!is_one_stream, |finding| finding.note("the stream's subjects were not seen, so the batch could also span two streams"))
        .fix("prepare all the messages first, then send the whole batch again without a pause")
        .fix("or raise `jetstream { limits { batch { timeout } } }` in the server's configuration");
    Some(finding)
}

fn reuses_id(batch: &Batch) -> Option<Finding> {
    batch.reuses_id.then(|| {
        Finding::error(Cause::SequenceGap, format!("batch {} began again at message 1 while a batch with that id was still open", batch.id))
            .at_most(Confidence::Likely)
            .and(frame_facts(batch, 0))
            .note("the server takes the second message 1 for a wrong number in the open batch, and drops both")
            .fix("give every batch, and every retry of one, a new Nats-Batch-Id")
    })
}

fn undecided(batch: &Batch, stream: &StreamId, stored: &ConfigInForce<StreamInfo>) -> Finding {
    let advisory = format!("$JS.EVENT.ADVISORY.STREAM.BATCH_ABANDONED.{}", stream.name);
    let number = batch.number(batch.frames.len().saturating_sub(1));
    Finding::error(Cause::Undecided, format!("stream {} does not hold the messages of batch {} before number {number}", stream.name, batch.id))
        .at_most(Confidence::Possible)
        .note(if batch.is_whole {
            "the numbers are in order and there was no pause: a message without a reply subject may have been refused or have gone to another stream, or the stream's leader changed"
        } else {
            "part of the batch was not seen"
        })
        .when(stored.is_err(), |finding| finding.and(config_source_or_gap(&format!("the configuration of {}", stream.name), stored)))
        .fix("send the whole batch again with a reply subject on every message, so that the first error is not lost")
        .fix(format!("the server gives its reason in an advisory: {}", Command::nats(&Default::default(), "subscribe").operand(advisory)))
}
