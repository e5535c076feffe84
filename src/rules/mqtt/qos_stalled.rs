use super::facts::device_facts;
use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::symptom::symptom;
use crate::rules::{Claim, Rule, causes};
use crate::time::{millis, spoken};
use crate::track::event::Event;
use crate::track::mqtt::event::{MqttEvent, QosPacket, QosStall};
use crate::track::servers::symptom::Harm;
use crate::wire::Side;

pub static RULE: Rule = Rule {
    id: "mqtt-qos-stalled",
    about: "An MQTT QoS 1 or 2 exchange stopped halfway",
    page: "QoS 1 is PUBLISH, PUBACK. QoS 2 is PUBLISH, PUBREC, PUBREL, PUBCOMP. An exchange is reported once it \
has waited `mqtt_qos_stall` (10 s) for its next packet on a connection that is still open. The fact \
`owed_by` says whose turn it is.",
    causes: Cause::DOCS,
    check,
};

causes![
    PubackMissing {
        id: "puback-missing",
        means: "A QoS 1 PUBLISH was not acknowledged.",
        fix: "Keep the client's network loop running and ack every message; if the server owes it, check JetStream.",
    },
    PubrecMissing {
        id: "pubrec-missing",
        means: "A QoS 2 PUBLISH was not acknowledged.",
        fix: "As for `puback-missing`.",
    },
    PubrelMissing {
        id: "pubrel-missing",
        means: "The publisher did not release a QoS 2 message, which may be held back until it does.",
        fix: "Keep the client's network loop running until the publish completes; if the server owes it, check `$MQTT_out`.",
    },
    PubcompMissing {
        id: "pubcomp-missing",
        means: "The release of a QoS 2 message was not confirmed.",
        fix: "As for `puback-missing`.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Mqtt(MqttEvent::Stalled(stall)) = event else { return Claim::Pass };
    let (cause, missing, previous, qos) = match stall.missing {
        QosPacket::Puback => (Cause::PubackMissing, "PUBACK", "PUBLISH", 1),
        QosPacket::Pubrec => (Cause::PubrecMissing, "PUBREC", "PUBLISH", 2),
        QosPacket::Pubrel => (Cause::PubrelMissing, "PUBREL", "PUBREC", 2),
        QosPacket::Pubcomp => (Cause::PubcompMissing, "PUBCOMP", "PUBREL", 2),
    };
    let (debtor, peer) = match stall.owed_by {
        Side::Client => ("client", "server"),
        Side::Server => ("server", "client"),
    };
    let waited = cx.at - stall.since;
    let topic = stall.topic.as_ref().map(|topic| format!(" on {topic}")).unwrap_or_default();
    let summary = format!(
        "the {debtor} has owed the {missing} of a QoS {qos} message{topic} for {}",
        spoken(waited)
    );
    let finding = Finding::warning(cause, summary)
        .fact("missing_packet", missing)
        .fact("owed_by", debtor)
        .fact("qos", qos)
        .fact("packet_id", stall.packet_id)
        .fact("topic", &stall.topic)
        .fact("waited_ms", millis(waited))
        .seen(stall.since, format!("the {peer} sent {previous} for packet {}", stall.packet_id))
        .when(stall.others > 0, |finding| {
            finding
                .note(format!("it is also awaited for {}", counted(stall.others, "later message")))
        });
    let (effect, fix) = advice(stall);
    let harm = (stall.owed_by == Side::Server).then_some(Harm::SideEffect);
    cx.report(
        finding
            .note(effect)
            .fix(fix)
            .and(device_facts(&stall.client))
            .and(symptom(stall.since, harm)),
    );
    Claim::Mine
}

/// What follows from the stall, and what to do.
fn advice(stall: &QosStall) -> (&'static str, &'static str) {
    match (stall.owed_by, stall.missing) {
        (Side::Client, QosPacket::Pubrel) => (
            "the server delivers a QoS 2 message to nobody until it is released",
            "keep the client's network loop running until the publish has completed, or publish at QoS 1",
        ),
        (Side::Client, _) => (
            "the server sends it again after its ack_wait (30 s by default), and stops delivering at max_ack_pending",
            "do not block the client's network loop in a message handler; with manual acks, ack every message",
        ),
        (Side::Server, QosPacket::Pubrel) => (
            "many clients hand a QoS 2 message to the application only once it is released",
            "the server sends PUBREL through a stream: check `nats stream info '$MQTT_out'` and the server's log",
        ),
        (Side::Server, _) => (
            "the client cannot know whether the message was stored",
            "the server answers once JetStream has: check `nats stream report --all` for MQTT streams without a leader, and the server's log",
        ),
    }
}
