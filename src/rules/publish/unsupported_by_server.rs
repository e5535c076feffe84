use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::writes::event::WriteEvent;
use crate::track::writes::features::Feature;

pub static RULE: Rule = Rule {
    id: "unsupported-by-server",
    about: "A publish uses a feature that the server's version ignores without an error",
    page: "A server stores headers that it does not know like any others, and acknowledges the message. The rule \
goes by the version in INFO, which is that of the server the client is connected to; a stream on another server, \
behind a leaf node or during an upgrade, may differ. It speaks once per connection and feature.",
    causes: Cause::DOCS,
    check,
};

causes![
    AtomicBatch {
        id: "atomic-batch",
        means: "`Nats-Batch-Id` before 2.12: each message is stored at once.",
        fix: UPGRADE,
    },
    CheckedSubject {
        id: "checked-subject",
        means: "`Nats-Expected-Last-Subject-Sequence-Subject` before 2.11: the message's own subject is checked.",
        fix: UPGRADE,
    },
    MessageTtl {
        id: "message-ttl",
        means: "`Nats-TTL` before 2.11: the message does not expire by it.",
        fix: UPGRADE,
    },
    Counter { id: "counter", means: "`Nats-Incr` before 2.12: nothing is added up.", fix: UPGRADE },
    Schedule {
        id: "schedule",
        means: "`Nats-Schedule` before 2.12: nothing is scheduled.",
        fix: UPGRADE,
    },
    FastIngest {
        id: "fast-ingest",
        means: "A fast-ingest batch before 2.14: gaps go unnoticed.",
        fix: UPGRADE,
    },
];

const UPGRADE: &str = "Upgrade the server, or do without the feature.";

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Write(WriteEvent::Unsupported { client, feature, subject }) = event else {
        return Claim::Pass;
    };
    let (cause, consequence, meanwhile) = match feature {
        Feature::AtomicBatch => (
            Cause::AtomicBatch,
            "each message is stored at once, and the batch is not atomic",
            "put what must be stored together into one message",
        ),
        Feature::CheckedSubject => (
            Cause::CheckedSubject,
            "the expected sequence is checked against the message's own subject",
            "check the message's own subject, or the whole stream with Nats-Expected-Last-Sequence",
        ),
        Feature::MessageTtl => {
            (Cause::MessageTtl, "the message will not expire by it", "use the stream's max_age")
        }
        Feature::Counter => (
            Cause::Counter,
            "nothing is added up",
            "keep the count in a KV key, and update it by revision",
        ),
        Feature::Schedule => (
            Cause::Schedule,
            "the message is stored and nothing is scheduled",
            "publish it when it is due",
        ),
        Feature::FastIngest => (
            Cause::FastIngest,
            "each message is a plain publish, with no flow control or gap detection",
            "use asynchronous publishes",
        ),
    };
    let version = client.server.version.as_deref().unwrap_or_default();
    let ignored = feature.header().unwrap_or("fast-ingest reply subjects");
    let finding =
        Finding::warning(cause, format!("nats-server {version} ignores {ignored}: {consequence}"))
            .client(client)
            .fact("subject", subject)
            .fact("header", feature.header())
            .fact("server_version", version)
            .fact("required_version", feature.since().to_string())
            .seen(cx.at, format!("a publish to {subject} used it"))
            .when(!client.server.jetstream, |finding| {
                finding.at_most(Confidence::Possible).note(
                    "this server has no JetStream itself, and the one with the stream may be newer",
                )
            })
            .fix(format!(
                "upgrade to nats-server {} or later; until then, {meanwhile}",
                feature.since()
            ));
    cx.report(finding);
    Claim::Mine
}
