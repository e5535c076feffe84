use serde_json::json;

use super::batch_conflict::{INVALID_ROLLUP, ROLLUP_AFTER_WRITE, ROLLUP_ALL_NOT_FIRST};
use super::batch_findings;
use super::batch_findings::{batch_figure, frame_facts};
use super::refused::Refused;
use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, Severity};
use crate::rules::in_force::{ConfigInForce, config_source_or_gap};
use crate::rules::{Claim, Rule, causes};
use crate::track::base::ids::{Realm, StreamId};
use crate::track::event::Event;
use crate::track::writes::batch::Clash;
use crate::track::writes::event::WriteEvent;
use crate::track::writes::write::Write;
use crate::wire::jetstream::info::StreamInfo;

pub static RULE: Rule = Rule {
    id: "rollup-rejected",
    about: "A publish with `Nats-Rollup` was refused (10111)",
    page: "A rollup erases the earlier messages of its subject (`sub`) or of the stream (`all`), so a stream must \
allow it with `allow_rollup_hdrs`, and cannot once `deny_purge` is set. A KV purge is a rollup too. Servers before \
2.11 drop a message with an invalid value and never reply, which the client sees as a timeout.",
    causes: Cause::DOCS,
    check,
};

causes![
    RollupsNotAllowed {
        id: "rollups-not-allowed",
        means: "The stream does not have `allow_rollup_hdrs`.",
        fix: "Update the stream with it.",
    },
    PurgeDenied {
        id: "purge-denied",
        means: "The stream has `deny_purge`, which excludes rollups and cannot be unset.",
        fix: "Drop the header, or use a new stream.",
    },
    ConfigUnseen {
        id: "config-unseen",
        means: "One of those two; the stream's configuration was not seen.",
        fix: "Read `deny_purge` in the stream's info, or use `--lookup`.",
    },
    RollupAfterWriteInBatch { ..ROLLUP_AFTER_WRITE },
    RollupAllNotFirstInBatch { ..ROLLUP_ALL_NOT_FIRST },
    InvalidValue { ..INVALID_ROLLUP },
];

const ROLLUP_FAILED: u32 = 10111;

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    if let Event::Write(WriteEvent::RollupDropped { client, write }) = event {
        let realm = Realm::OWN;
        let stream = cx.account.configs.stream_taking(&realm, write.subject.as_bytes());
        let finding = invalid_value(write)
            .client(client)
            .fact("stream", stream.map(|known| &known.info.config.name))
            .when(stream.is_none(), |finding| finding.at_most(Confidence::Likely))
            .note("no reply came: this version of the server drops such a message without one");
        cx.report(finding);
        return Claim::Mine;
    }
    let Some(refused) = Refused::with_code(event, |code| code == ROLLUP_FAILED) else {
        return Claim::Pass;
    };
    let description = &refused.refusal.error.description;
    if description.contains("not permitted") {
        let Some(stream) = refused.refusal.stream.clone() else { return Claim::Pass };
        cx.with_stream(&refused.refusal.client.clone(), stream.clone(), move |cx, stored| {
            cx.report(refused.complete(not_permitted(&refused, &stream, &stored)));
        });
        return Claim::Mine;
    }
    let (kind, cause) = match description {
        text if text.contains("rollup sub invalid") => {
            (Clash::RollupAfterWrite, Cause::RollupAfterWriteInBatch)
        }
        text if text.contains("rollup all invalid") => {
            (Clash::RollupAllNotFirst, Cause::RollupAllNotFirstInBatch)
        }
        text if text.contains("value invalid") => (Clash::InvalidRollup, Cause::InvalidValue),
        _ => return Claim::Pass,
    };
    let finding = match &refused.publish.batch {
        None if kind == Clash::InvalidRollup => Some(invalid_value(&refused.publish.write)),
        None => None,
        Some(batch) => batch
            .first_conflict(&[kind])
            .and_then(|conflict| batch_findings::clash(Severity::Error, cause, batch, conflict)),
    };
    cx.report(refused.complete(finding.unwrap_or_else(|| message_unseen(cause))));
    Claim::Mine
}

fn invalid_value(write: &Write) -> Finding {
    let value = write.rollup.as_deref().unwrap_or_default();
    Finding::error(Cause::InvalidValue, format!("a publish to {} has the rollup value {value:?}, which is neither sub nor all", write.subject))
        .fact("subject", &write.subject)
        .fact("value", &write.rollup)
        .fix(format!("set Nats-Rollup to sub, which erases the earlier messages on {}, or to all, which erases the stream's", write.subject))
}

/// The server's text settles the cause, but the messages that clash were not seen as such.
fn message_unseen(cause: Cause) -> Finding {
    let (summary, fix) = match cause {
        Cause::RollupAllNotFirstInBatch => {
            ("a later message of a batch rolls up the whole stream", "make the rollup message 1")
        }
        Cause::InvalidValue => (
            "a message of a batch has a rollup value that is neither sub nor all",
            "set Nats-Rollup to sub or all",
        ),
        _ => (
            "a message of a batch rolls up a subject that the batch already wrote",
            "make the rollup its subject's first write",
        ),
    };
    Finding::error(cause, summary)
        .note("which message is not known: part of the batch was not seen, or the stream transforms its subjects")
        .fix(format!("{fix}, then send the whole batch again"))
}

fn not_permitted(
    refused: &Refused,
    stream: &StreamId,
    stored: &ConfigInForce<StreamInfo>,
) -> Finding {
    let name = &stream.name;
    let batch = refused.publish.batch.as_ref();
    let frame = batch.and_then(|batch| {
        batch.frames.iter().position(|write| write.rollup.is_some() && !write.is_end_of_batch())
    });
    let write = batch.map_or(Some(&refused.publish.write), |batch| batch.frames.get(frame?));
    let rollup = write.map_or("a rollup".into(), |write| format!("a rollup of {}", write.subject));
    let edit = Change::update_stream(stream, None, json!({"allow_rollup_hdrs": true}));
    let allow = format!(
        "{edit} (allow_rollup_hdrs: true); anyone who can publish to the stream can then erase its messages"
    );
    let replace = "publish without Nats-Rollup, or use a new stream without deny_purge; no update can unset deny_purge or allow rollups beside it";
    let finding = match stored.as_ref().map(|known| known.info.config.deny_purge) {
        Ok(true) => Finding::error(
            Cause::PurgeDenied,
            format!("stream {name} refused {rollup}, because it has deny_purge"),
        )
        .fix(replace),
        Ok(false) => Finding::error(
            Cause::RollupsNotAllowed,
            format!("stream {name} refused {rollup}, because it does not allow rollups"),
        )
        .fix_by(format!("allow them with {allow}"), edit),
        Err(_) => Finding::error(
            Cause::ConfigUnseen,
            format!("stream {name} refused {rollup}: allow_rollup_hdrs is off"),
        )
        .fix(format!(
            "read deny_purge with {}",
            Command::on_stream("stream info", stream).flag("--json")
        ))
        .fix_by(format!("if it is false, allow rollups with {allow}"), edit)
        .fix(format!("if it is true, {replace}")),
    };
    finding
        .fact("subject", write.map(|write| &write.subject))
        .with(batch.zip(frame), |finding, (batch, frame)| {
            finding
                .and(frame_facts(batch, frame))
                .and(batch_figure(batch, &[(frame, "is a rollup")]))
        })
        .and(config_source_or_gap(&format!("the configuration of {name}"), stored))
}
