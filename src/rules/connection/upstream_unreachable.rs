use std::sync::Arc;
use std::time::Duration;

use crate::prose::counted;
use crate::rules::context::{Context, FOLLOW_UP};
use crate::rules::finding::{Finding, Severity};
use crate::rules::symptom::symptom_at;
use crate::rules::{Claim, Rule, causes};
use crate::time::{Time, millis, spoken};
use crate::track::base::dial::{DialFailure, DialOutcome};
use crate::track::base::reachability::Outage;
use crate::track::event::Event;

pub static RULE: Rule = Rule {
    id: "upstream-unreachable",
    about: "A server could not be connected to",
    page: "It is said once for each server, until that is reached again. It is an error when the proxy reached none of \
its upstreams, or left a client with a silent one, and that goes on for 5 s; or for 1.5 s, if the server had never \
been reached. It is a notice when the \
server was back sooner, or when another upstream took the client.\n\n\
In a capture it is always a notice, since a client may have other servers. There it takes a SYN that was answered with \
a reset, or that had to be sent again, to an address that has spoken NATS or MQTT.",
    causes: Cause::DOCS,
    check,
};

causes![
    Refused {
        id: "refused",
        means: "The host answered that nothing listens on the port.",
        fix: "Start the server, or correct its address.",
    },
    TimedOut {
        id: "timed-out",
        means: "The host did not answer the dial.",
        fix: "Check that the host is up, and that no firewall drops the port.",
    },
    Unresolved {
        id: "unresolved",
        means: "The upstream's name has no address.",
        fix: "Correct the name, or start the container or service that has it.",
    },
    Silent {
        id: "silent",
        means: "The upstream accepted the connection, and answered nothing for 3 s. One that has never spoken may also be waiting for TLS.",
        fix: "Look for a paused process or machine.",
    },
    DialFailed {
        id: "dial-failed",
        means: "The system gave another reason, such as no route to the host.",
        fix: "See the reason in the diagnosis.",
    },
    ReachedAgain {
        id: "reached-again",
        means: "A server whose absence was an error is back.",
        fix: "Nothing.",
    },
];

/// Long enough for a server to restart, which client libraries ride out by themselves.
const RESTART: Duration = Duration::from_secs(5);

const THAW: &str = "look for a paused or overloaded process or machine, and continue it or kill it";
const IN_DOUBT: &str =
    "it is frozen, or it waits for the client to speak first; the wire does not tell which";
const IF_IT_RUNS: &str = "if it runs, check that this is its NATS client port, and whether it wants \
    TLS first, which takes a tls:// upstream";

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    match event {
        Event::Unreachable(outage) if costs_clients(outage) => {
            let outage = Arc::clone(outage);
            cx.after(patience(&outage), move |cx| cx.report(unserved(&outage, cx.now)));
        }
        Event::Unreachable(outage) if outage.outcome == DialOutcome::Rerouted => {
            cx.report(unreachable(Severity::Info, outage, "; another upstream took the client"));
        }
        Event::Unreachable(outage) => cx.report(unreachable(Severity::Info, outage, "")),
        Event::Reached(outage) if is_error(outage, cx.at) => {
            let (target, length) = (outage.attempt.target(), cx.at - outage.since);
            let summary = format!("{target} is reached again, after {}", spoken(length));
            cx.report(
                Finding::info(Cause::ReachedAgain, summary)
                    .about(&target)
                    .fact("upstream", target)
                    .fact("failed_dials", outage.dials())
                    .fact("recovered_ms", millis(length))
                    .fix("nothing: new clients are served again")
                    .and(symptom_at(outage.attempt.address, outage.since)),
            );
        }
        Event::Reached(_) => {}
        _ => return Claim::Pass,
    }
    Claim::Mine
}

fn costs_clients(outage: &Outage) -> bool {
    matches!(outage.outcome, DialOutcome::TurnedAway | DialOutcome::LeftWaiting)
}

fn patience(outage: &Outage) -> Duration {
    if outage.has_worked { RESTART } else { FOLLOW_UP }
}

fn is_error(outage: &Outage, now: Time) -> bool {
    let has_lasted = outage.ended().unwrap_or(now) - outage.since >= patience(outage);
    // A run may end before the wait does. It has failed only if no server was ever there.
    let never_worked = !outage.has_worked && outage.ended().is_none();
    costs_clients(outage) && (has_lasted || never_worked)
}

fn unserved(outage: &Outage, now: Time) -> Finding {
    let severity = if is_error(outage, now) { Severity::Error } else { Severity::Info };
    let fate =
        if outage.outcome == DialOutcome::TurnedAway { "turned away" } else { "left waiting" };
    let effect = format!("; {} {fate}", counted(outage.dials(), "connection"));
    let finding = unreachable(severity, outage, &effect).fact("failed_dials", outage.dials());
    finding.with(outage.ended(), |mut finding, at| {
        finding.fixes = vec!["nothing, if the server was starting or restarting".into()];
        finding.fact("recovered_ms", millis(at - outage.since)).seen(at, "it was reached again")
    })
}

