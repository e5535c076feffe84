//! What findings about streams and their consumers share.

use serde_json::Value;

use crate::prose::counted;
use crate::rules::change::Change;
use crate::rules::context::Context;
use crate::rules::finding::{Detail, Finding, Severity};
use crate::rules::in_force::config_source;
use crate::track::base::ids::ConsumerId;
use crate::track::configs::Source;
use crate::track::event::Event;
use crate::track::routing::cursor::Cursor;
use crate::track::routing::event::{ConsumerFinding, Found, RoutingEvent, Waiting};

/// The event, if it is about a consumer.
pub fn about_consumer(event: &Event) -> Option<(&RoutingEvent, &Cursor, &ConsumerFinding)> {
    let Event::Routing(event) = event else { return None };
    let Found::Consumer(cursor, finding) = &event.what else { return None };
    Some((event, cursor, finding))
}

/// Names the stream and the consumer, and reports. A notice is given once for each.
pub fn report(
    cx: &mut Context<'_>,
    event: &RoutingEvent,
    cursor: Option<&Cursor>,
    finding: Finding,
) {
    let client = cursor.and_then(Cursor::client).filter(|_| finding.client.is_none());
    let mut finding = finding
        .with(client, Finding::client)
        .fact("stream", &event.stream.name)
        .fact("consumer", cursor.map(|cursor| &cursor.name));
    if let Some(known) = &event.info {
        finding = match &known.source {
            Source::Reply(client) => finding.involving(client),
            _ => finding.and(config_source("the stream's configuration", known)),
        };
    }
    // A client may make any number of ephemeral consumers, which all tell the same story.
    let durable = cursor.filter(|cursor| cursor.is_durable()).map_or("", |cursor| &cursor.name);
    let object = format!("{} {durable}", event.stream.name);
    match finding.severity {
        Severity::Info => {
            let account = finding.client.as_ref().map(|it| (it.system, &it.account));
            cx.report_once(format!("{} {account:?} {object}", finding.cause), finding)
        }
        _ if durable.is_empty() => cx.report(finding.about(event.stream.name.clone())),
        _ => cx.report(finding),
    }
}

pub fn consumer_id(event: &RoutingEvent, cursor: &Cursor) -> ConsumerId {
    ConsumerId { stream: event.stream.clone(), name: cursor.name.clone() }
}

/// `set` is a JSON object of the API's fields.
pub fn update_stream(event: &RoutingEvent, set: Value) -> Change {
    Change::update_stream(&event.stream, event.info.as_ref().map(|known| &*known.info), set)
}

pub fn messages(count: u64) -> String {
    counted(count, "message")
}

pub fn example(waiting: &Waiting) -> impl Detail {
    move |finding| {
        finding.fact("messages", waiting.count).with(
            waiting.example.as_ref(),
            |finding, (sequence, subject, stored)| {
                let text = format!("one of them, on {subject}, was stored as sequence {sequence}");
                finding.fact("subject", subject).fact("sequence", sequence).seen(*stored, text)
            },
        )
    }
}

/// For a finding that a client which does not pass this point could undo.
pub const OUT_OF_SIGHT: &str = "a client whose traffic does not pass here would not have been seen";
