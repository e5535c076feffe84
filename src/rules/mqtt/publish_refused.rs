use super::facts::device_facts;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::mqtt::event::{BarredTopic, MqttEvent};

pub static RULE: Rule = Rule {
    id: "mqtt-publish-refused",
    about: "The server dropped an MQTT client because of the topic that it published to",
    page: "MQTT 3.1.1 has no way to refuse a PUBLISH, so the server closes the connection. It does so for a topic with \
white space, a wildcard or a NUL, and before 2.10 for one with a dot. The rule needs the close to follow within 1 s. \
A dot is blamed only if it is the connection's first, and the server is not known to be newer.",
    causes: Cause::DOCS,
    check,
};

causes![InvalidTopic {
    id: "invalid-topic",
    means: "The topic has a character that the server cannot put in a subject.",
    fix: "Replace the character, in publishers and subscribers alike.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Mqtt(MqttEvent::PublishRefused(barred)) = event else { return Claim::Pass };
    let BarredTopic { client, topic, character, sent } = barred;
    let what = match character {
        ' ' => "a space".into(),
        '.' => "a dot".into(),
        '+' | '#' => format!("the wildcard {character}"),
        _ => format!("the character {character:?}"),
    };
    let summary =
        format!("{client} was disconnected for publishing to \"{topic}\", which has {what}");
    let finding = Finding::error(Cause::InvalidTopic, summary)
        .fact("topic", topic)
        .seen(*sent, "the PUBLISH was sent")
        .seen(cx.at, "the server closed the connection")
        .note(
            "the message is lost; a client that sends it again after reconnecting is dropped again",
        )
        .fix(format!(
            "replace {what} in the topic, for example with _, in publishers and subscribers alike"
        ))
        .when(*character == '.', |finding| {
            finding
                .at_most(Confidence::Likely)
                .fix("or upgrade to nats-server 2.10 or later, which takes dots")
        });
    cx.report(finding.and(device_facts(client)));
    Claim::Mine
}
