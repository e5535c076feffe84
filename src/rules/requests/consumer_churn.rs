use crate::rules::context::Context;
use crate::rules::finding::{Finding, Severity};
use crate::rules::rates::{how_often, rate_facts};
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::requests::event::{CreatePattern, RequestEvent};

pub static RULE: Rule = Rule {
    id: "consumer-churn",
    about: "A client creates a consumer for each operation",
    page: "Every consumer costs the server memory and, in a cluster, a change of its metadata. One that is abandoned \
lingers until its `inactive_threshold`. Listing a bucket's keys or history creates one each time.

Reported at `consumer_churn_count` (20) creates on one stream by one connection within `rate_window` (10 s). It is \
only `info` when they differ in name or filter and all seem to be kept, as at start-up, or when each starts further on in \
the stream, as an ordered reader's do. Updates are not counted, nor \
are reads of objects, which have no other way.",
    causes: Cause::DOCS,
    check,
};

causes![CreatePerOperation {
    id: "create-per-operation",
    means: "Consumers are created, used once and dropped.",
    fix: "Keep one lasting consumer or watch.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Request(event) = event else { return Claim::Pass };
    let RequestEvent::ConsumersCreated { client, stream, rate, pattern } = &**event else {
        return Claim::Pass;
    };
    let stream = &stream.name;
    let summary =
        format!("{client} created a consumer on stream {stream} {}", how_often(*rate, cx.at));
    let severity =
        if *pattern == CreatePattern::Disposable { Severity::Warning } else { Severity::Info };
    let is_go = client.library.as_ref().is_some_and(|library| library.starts_with("go "));
    let finding = Finding::new(severity, Cause::CreatePerOperation, summary)
        .client(client)
        .fact("stream", stream)
        .and(rate_facts("consumers", *rate, cx.at))
        .note(match (pattern, stream.starts_with("KV_")) { (CreatePattern::Resuming, _) => "each starts further on, as when a library replaces an ordered consumer after a gap", (CreatePattern::Kept, _) => "they differ and none was seen to be dropped, so this may be start-up",
            (CreatePattern::Disposable, true) => "each call to list keys, read a history or start a watch creates one",
            (CreatePattern::Disposable, false) => {
                "each costs the server memory, and lingers until it is deleted or expires"
            }
        })
        .when(*pattern != CreatePattern::Kept && is_go && !stream.starts_with("KV_"), |finding| {
            finding.fix("read an ordered consumer with Consume or Messages: nats.go replaces it on every Next and Fetch")
        })
        .fix(match stream.strip_prefix("KV_") {
            Some(bucket) => {
                format!("keep one watch on bucket {bucket} and answer from what it has delivered")
            }
            None => {
                "create one consumer and keep its handle; read single messages with a direct get"
                    .to_owned()
            }
        });
    cx.report(finding);
    Claim::Mine
}
