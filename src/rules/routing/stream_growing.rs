use std::time::Duration;

use serde_json::json;

use super::facts::{about_consumer, messages, report, update_stream};
use crate::rules::action::Safety;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::time::nanos;
use crate::track::event::Event;
use crate::track::routing::event::ConsumerFinding;

pub static RULE: Rule = Rule {
    id: "stream-growing",
    about: "A stream keeps messages that have been acked, and has no limit",
    page: "With `limits` retention, which is the default, an ack moves a consumer on and removes nothing. This notice is \
given when a client reads the state of such a stream after a consumer has acked its last message. For what holds \
messages in an interest stream or a work queue, see `messages-waiting` and `max-deliver-exhausted`.",
    causes: Cause::DOCS,
    check,
};

causes![AcksRemoveNothing {
    id: "acks-remove-nothing",
    means: "The stream has `limits` retention and no limit.",
    fix: "Set `max_age` or `max_bytes`, or use a stream with work-queue or interest retention.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Some((event, cursor, ConsumerFinding::AckedAndKept { messages: count })) =
        about_consumer(event)
    else {
        return Claim::Pass;
    };
    let summary = format!(
        "stream {} still holds {} after consumer {} acked the last: it has limits retention and no limit",
        event.stream.name,
        messages(*count),
        cursor.name,
    );
    let week = Duration::from_hours(7 * 24);
    let edit = update_stream(event, json!({"max_age": nanos(week)})).costing(Safety::LosesData);
    let finding = Finding::info(Cause::AcksRemoveNothing, summary)
        .fact("messages", count)
        .fix_by(format!("unless it is meant to keep everything, set a limit, as in {edit}"), edit)
        .fix("for acks to remove messages, it needs work-queue or interest retention");
    report(cx, event, Some(cursor), finding);
    Claim::Mine
}
