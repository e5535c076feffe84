use std::time::Duration;

use super::facts::{device_facts, lookup_gaps};
use super::jetstream_fault::{self, JetStreamFault, StreamFault, listened};
use super::remedy::Remedy;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::in_force::lookup_source;
use crate::rules::{Claim, Rule, causes};
use crate::time::{Time, millis, spoken};
use crate::track::base::client::AccountNames;
use crate::track::base::ids::Realm;
use crate::track::base::lookup::{Lookup, NoAnswer, Question, Survey};
use crate::track::event::Event;
use crate::track::mqtt::event::MqttEvent;

pub static RULE: Rule = Rule {
    id: "mqtt-setup-failed",
    about: "The server closed an MQTT connection without a CONNACK, as it does when JetStream fails it",
    page: "At an account's first MQTT CONNECT the server creates five streams, in this order: `$MQTT_sess`, \
`$MQTT_msgs`, `$MQTT_qos2in`, `$MQTT_out` and `$MQTT_rmsgs` (2.9 has no QoS 2 streams). It needs them all, \
even for QoS 0. If one fails, the client gets a bare close, and only the server's log has the reason, such \
as `create QoS2 outgoing PUBREL stream for account`. The wire shows the first two causes; the others \
need `--lookup`.",
    causes: Cause::DOCS,
    check,
};

causes![
    ClosedBeforeConnack {
        id: "closed-before-connack",
        means: "The server closed promptly. JetStream set-up is the usual reason; a connection limit looks the same.",
        fix: "Read the server's log, or run the proxy with `--lookup`.",
    },
    JetStreamTimeout {
        id: "jetstream-timeout",
        means: "The server closed after waiting about 5 s for JetStream.",
        fix: "Correct `js_domain` in the `mqtt` block, or restore the cluster's quorum.",
    },
    MaxStreams {
        id: "max-streams",
        means: "The account's limit on streams leaves no room for the MQTT streams.",
        fix: "Raise `max_streams` by the number of missing MQTT streams; one more only moves the error on.",
    },
    MaxBytesRequired {
        id: "max-bytes-required",
        means: "The account requires `max_bytes`, which the server does not give its MQTT streams.",
        fix: "Turn `max_bytes_required` off, or create the streams yourself.",
    },
    StorageLimit {
        id: "storage-limit",
        means: "No file storage is left for a stream or for the session record.",
        fix: "Raise the account's `max_file`, or the server's `max_file_store`.",
    },
    MaxConsumers {
        id: "max-consumers",
        means: "`$MQTT_rmsgs` has as many consumers as the account allows, and each server needs one.",
        fix: "Raise `max_consumers`.",
    },
    JetStreamNotEnabled {
        id: "jetstream-not-enabled",
        means: "The account has no JetStream.",
        fix: "Set `jetstream: enabled` on the account, or give its JWT storage.",
    },
    SubjectOverlap {
        id: "subject-overlap",
        means: "Another stream takes subjects under `$MQTT.`.",
        fix: "Narrow that stream's subjects.",
    },
    ReplicasExceedCluster {
        id: "replicas-exceed-cluster",
        means: "The MQTT streams ask for more replicas than there are servers.",
        fix: "Lower `stream_replicas` in the `mqtt` block.",
    },
    TierMissing {
        id: "tier-missing",
        means: "The account has tiered limits, but none for the MQTT streams' number of replicas.",
        fix: "Add that tier with `nsc edit account --name ACCOUNT --js-tier N --js-disk-storage SIZE`, or change `stream_replicas`.",
    },
    ServerError {
        id: "server-error",
        means: "The lookup overheard another JetStream error for an MQTT stream.",
        fix: "Follow the advice for that error.",
    },
];

/// The server waits 5 s for JetStream, or 4 s in 2.9 and 2.10.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(3900);

/// The server closed the connection without a CONNACK.
#[derive(Clone, Copy)]
struct BareClose {
    sent: Time,
    waited: Duration,
    /// It came as late as the close for a duplicate client id does.
    took_a_second: bool,
    others_are_connected: bool,
    barred_in_id: Option<char>,
}

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Mqtt(MqttEvent::Unanswered(unanswered)) = event else { return Claim::Pass };
    let (client, waited) = (&unanswered.attempt.client, unanswered.waited);
    let close = BareClose {
        sent: unanswered.attempt.sent,
        waited,
        took_a_second: unanswered.was_held_for_a_second(),
        others_are_connected: unanswered.has_connected_devices,
        barred_in_id: unanswered.attempt.barred_in_id(),
    };
    let device = client.clone();
    cx.look_up(client, &Realm::OWN, vec![Question::Survey], move |cx, lookup| {
        let finding = with_stream_fault(close, lookup, &cx.account_names.load())
            .unwrap_or_else(|| without_stream_fault(close, lookup))
            .fact("waited_ms", millis(waited))
            .seen(
                cx.at,
                format!("the server closed {} after the CONNECT, with no CONNACK", spoken(waited)),
            );
        cx.report(finding.and(device_facts(&device)));
    });
    Claim::Mine
}

