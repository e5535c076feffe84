mod cause;
mod incomplete;

use self::cause::Cause;
use crate::catalog::code::BATCH_INCOMPLETE;
use std::collections::HashMap;

use ahash::AHashSet;
use serde_json::json;

use super::batch_findings;
use super::batch_findings::{batch_figure, frame_facts};
use super::refused::Refused;
use crate::rules::change::Change;
use crate::rules::context::{Context, SETTLING};
use crate::rules::finding::{Confidence, Finding, Severity};
use crate::rules::{Claim, Rule};
use crate::track::event::Event;
use crate::track::writes::batch::{Batch, Clash};
use crate::track::writes::event::WriteEvent;
use crate::track::writes::history::StreamHistory;
use crate::track::writes::write::hash_id;
use crate::wire::jetstream::header;

pub static RULE: Rule = Rule {
    id: "batch-rejected",
    about: "An atomic or fast-ingest batch was refused",
    page: "Messages of a batch that have no reply subject get no answer, even on an error, so the error often \
answers a later message than the one at fault. The server then refuses every further message of the batch; the rule \
reports it once. Failed sequence checks are `wrong-last-sequence`, and rollups are `rollup-rejected`.",
    causes: Cause::DOCS,
    check,
};

const UNSUPPORTED: u32 = 10177;
const DUPLICATE: u32 = 10201;

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    if let Event::Write(WriteEvent::FastGap { client, place }) = event {
        let summary = format!(
            "fast-ingest batch {} ended at a gap before message {}",
            place.id, place.sequence
        );
        let finding = Finding::error(Cause::SequenceGap, summary)
            .client(client)
            .fact("batch_id", &place.id)
            .fact("batch_sequence", place.sequence)
            .note("a fast-ingest batch is not atomic: the messages before the gap are stored")
            .fix("send the rest in a new batch, from the message after the count in the final ack, numbered 1, 2, 3…");
        cx.report(finding);
        return Claim::Mine;
    }
    let Some(refused) = Refused::with_code(event, |_| true) else { return Claim::Pass };
    let batch = refused.publish.batch.as_ref();
    let finding = match refused.refusal.error.err_code {
        BATCH_INCOMPLETE if batch.is_some() => return incomplete::diagnose(cx, refused),
        UNSUPPORTED => batch.and_then(|batch| {
            let conflict = batch.first_conflict(&[Clash::UnsupportedHeader])?;
            batch_findings::clash(Severity::Error, Cause::UnsupportedHeader, batch, conflict)
        }),
        DUPLICATE if batch.is_some() => {
            cx.after(SETTLING, move |cx| {
                let history = refused
                    .refusal
                    .stream
                    .as_ref()
                    .and_then(|stream| cx.account.streams.history(stream));
                if let Some(finding) =
                    refused.publish.batch.as_ref().and_then(|batch| duplicate(batch, history))
                {
                    cx.report(refused.complete(finding));
                }
            });
            return Claim::Mine;
        }
        _ => framing(&refused, cx),
    };
    let Some(finding) = finding else { return Claim::Pass };
    cx.report(refused.complete(finding));
    Claim::Mine
}

