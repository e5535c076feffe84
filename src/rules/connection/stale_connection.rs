use super::facts::{connection_facts, read_stall};
use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::Finding;
use crate::rules::symptom::symptom;
use crate::rules::{Claim, Rule, causes};
use crate::time::{Time, spoken};
use crate::track::event::Event;
use crate::track::health::event::{ConnectionFault, HealthEvent, Pings};
use crate::track::servers::symptom::Harm;

pub static RULE: Rule = Rule {
    id: "stale-connection",
    about: "One side did not answer the other's PINGs, and the connection was closed",
    page: "The server sends a PING every `ping_interval` (2 minutes) and gives up after `ping_max` (2) have gone \
unanswered. Libraries answer from the thread or event loop that reads the socket, so whatever blocks that ends the \
connection.

Clients do the same to the server. One that sends two or more PINGs in vain, and closes when the next would be due, \
is taken to have given up.",
 causes: Cause::DOCS,
    check,
};

causes![
    PingsUnanswered {
        id: "pings-unanswered",
        means: "The client was blocked, paused or unreachable.",
        fix: "Move blocking work off the I/O loop.",
    },
    ServerSilent {
        id: "server-silent",
        means: "The server was paused, overloaded or unreachable, and the client gave up on it.",
        fix: "Look at the server and the path to it, and give clients another node to go to.",
    }
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    if let ConnectionFault::ServerSilent(pings) = event.fault {
        cx.report(server_silent(event, pings, cx.at).and(symptom(pings.first, Harm::SideEffect)));
        return Claim::Mine;
    }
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

fn server_silent(event: &HealthEvent, pings: Pings, closed: Time) -> Finding {
    let client = &event.client;
    let summary = format!(
        "the server at {} left {} unanswered for {}, and {client} closed the connection",
        client.server_address,
        counted(pings.count, "PING"),
        spoken(closed - pings.first)
    );
    Finding::error(Cause::ServerSilent, summary)
        .at_most(Likely)
        .and(connection_facts(event))
        .fact("server", &client.server.server_name)
        .fact("pings", pings.count)
        .seen(pings.first, "the first of those PINGs was sent")
        .note("the library reports a stale connection, and reconnects if it may")
        .fix("look for a paused or overloaded server process or machine at that time, and at the network path to it")
        .fix("give the client the addresses of other nodes, so that it has somewhere to go")
}
