use super::facts::{connection_facts, read_stall};
use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::time::spoken;
use crate::track::event::Event;
use crate::track::health::event::ConnectionFault;

pub static RULE: Rule = Rule {
    id: "stale-connection",
    about: "A client did not answer the server's PINGs, and was disconnected",
    page: "The server sends a PING every `ping_interval` (2 minutes) and gives up after `ping_max` (2) have gone \
unanswered. Libraries answer from the thread or event loop that reads the socket, so whatever blocks that ends the \
connection.",
    causes: Cause::DOCS,
    check,
};

causes![PingsUnanswered {
    id: "pings-unanswered",
    means: "The client was blocked, paused or unreachable.",
    fix: "Move blocking work off the I/O loop.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    let ConnectionFault::Stale { pings, stall } = event.fault else { return Claim::Pass };
    let missed = pings.map_or("the server's PINGs unanswered".to_owned(), |pings| {
        format!("{} unanswered for {}", counted(pings.count, "PING"), spoken(cx.at - pings.first))
    });
    let summary = format!("{} left {missed}, and the server closed the connection", event.client);
    let finding = Finding::error(Cause::PingsUnanswered, summary)
        .and(connection_facts(event))
        .with(stall, |finding, stall| finding.and(read_stall(stall)))
        .with(pings, |finding, pings| {
            finding.fact("pings", pings.count).seen(pings.first, "the first of those PINGs was sent")
        })
        .note("a blocked event loop, a paused process and a dead network path all look like this")
        .fix("move blocking or long-running work off the thread or event loop that serves the connection")
        .fix("for pauses that are meant, such as a debugger's, raise the server's `ping_interval` or `ping_max`");
    cx.report(finding);
    Claim::Mine
}
