use super::facts::connection_facts;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Possible;
use crate::rules::finding::Finding;
use crate::rules::rates::{how_often, rate_facts};
use crate::rules::{Claim, Rule, causes};
use crate::time::spoken;
use crate::track::event::Event;
use crate::track::health::event::ConnectionFault;

pub static RULE: Rule = Rule {
    id: "connection-churn",
    about: "A client opens a connection for each operation",
    page: "A connection is meant to last as long as its process and to be shared by its threads. Each new one costs a \
handshake and a login, and whatever was not flushed before the close is lost.

Reported at `connection_churn_count` (20) connections with one IP address and name within `rate_window` (10 s), each \
closed by the client within 1 s. Without a name it is only `info`, since they may be different programs, and so it is for \
the `nats` command, for a name that ends in a version, as a framework's default does, and when most subscribe to different \
subjects, as the tests of a suite do. Port probes and refused logins are not counted.",
    causes: Cause::DOCS,
    check,
};

causes![ConnectPerOperation {
    id: "connect-per-operation",
    means: "Connections are opened, used once and closed.",
    fix: "Keep one connection per process.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    let ConnectionFault::Churn { rate, longest, do_different_work } = event.fault else {
        return Claim::Pass;
    };
    let (address, often) = (event.client.address.ip(), how_often(rate, cx.at));
    let (cause, did) = (Cause::ConnectPerOperation, "connected and disconnected");
    let is_command = event.client.is_nats_command();
    let finding = match &event.client.name {
        Some(_) if is_command => {
            Finding::info(cause, format!("the nats command was run at {address} {often}"))
        }
        Some(name) if do_different_work || ends_in_version(name) => {
            Finding::info(cause, format!("clients named {name} at {address} {did} {often}"))
                .at_most(Possible)
                .note(match do_different_work {
                    true => "they subscribed to different subjects, so they may be the tests of a suite",
                    false => "that looks like a framework's default name, so they may be different programs or tests",
                })
        }
        Some(name) => Finding::warning(cause, format!("{name} at {address} {did} {often}")),
        None => Finding::info(cause, format!("clients at {address} {did} {often}"))
            .at_most(Possible)
            .note("they gave no name, so they may be different programs"),
    };
    let finding = finding
        .and(connection_facts(event))
        .about(format!("{} at {address}", event.client.name.as_deref().unwrap_or("clients")))
        .and(rate_facts("connections", rate, cx.at))
        .note(format!("none of the connections lasted longer than {}", spoken(longest)))
        .fix(match is_command {
            true => "each run makes a connection; if the script runs all the time, replace it with a program that stays connected",
            false => "connect once when the process starts and share that connection; the library reconnects by itself",
        });
    cx.report(finding);
    Claim::Mine
}

/// As in `faststream-0.6.3`.
fn ends_in_version(name: &str) -> bool {
    let mut parts = name.rsplit(['-', ' ', '/']).next().unwrap_or_default().split('.');
    parts.clone().count() == 3 && parts.all(|part| part.starts_with(|c: char| c.is_ascii_digit()))
}
