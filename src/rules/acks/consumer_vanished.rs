use std::time::Duration;

use serde_json::json;

use super::facts::client_and_consumer;
use super::remedies::rounded_up;
use crate::rules::command::Command;
use crate::rules::consumer_editor::ConsumerEditor;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, ServerError, Severity};
use crate::rules::outcome::excused_by;
use crate::rules::symptom::{consumer, symptom};
use crate::rules::{Claim, Rule, causes, ordered};
use crate::time::{Time, millis, nanos, spoken};
use crate::track::base::ids::ConsumerId;
use crate::track::deliveries::fault::{ConsumerFault, GoneSign};
use crate::track::deliveries::inactivity::IdlePeriod;
use crate::track::event::Event;
use crate::track::requests::recovery::Goal;
use crate::track::servers::symptom::Harm;

pub static RULE: Rule = Rule {
    id: "consumer-vanished",
    about: "A consumer is gone while a client still expects messages from it",
    page: "The server deletes a consumer that has had no pull or ack for `inactive_threshold`, even while a client is \
working on its messages; from 2.11.7, unacked ones put that off by their AckWait. The next pull gets a 503, or from nats-server 2.9 nothing. The subscriber of a deleted \
push consumer is sent no status at all, so only missing heartbeats show it. For those two, the consumer's \
configuration must have been seen.",
    causes: Cause::DOCS,
    check,
};

causes![
    InactiveThreshold {
        id: "inactive-threshold",
        means: "A pull or a confirmed ack found nobody after a pause longer than `inactive_threshold`.",
        fix: "Raise the threshold, or send `+WPI` while working, which counts as activity.",
    },
    HeartbeatsStopped {
        id: "heartbeats-stopped",
        means: "A push consumer with `idle_heartbeat` sent nothing for three intervals.",
        fix: "Have the client recreate the consumer when heartbeats are missed.",
    },
    AckUnheard {
        id: "ack-unheard",
        means: "An ack that asked to be confirmed got a 503, and no pause explains it.",
        fix: "See whether the consumer still exists; the message was not settled.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::ConsumerFault(event) = event else { return Claim::Pass };
    let id = &event.id;
    let finding = match event.fault {
        ConsumerFault::Expired { lapse, sent, sign } => {
            // An ack and the pull behind it both find nobody.
            let key = format!("{} {id:?} {:?}", event.client.connection, lapse.since);
            let finding = found_gone(expired(&ConsumerEditor::new(id, cx.account), &lapse), lapse.since, sent, sign).and(client_and_consumer(event));
            if ordered::may_be_ordered(id, &cx.account.configs) {
                cx.await_outcome(&event.client, Goal::successor(&id.stream, true), |cx, recovery| {
                    cx.report_once(key, finding.and(excused_by(recovery)));
                });
            } else {
                cx.report_once(key, finding);
            }
            return Claim::Mine;
        }
        ConsumerFault::AckUnheard { sequence, deleted, is_policy_known } => unheard(id, sequence, deleted)
            .when(deleted.is_none() && !is_policy_known, |finding| {
                finding.at_most(Confidence::Possible).note("its configuration was not seen; with ack policy none, every confirmed ack gets this answer")
            }),
        ConsumerFault::HeartbeatsStopped { last_heard, interval, deleted } => {
            silent(id, cx.at - last_heard, interval, deleted)
                .seen(last_heard, "the consumer was last heard from")
        }
        _ => return Claim::Pass,
    };
    let harm = cx.consumer_last_seen(id).map(|_| Harm::Failed(consumer(id)));
    cx.report(finding.and(client_and_consumer(event)).and(symptom(cx.at, harm)));
    Claim::Mine
}

fn no_responders(to: &str) -> ServerError {
    let (description, context) = ("no responders".into(), Some(format!("in reply to the {to}")));
    ServerError { code: Some(503), err_code: None, description, context }
}

fn found_gone(finding: Finding, idle: Time, sent: Time, sign: GoneSign) -> Finding {
    let finding = finding.seen(idle, "the last pull, delivery or ack before the pause");
    match sign {
        GoneSign::PullBounced => {
            finding.seen(sent, "the next pull").server_error(no_responders("pull"))
        }
        GoneSign::AckBounced => {
            finding.seen(sent, "the next ack").server_error(no_responders("ack"))
        }
        GoneSign::PullUnanswered => finding
            .seen(sent, "the next pull")
            .note("the pull was not answered, not even when it should have timed out"),
    }
}

fn unheard(id: &ConsumerId, sequence: u64, deleted: Option<Time>) -> Finding {
    let summary =
        format!("consumer {} was not there to take the ack of message {sequence}", id.name);
    let info = Command::on_consumer("consumer info", id);
    let finding = Finding::warning(Cause::AckUnheard, summary)
        .server_error(no_responders("ack"))
        .fact("sequence", sequence);
    match deleted {
        Some(at) => finding.seen(at, "the consumer was deleted or found missing"),
        None => finding
            .note("it has expired or been deleted, has no leader, or its server is stopping")
            .when(id.stream.realm.is_imported(), |finding| {
                finding.note("or its account does not share the ack subjects with this one")
            })
            .fix(format!("see whether it still exists, and if so send the ack again: {info}")),
    }
    .fix("make the handler safe to run twice: the message was not settled, and may come again")
}

fn expired(editor: &ConsumerEditor, lapse: &IdlePeriod) -> Finding {
    let id = &editor.id;
    let (pause, threshold) = (lapse.until - lapse.since, lapse.threshold);
    let summary = format!(
        "consumer {} expired during a pause of {}, which is longer than its inactive_threshold of {}",
        id.name,
        spoken(pause),
        spoken(threshold),
    );
    let enough = rounded_up(pause.saturating_mul(2));
    let edit = editor.update(json!({"inactive_threshold": nanos(enough)}));
    let (severity, loss) = match ordered::successor(&id.name) {
        Some(_) => (
            Severity::Warning,
            "by its name it is an ordered consumer, whose library knows its position and can replace it",
        ),
        None => (
            Severity::Error,
            "its position is lost: a new consumer starts wherever its deliver policy says",
        ),
    };
    Finding::new(severity, Cause::InactiveThreshold, summary)
        .at_most(Confidence::Likely)
        .fact("inactive_threshold_ms", millis(threshold))
        .fact("pause_ms", millis(pause))
        .note(loss)
        .when(lapse.acks_due.is_some(), |finding| {
            finding.note("messages were unacked; from nats-server 2.11.7 the threshold runs only once their AckWait is over")
        })
        .fix_by(format!("create it again, and give it an inactive_threshold of {} or more: {edit}", spoken(enough)), edit)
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
    let finding = Finding::error(Cause::HeartbeatsStopped, summary)
        .fact("idle_heartbeat_ms", millis(interval));
    let info = Command::on_consumer("consumer info", id);
    match deleted {
        Some(at) => finding.seen(at, "the consumer was deleted or found missing; a subscriber is never told of that"),
        None => finding
            .at_most(Confidence::Likely)
            .note("a subscriber is not told when its consumer is deleted, loses its leader or is cut off")
            .fix(format!("see whether it still exists: {info}")),
    }
    .fix("handle the library's missed-heartbeat error by creating the consumer and subscribing again")
}
