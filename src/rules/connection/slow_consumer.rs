use super::facts::{connection_facts, read_stall};
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::{Finding, Severity};
use crate::rules::{Claim, Rule, causes};
use crate::time::{millis, spoken};
use crate::track::event::Event;
use crate::track::health::event::{ConnectionFault, WRITE_DEADLINE};

pub static RULE: Rule = Rule {
    id: "slow-consumer",
    about: "A client stopped reading its socket, and the server cut it off",
    page: "The server closes a connection that has `max_pending` (64 MiB) waiting, or whose write has been blocked for \
`write_deadline` (10 s). It does so in mid-message and with no `-ERR`, and what was waiting is lost.

The error needs the client to take no bytes for `slow_reader` (1 s), at once or in short stalls that follow each \
other closely, and the server to close. That close waits behind \
the unread bytes, so a client that has still not read after 10 s gets a warning, and one that ends sooner a notice. \
Messages that a library drops from its own buffers never show on the wire.",
    causes: Cause::DOCS,
    check,
};

causes![ClientNotReading {
    id: "client-not-reading",
    means: "Messages arrived and the client did not take them.",
    fix: "Keep reading, spread the load over a queue group, or use a pull consumer. Over MQTT, split the topics or use QoS 1.",
}];

/// What depends on the client's protocol.
struct Advice {
    loss: &'static str,
    pace: &'static str,
}

static FOR_NATS: Advice = Advice {
    loss: "the messages that were waiting for it are lost, unless a stream holds them",
    pace: "if it cannot keep up, spread the load over a queue group, or use a pull consumer so that it sets the pace",
};

static FOR_MQTT: Advice = Advice {
    loss: "the messages that were waiting for it are lost, except those of QoS 1 or 2 in a persistent session",
    pace: "if it cannot keep up, split its topics among several clients, or publish and subscribe at QoS 1 so that its acks set the pace",
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    let client = &event.client;
    let advice = if client.speaks_mqtt { &FOR_MQTT } else { &FOR_NATS };
    let (finding, stall) = match event.fault {
        ConnectionFault::CutOff(stall) => {
            let pause = stall.map(|it| format!(" for {}", spoken(it.length))).unwrap_or_default();
            let summary =
                format!("{client} stopped reading{pause}, and the server closed the connection");
            let finding = Finding::error(Cause::ClientNotReading, summary)
                .when(event.err.is_none(), |finding| {
                    finding.at_most(Likely).note("the server tells a slow consumer nothing; its log says \"Slow Consumer Detected\"")
                })
                .note(advice.loss);
            (finding, stall)
        }
        ConnectionFault::Outrun(lag) => {
            let summary = format!(
                "{client} read more slowly than its messages came, and the server closed the connection"
            );
            let finding = Finding::error(Cause::ClientNotReading, summary)
                .at_most(Likely)
                .fact("blocked_ms", millis(lag.length))
                .seen(lag.began, format!("from here on, bytes waited for the client for {} in all", spoken(lag.length)))
                .note("the server tells a slow consumer nothing; unless it was stopped, its log says \"Slow Consumer Detected\"")
                .note(advice.loss);
            (finding, None)
        }
        ConnectionFault::NotReading(stall) => {
            let severity =
                if stall.length >= WRITE_DEADLINE { Severity::Warning } else { Severity::Info };
            let summary = format!(
                "{client} has read nothing for {} while messages wait for it",
                spoken(stall.length)
            );
            let finding = Finding::new(severity, Cause::ClientNotReading, summary)
                .note("the server cuts off such a client, by default after 10 s, and that shows only once it reads again");
            (finding, Some(stall))
        }
        _ => return Claim::Pass,
    };
    let finding = finding
        .and(connection_facts(event))
        .with(stall, |finding, stall| finding.and(read_stall(stall)))
        .fix("keep the socket read: move slow or blocking work off the thread or event loop that reads it")
        .fix(advice.pace);
    cx.report(finding);
    Claim::Mine
}