/// Faults that the error's code settles.
fn framing(refused: &Refused, cx: &Context<'_>) -> Option<Finding> {
    let publish = &refused.publish;
    let write = &publish.write;
    let id = publish
        .batch
        .as_ref()
        .map(|batch| &batch.id)
        .or(publish.fast.as_ref().map(|fast| &fast.id))?;
    let stream = refused.refusal.stream.as_ref()?;
    let name = &stream.name;
    let stored = cx.account.configs.stream(stream).map(|known| &*known.info);
    let allow = |field: &str| Change::update_stream(stream, stored, json!({field: true}));
    let finding = match refused.refusal.error.err_code {
        10174 => {
            let edit = allow("allow_atomic");
            let unless = if stored.is_none() { "; a stream with persist_mode async cannot have them" } else { "" };
            Finding::error(Cause::AtomicDisabled, format!("stream {name} does not allow atomic batches, and refused batch {id}"))
                .fix_by(format!("set allow_atomic: {edit}{unless}"), edit)
        }
        10205 => {
            let edit = allow("allow_batched");
            Finding::error(Cause::FastIngestDisabled, format!("stream {name} does not allow fast ingest, and refused batch {id}"))
                .fix_by(format!("set allow_batched: {edit}"), edit)
        }
        10199 => {
            let limit = refused.refusal.error.number()?;
            let messages = publish.batch.as_ref()?.messages();
            Finding::error(Cause::TooLarge, format!("batch {id} reached {messages} messages, and the server allows {limit}"))
                .fact("limit", limit)
                .fact("messages", messages)
                .fix(format!("split it into batches of at most {limit} messages; each is then atomic only on its own"))
                .fix("or raise `jetstream { limits { batch { max_msgs } } }` in the server's configuration")
        }
        10210 | 10211 => Finding::error(Cause::TooManyOpen, format!("batch {id} could not begin: too many batches are open on stream {name} or on its server"))
            .note("a batch that is never committed keeps its place until it times out")
            .fix("commit the open batches before beginning another, then send this one again")
            .when(publish.batch.is_some(), |finding| {
                finding.fix("or raise `jetstream { limits { batch { max_inflight_per_stream, max_inflight_total } } }`; the defaults are 50 and 1000")
            }),
        10179 | 10207 => Finding::error(Cause::IdTooLong, format!("a batch id has {} bytes, and the server allows 64", id.len()))
            .fact("limit", 64)
            .fix("use an id of at most 64 bytes, such as a UUID or a hash of this one"),
        10175 => Finding::error(Cause::SequenceMissing, format!("a message of batch {id} has no number in {}", header::BATCH_SEQUENCE))
            .fact("header", header::BATCH_SEQUENCE)
            .fact("value", refused.refusal.request.headers().get(header::BATCH_SEQUENCE).map(String::from_utf8_lossy))
            .fix(format!("put {} on every message, counting from 1", header::BATCH_SEQUENCE)),
        10200 => {
            let value = write.commit.as_deref()?;
            Finding::error(Cause::InvalidCommit, format!("batch {id} is committed with the value {value:?}, which is neither 1 nor eob"))
                .fact("header", header::BATCH_COMMIT)
                .fact("value", value)
                .fix(format!("set {} to 1 to store the last message too, or to eob to end the batch without it; then send the whole batch again", header::BATCH_COMMIT))
        }
        _ => return None,
    };
    Some(finding.fact("subject", &write.subject).fact("batch_sequence", write.batch_sequence))
}

/// The server stops at the first id that the stream already has or that the batch repeats.
fn duplicate(batch: &Batch, history: Option<&StreamHistory>) -> Option<Finding> {
    let committed = batch.frames.last()?.sent;
    let repeat = batch.first_conflict(&[Clash::DuplicateId]);
    let ids: AHashSet<_> = batch.frames.iter().filter_map(|write| write.hashes().msg_id).collect();
    let stored: HashMap<u64, _> = history
        .into_iter()
        .flat_map(StreamHistory::newest_first)
        .filter(|write| write.sent <= committed)
        .filter_map(|write| Some((write.msg_id.filter(|id| ids.contains(id))?, write)))
        .collect();
    let with_ids: Vec<_> = (batch.frames.iter().enumerate())
        .filter(|(_, write)| !write.is_end_of_batch())
        .filter_map(|(frame, write)| Some((frame, write.msg_id.as_ref()?)))
        .collect();
    let seen_stored = (with_ids.iter())
        .take_while(|(frame, _)| repeat.is_none_or(|repeat| *frame < repeat.frame))
        .find_map(|&(frame, id)| Some((frame, id, stored.get(&hash_id(id))?)));
    let already_stored = |frame, id| {
        Finding::error(
            Cause::IdAlreadyStored,
            format!(
                "{} has the id {id}, which is already stored",
                batch_findings::message(batch, frame)
            ),
        )
        .and(frame_facts(batch, frame))
        .fact("value", id)
        .and(batch_figure(batch, &[(frame, "the stream already has this id")]))
    };
    let finding = match (seen_stored, repeat, with_ids.as_slice()) {
        (Some((frame, id, first)), ..) => already_stored(frame, id)
            .involving(&first.writer)
            .seen(first.acked, format!("{} stored that id as sequence {}", first.writer, first.sequence)),
        (None, Some(repeat), _) => return batch_findings::clash(Severity::Error, Cause::DuplicateIdInBatch, batch, repeat),
        (None, None, &[(frame, id)]) if batch.is_whole => already_stored(frame, id),
        (None, None, _) if batch.is_whole => Finding::error(Cause::IdAlreadyStored, format!("an id in batch {} is already stored", batch.id))
            .note("no id repeats within the batch; the earlier publish was not seen, so which id is not known"),
        (None, None, _) => Finding::error(Cause::Undecided, format!("an id in batch {} repeats within it, or is already stored", batch.id))
            .at_most(Confidence::Possible)
            .note("part of the batch was not seen"),
    };
    Some(finding.fix("leave out the messages that are already stored, and send the rest as a new batch; if this is a retry of a whole batch, the first try succeeded"))
}
