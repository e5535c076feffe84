use super::facts::connection_facts;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Possible;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::track::base::client::Client;
use crate::track::event::Event;
use crate::track::health::event::{ConnectionFault, Oversized};

pub static RULE: Rule = Rule {
    id: "max-payload",
    about: "A message is larger than the server's `max_payload`",
    page: "The limit covers headers and body together, and a message of exactly that size passes. The server decides \
from the control line, drops the message and closes the connection, along with whatever was sent behind it.",
    causes: Cause::DOCS,
    check,
};

causes![
    BodyTooLarge {
        id: "body-too-large",
        means: "The body alone is over the limit.",
        fix: "Split it, put it in an object store, or raise `max_payload`.",
    },
    HeadersPushOver {
        id: "headers-push-over",
        means: "The body fits, but not with its headers. Some libraries check only the body.",
        fix: "Leave room for the headers.",
    },
];

const RAISE: &str = "or raise `max_payload` on every server, and in the account's limits if it has any; keep it at 8 MB or less";
const OBJECT_STORE: &str =
    "split the message, or put the body in an object store and publish its name";

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    let ConnectionFault::TooLarge(message) = &event.fault else { return Claim::Pass };
    let finding = message.as_ref().map_or_else(|| unseen(&event.client), oversized);
    let finding =
        finding.fix(RAISE).and(connection_facts(event)).when(event.err.is_none(), |finding| {
            finding.note("the server then closed the connection; its -ERR was not seen")
        });
    cx.report(finding);
    Claim::Mine
}

fn oversized(message: &Oversized) -> Finding {
    let Oversized { at, subject, header_size, total_size, max_payload } = message;
    let body = total_size.saturating_sub(*header_size);
    let finding = if body <= *max_payload {
        let summary = format!(
            "headers take a message to {subject} to {total_size} bytes, over the max_payload of {max_payload}"
        );
        Finding::error(Cause::HeadersPushOver, summary).fix(format!(
            "count the headers too: with these, the body may have {} bytes",
            max_payload.saturating_sub(*header_size)
        ))
    } else {
        let summary = format!(
            "a message to {subject} has {total_size} bytes, over the max_payload of {max_payload}"
        );
        Finding::error(Cause::BodyTooLarge, summary).fix(OBJECT_STORE)
    };
    finding
        .fact("subject", subject)
        .fact("size", total_size)
        .fact("max_payload", max_payload)
        .seen(
            *at,
            format!("the client announced {body} bytes of body and {header_size} of headers"),
        )
        .note("the message was dropped, with everything that was sent behind it")
}

fn unseen(client: &Client) -> Finding {
    Finding::error(Cause::BodyTooLarge, format!("{client} sent a message that is over the server's size limit"))
        .at_most(Possible)
        .note(match client.server.max_payload {
            Some(limit) => format!(
                "none was seen above the announced max_payload of {limit}, so the account or the user may have a lower limit"
            ),
            None => "the server's INFO, which gives the limit, was not seen".to_owned(),
        })
        .note("the limit counts the headers too")
        .fix(OBJECT_STORE)
}
