//! Why a finding did not come again.

use super::findings::Fault;
use super::playback::Played;
use super::script::{Event, Op, Script, Step, StepId};
use super::setup::Plan;
use super::trial::Trial;
use crate::analyzer::Side;
use crate::time::Time;

/// Rules and causes whose fault lies in something that a replay does not rebuild.
const NOT_REBUILT: [(&[&str], &str); 8] = [
    (&["permission-denied"], "permissions are not rebuilt: every client may do anything"),
    (&["auth-failed", "not-authorized"], "logins are not rebuilt: every client is let in"),
    (&["tls-failed", "wrong-port"], "the replay speaks plain NATS or MQTT, each to its own port"),
    (&["import-allows-one-reply"], "exports and imports between accounts are not rebuilt"),
    (&["slow-consumer"], "the replay's clients always read their sockets"),
    (&["mqtt-setup-failed"], "the limits and the cluster behind the MQTT port are not rebuilt"),
    (
        &["server-incident", "lame-duck", "upstream-unreachable", "server-silent"],
        "a server's or a cluster's own fault is not rebuilt",
    ),
    (
        &["cluster-bypass", "stream-unavailable", "own-write-in-flight", "other-write-in-flight"],
        "it takes a cluster, and the replay has one server",
    ),
];

pub fn why_not(fault: &Fault, plan: &Plan, trial: &Trial) -> String {
    let (rule, finding) = (fault.diagnosis.rule, &fault.diagnosis.finding);
    let names_it = |ids: &[&str]| ids.contains(&rule) || ids.contains(&&*finding.cause);
    if let Some((_, why)) = NOT_REBUILT.iter().find(|(ids, _)| names_it(ids)) {
        return (*why).into();
    }
    if rule == "stan-error" || finding.facts.contains_key("channel") {
        return "a NATS Streaming server is not rebuilt".into();
    }
    if let Some(other) = trial.faults.iter().find(|other| other.has_rule_of(fault)) {
        return format!("the replay shows {} instead", other.id());
    }
    if let Some(failure) = trial.played.failures.first() {
        return format!("the set-up failed: {failure}");
    }
    let client = finding.client.as_ref().map(|client| client.connection);
    let script = &plan.script;
    let is_own =
        |step: &Step| client.is_none_or(|it| it == script.connections[step.lane].opened.id);
    if let Some(at) = hangup(script, &trial.played, is_own) {
        return format!(
            "at {} the server hung up, and its own faults are not rebuilt",
            at.of_day()
        );
    }
    let mut own = script.steps.iter().enumerate().filter(|(_, step)| is_own(step));
    let difference = own.find_map(|(id, step)| {
        Some(format!("at {} {}", step.time.of_day(), difference(script, id, &trial.played)?))
    });
    let cluster = "the fault may be the cluster's, which is not rebuilt";
    match (difference, plan.server.is_clustered()) {
        (Some(difference), true) => format!("{difference}; {cluster}"),
        (Some(difference), false) => difference,
        (None, true) => cluster.into(),
        (None, false) => {
            "the client got all that it got in the capture; what differs is timing, or the \
             server's own state"
                .into()
        }
    }
}

/// How the replay departed from a step of the capture, if it did.
fn difference(script: &Script, id: StepId, played: &Played) -> Option<String> {
    let step = &script.steps[id];
    match (&step.event, played.played[id]) {
        (Event::Sent(Op::Pub(request)), Some(sent)) if request.reply.is_some() => {
            let is_pull = request.is_pull();
            let outcome = |script: &Script, request| match script.refusal(request) {
                Some(refusal) => (Some(refusal.code), refusal.to_string()),
                None if is_pull || script.answers(request).next().is_some() => {
                    (Some(0), "an answer".into())
                }
                None => (None, "no answer".into()),
            };
            let (was, is) = (outcome(script, id), outcome(&played.transcript, sent));
            let subject = &request.subject;
            (was.0 != is.0).then(|| format!("{subject} got {}, and in the replay {}", was.1, is.1))
        }
        // What became of a reply has been compared at its request, if that was seen.
        (Event::Received(Op::Msg(message)), None)
            if message.delivery().is_some() || !message.subject.starts_with("_INBOX.") =>
        {
            Some(match message.delivery().map(|ack| ack.numbers) {
                Some(it) => format!(
                    "came delivery {} of message {}, and in the replay it did not",
                    it.count, it.stream_sequence
                ),
                None => {
                    format!("came a message on {}, and in the replay it did not", message.subject)
                }
            })
        }
        (Event::Received(Op::Err(error)), None) => {
            Some(format!("the server said \"{error}\", and in the replay it did not"))
        }

        _ => None,
    }
}

/// When the server hung up on the client, unasked and without a word, if only in the capture.
fn hangup(script: &Script, played: &Played, is_own: impl Fn(&Step) -> bool) -> Option<Time> {
    let ends =
        |step: &Step| matches!(step.event, Event::Closed { .. } | Event::Received(Op::Err(_)));
    let (id, step) =
        script.steps.iter().enumerate().find(|(_, step)| is_own(step) && ends(step))?;
    let client_left = |it: &Step| {
        it.lane == step.lane && matches!(it.event, Event::Closed { by: Side::Client, .. })
    };
    let was_unasked = played.played[id]
        .is_some_and(|close| !played.transcript.steps[..close].iter().any(client_left));
    (matches!(step.event, Event::Closed { by: Side::Server, .. }) && !was_unasked)
        .then_some(step.time)
}
