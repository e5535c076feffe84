use std::time::Duration;

use super::remedies::{as_flag, edit_command, rounded_up};
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, ServerError};
use crate::rules::words::nats_command;
use crate::rules::{Cause, Claim, Rule};
use crate::time::{Time, millis, spoken};
use crate::track::deliveries::jetstream::event::Fault;
use crate::track::event::Event;
use crate::track::ids::ConsumerId;

pub static RULE: Rule = Rule {
    id: "consumer-vanished",
    about: "A consumer is gone while a client still expects messages from it",
    page: "The server deletes a consumer that has had no pull or ack for `inactive_threshold`, even while a client is \
working on its messages. The next pull gets a 503, or from nats-server 2.9 nothing. The subscriber of a deleted \
push consumer is sent no status at all, so only missing heartbeats show it. The consumer's configuration must \
have been seen.",
    causes: &[
        Cause {
            id: "inactive-threshold",
            means: "A pull found nobody after a pause longer than `inactive_threshold`.",
            fix: "Raise the threshold, or send `+WPI` while working, which counts as activity.",
        },
        Cause {
            id: "heartbeats-stopped",
            means: "A push consumer with `idle_heartbeat` sent nothing for three intervals.",
            fix: "Have the client recreate the consumer when heartbeats are missed.",
        },
    ],
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Supply(event) = event else { return Claim::Pass };
    let id = &event.id;
    let finding = match event.fault {
        Fault::Expired { pull, last_active, threshold, is_answered } => {
            expired(id, pull.at - last_active, threshold)
                .seen(last_active, "the last pull, delivery or ack before the pause")
                .seen(pull.at, "the next pull")
                .when(is_answered, |finding| {
                    let (description, context) =
                        ("no responders".into(), "in reply to the pull".into());
                    finding.server_error(ServerError {
                        code: Some(503),
                        err_code: None,
                        description,
                        context: Some(context),
                    })
                })
                .when(!is_answered, |finding| {
                    finding
                        .note("the pull was not answered, not even when it should have timed out")
                })
        }
        Fault::HeartbeatsStopped { last_heard, interval, deleted } => {
            silent(id, cx.at - last_heard, interval, deleted)
                .seen(last_heard, "the consumer was last heard from")
        }
        _ => return Claim::Pass,
    };
    cx.report(finding.of_supply(event));
    Claim::Mine
}

fn expired(id: &ConsumerId, pause: Duration, threshold: Duration) -> Finding {
    let summary = format!(
        "consumer {} expired during a pause of {}, which is longer than its inactive_threshold of {}",
        id.name,
        spoken(pause),
        spoken(threshold),
    );
    let enough = rounded_up(pause.saturating_mul(2));
    Finding::error("inactive-threshold", summary)
        .at_most(Confidence::Likely)
        .fact("inactive_threshold_ms", millis(threshold))
        .fact("pause_ms", millis(pause))
        .note("its position is lost: a new consumer starts wherever its deliver policy says")
        .fix(format!(
            "create it again with an inactive_threshold of {} or more; on a running one: {}",
            spoken(enough),
            edit_command(id, "--inactive-threshold", &as_flag(enough)),
        ))
        .fix("or send an in-progress ack (+WPI) while working, which counts as activity")
}

fn silent(
    id: &ConsumerId,
    silence: Duration,
    interval: Duration,
    deleted: Option<Time>,
) -> Finding {
    let summary = format!(
        "push consumer {} has sent nothing for {}, though it owes its subscriber a heartbeat every {}",
        id.name,
        spoken(silence),
        spoken(interval),
    );
    let finding =
        Finding::error("heartbeats-stopped", summary).fact("idle_heartbeat_ms", millis(interval));
    let info = nats_command(&id.stream.realm, ["consumer", "info", &id.stream.name, &id.name]);
    match deleted {
        Some(at) => finding.seen(at, "the consumer was deleted or found missing; a subscriber is never told of that"),
        None => finding
            .at_most(Confidence::Likely)
            .note("a subscriber is not told when its consumer is deleted, loses its leader or is cut off")
            .fix(format!("see whether it still exists: {info}")),
    }
    .fix("handle the library's missed-heartbeat error by creating the consumer and subscribing again")
}