fn unreachable(severity: Severity, outage: &Outage, effect: &str) -> Finding {
    let (cause, why, fix) = match &outage.attempt.failure {
        DialFailure::Refused if outage.has_worked => (
            Cause::Refused,
            "it refused the connection",
            "read that server's log and exit status, and start it",
        ),
        DialFailure::Refused => (
            Cause::Refused,
            "it refused the connection",
            "start the server, or correct the upstream's address; inside a container, localhost is that container",
        ),
        DialFailure::TimedOut => (
            Cause::TimedOut,
            "the dial got no answer",
            "check that its host is up, and that no firewall drops the port",
        ),
        DialFailure::Unresolved => (
            Cause::Unresolved,
            "its name does not resolve",
            "correct the upstream's name, or start the container or service that has it",
        ),
        DialFailure::Silent { was_prompted } if *was_prompted || outage.has_worked => {
            (Cause::Silent, "it accepts connections, and answers nothing", THAW)
        }
        DialFailure::Silent { .. } => {
            (Cause::Silent, "it accepts connections, and has never sent an INFO", THAW)
        }
        DialFailure::Other(reason) => {
            (Cause::DialFailed, &**reason, "check the way from the proxy's host to that address")
        }
    };
    let target = outage.attempt.target();
    let may_await_client =
        !outage.has_worked && outage.attempt.failure == DialFailure::Silent { was_prompted: false };
    Finding::new(
        severity,
        cause,
        format!("the server at {target} could not be reached: {why}{effect}"),
    )
    .about(&target)
    .fact("upstream", target)
    .fact("address", outage.attempt.address)
    .fix(fix)
    .and(symptom_at(outage.attempt.address, outage.since))
    .when(may_await_client, |finding| finding.note(IN_DOUBT).fix(IF_IT_RUNS))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::analyzer::simulation::Simulation;
    use crate::track::base::dial::FailedDial;

    const REFUSED: &str = "upstream-unreachable/refused";

    fn refuse(sim: &Simulation, port: u16, outcome: DialOutcome) {
        let address = |port| ([127, 0, 0, 1], port).into();
        let dial = FailedDial::captured(address(50_000), address(port), DialFailure::Refused);
        sim.analyzer.dial_failed(sim.now, &FailedDial { outcome, ..dial });
    }

    fn severity(sim: Simulation) -> Severity {
        sim.finish().assert_only(REFUSED, json!({})).finding.severity
    }

    #[test]
    fn an_upstream_that_stays_away_is_one_error_and_its_return_a_notice() {
        let mut sim = Simulation::new();
        (0..3).for_each(|_| refuse(&sim, 4222, DialOutcome::TurnedAway));
        sim.wait_ms(60_000);
        refuse(&sim, 4222, DialOutcome::TurnedAway);
        sim.wait_ms(60_000);
        let facts = json!({"upstream": "127.0.0.1:4222", "failed_dials": 3});
        assert_eq!(sim.take().assert_only(REFUSED, facts).finding.severity, Severity::Error);
        sim.connect("app");
        let facts = json!({"failed_dials": 4, "recovered_ms": 120_000});
        sim.finish().assert_only("upstream-unreachable/reached-again", facts);
    }

    #[test]
    fn a_run_that_ends_at_once_has_failed_only_if_it_never_had_a_server() {
        let sim = Simulation::new();
        refuse(&sim, 4222, DialOutcome::TurnedAway);
        assert_eq!(severity(sim), Severity::Error);

        let mut sim = Simulation::new();
        sim.connect("app");
        refuse(&sim, 4222, DialOutcome::TurnedAway);
        assert_eq!(severity(sim), Severity::Info);
    }

    #[test]
    fn a_quick_restart_is_a_notice() {
        let mut sim = Simulation::new();
        sim.connect("app");
        refuse(&sim, 4222, DialOutcome::TurnedAway);
        sim.wait_ms(4000);
        sim.connect("app");
        sim.wait_ms(60_000);
        assert_eq!(severity(sim), Severity::Info);
    }

    #[test]
    fn dials_that_turned_nobody_away_are_notices_and_only_for_servers() {
        for outcome in [DialOutcome::Rerouted, DialOutcome::Unknown] {
            let mut sim = Simulation::new();
            sim.connect("app");
            refuse(&sim, 4222, outcome);
            refuse(&sim, 5432, DialOutcome::Unknown);
            sim.wait_ms(60_000);
            assert_eq!(severity(sim), Severity::Info);
        }
    }
}