fn with_stream_fault(close: BareClose, lookup: &Lookup, names: &AccountNames) -> Option<Finding> {
    let survey = lookup.survey.as_ref()?;
    let found = jetstream_fault::to_setup(survey, close.sent)
        .filter(|it| explains(it, close, survey, lookup))?;
    let finding =
        Remedy::new(cause_of(&found.fault), survey, names, &found, "MQTT clients cannot connect")
            .finding(lookup.assumed);
    let is_creation = found.missing.contains(&found.stream);
    let logged =
        format!("the server logs this as \"create {} stream for account\"", found.stream.purpose);
    let is_conclusive = matches!(found.fault, JetStreamFault::NotEnabled);
    Some(
        finding
            .when(is_creation, |finding| finding.note(logged))
            .when(!is_conclusive, |finding| finding.and(lookup_gaps(lookup))),
    )
}

fn cause_of(fault: &JetStreamFault) -> Cause {
    match fault {
        JetStreamFault::NotEnabled => Cause::JetStreamNotEnabled,
        JetStreamFault::TierMissing => Cause::TierMissing,
        JetStreamFault::MaxStreams(_) => Cause::MaxStreams,
        JetStreamFault::MaxBytesRequired => Cause::MaxBytesRequired,
        JetStreamFault::StorageReserved(_) | JetStreamFault::StorageFull(_) => Cause::StorageLimit,
        JetStreamFault::MaxConsumers(_) => Cause::MaxConsumers,
        JetStreamFault::Overlap(_) => Cause::SubjectOverlap,
        JetStreamFault::Replicas => Cause::ReplicasExceedCluster,
        JetStreamFault::Other => Cause::ServerError,
    }
}

/// An account may be unfit for MQTT without that being why this client was dropped.
fn explains(found: &StreamFault<'_>, close: BareClose, survey: &Survey, lookup: &Lookup) -> bool {
    let raises_no_advisory =
        matches!(found.fault, JetStreamFault::NotEnabled | JetStreamFault::StorageFull(_));
    let seems_elsewhere = lookup.assumed && listened(survey, close.sent) && !raises_no_advisory;
    found.overheard.is_some() || (close.waited < SHORTEST_TIMEOUT && !seems_elsewhere)
}

fn without_stream_fault(close: BareClose, lookup: &Lookup) -> Finding {
    if close.waited >= SHORTEST_TIMEOUT {
        let summary = format!(
            "the server dropped an MQTT client after {}, as it does when JetStream does not answer",
            spoken(close.waited)
        );
        return Finding::error(Cause::JetStreamTimeout, summary)
            .at_most(Confidence::Likely)
            .fix("check that js_domain in the server's mqtt block, if set, names a domain that it can reach")
            .fix("in a cluster, check that JetStream has a leader: `nats server report jetstream`");
    }
    let finding = match &lookup.survey {
        Some(survey) if lookup.missing.is_none() => nothing_found(close, survey, lookup.assumed),
        _ if close.others_are_connected => others_connected(lookup),
        _ => nothing_known(close, lookup),
    };
    let finding = finding.with(close.barred_in_id, |finding, barred| {
        finding.at_most(Confidence::Possible).note(format!(
            "newer servers also refuse a client id with {barred:?}, and over WebSocket may close before their CONNACK says so"
        ))
    });
    finding.when(close.took_a_second, |finding| {
        finding.note("a close after one second also follows the takeover of a client id: check that no other device uses this one")
    })
}

fn others_connected(lookup: &Lookup) -> Finding {
    let summary = "the server dropped an MQTT client without a CONNACK, while others of its account stay connected";
    Finding::error(Cause::ClosedBeforeConnack, summary)
        .at_most(Confidence::Likely)
        .note("so the MQTT streams were set up; a connection limit, or no storage left for the session, closes in this way")
        .and(lookup_gaps(lookup))
        .fix("search the server's log for \"maximum\" or \"unable to connect\", where the reason is")
        .fix("check max_connections, of the server and of the account, and the storage in `nats account info`")
}

fn nothing_known(close: BareClose, lookup: &Lookup) -> Finding {
    let (confidence, reason) = if close.took_a_second {
        (Confidence::Possible, "either because its client id was just taken over or")
    } else {
        (Confidence::Likely, "probably")
    };
    let summary = format!(
        "the server dropped an MQTT client without a CONNACK, {reason} because it cannot set up the account's MQTT streams"
    );
    Finding::error(Cause::ClosedBeforeConnack, summary)
        .at_most(confidence)
        .note("the server tells the client no reason; a connection limit closes in the same way")
        .and(lookup_gaps(lookup))
        .fix("search the server's log for \"unable to connect\" or \"maximum\", where the reason is")
        .fix("check in `nats account info` that the account has JetStream, file storage, and room for five MQTT streams")
        .when(lookup.missing == Some(NoAnswer::Off), |finding| {
            finding.fix("run `proxy` or `collect` with --lookup, which names the stream and the limit")
        })
}

fn nothing_found(close: BareClose, survey: &Survey, assumed: bool) -> Finding {
    let summary = "the server dropped an MQTT client without a CONNACK, and the lookup found no cause in JetStream";
    Finding::error(Cause::ClosedBeforeConnack, summary)
        .and(lookup_source("the account's use of JetStream", survey.asked, assumed))
        .when(listened(survey, close.sent), |finding| {
            finding.note("no JetStream error for an MQTT stream was overheard in the lookup's account")
        })
        .fix("check max_connections, of the server and of the account; the server's log has the reason")
        .when(assumed, |finding| finding.fix("if the client is in another account, give --lookup a user of that one"))
}
