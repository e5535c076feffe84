use std::time::Duration;

use serde_json::json;

use crate::rules::change::Change;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Detail, Finding, Severity};
use crate::rules::in_force::{config_source, config_source_or_gap};
use crate::rules::{Claim, Rule, causes};
use crate::time::{millis, nanos, spoken};
use crate::track::base::ids::{Realm, StreamId};
use crate::track::buckets::{BucketEvent, Expiring, ExpiryFault};
use crate::track::event::Event;
use crate::wire::handshake::Release;
use crate::wire::jetstream::kv;

pub static RULE: Rule = Rule {
    id: "kv-expiry-suspect",
    about: "A key expires without its watcher knowing, or no longer expires",
    page: "A key that reaches its bucket's `max_age` is removed without a word, unless the bucket has \
`subject_delete_marker_ttl`. That is a notice, once for each bucket, and a warning when a get then misses a key that a \
watcher was left holding.

A `Nats-TTL` belongs to one value, and not to its key. A write without one over a value that has not yet expired makes \
the key permanent, unless the bucket has a `max_age`. It is a notice if the bucket's configuration was not seen.",
    causes: Cause::DOCS,
    check,
};

causes![
    WatcherNotTold {
        id: "watcher-not-told",
        means: "A value expired by `max_age`, and its watcher was sent nothing.",
        fix: "Set `allow_msg_ttl` and `subject_delete_marker_ttl`, from 2.11 on.",
    },
    TtlDroppedByUpdate {
        id: "ttl-dropped-by-update",
        means: "A value with a TTL was overwritten by one without.",
        fix: "Send the TTL with every write.",
    },
];

const CONFIG: &str = "the bucket's configuration";

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Bucket(event) = event else { return Claim::Pass };
    let BucketEvent { client, subject, fault } = &**event;
    let Some((bucket, key)) = subject.strip_prefix("$KV.").and_then(|it| it.split_once('.')) else {
        return Claim::Mine;
    };
    let id = StreamId { realm: Realm::OWN, name: kv::stream_of(bucket) };
    let named = |finding: Finding| {
        finding.fact("bucket", bucket).fact("key", key).about(format!("bucket {bucket}"))
    };
    let untold = |severity, value| {
        not_told(severity, bucket, key, value)
            .and(markers(&id, value, cx))
            .and(named)
            .with(cx.account.configs.stream(&id), |finding, known| {
                finding.and(config_source(CONFIG, known))
            })
    };
    match fault {
        // The answer lets the next values be judged.
        ExpiryFault::Unconfigured => cx.with_stream(client, id, |_, _| {}),
        ExpiryFault::Outlived(value) => {
            let finding = untold(Severity::Info, value);
            cx.report_once(format!("{:?} {:?} {bucket}", client.system, client.account), finding);
        }
        ExpiryFault::Missed(value) => {
            let finding = untold(Severity::Warning, value);
            cx.report(
                finding
                    .involving(client)
                    .seen(cx.at, format!("a get by {client} found no such key")),
            );
        }
        ExpiryFault::TtlDropped(before) => {
            let ttl = spoken(before.lifetime);
            let summary = format!(
                "key {key} of bucket {bucket} had a TTL of {ttl}, and a write without one has cancelled it"
            );
            let mut finding = Finding::warning(Cause::TtlDroppedByUpdate, summary)
                .and(named)
                .client(client)
                .involving(&before.client)
                .seen(before.at, format!("{} wrote it with Nats-TTL", before.client))
                .seen(cx.at, format!("{client} wrote it without"))
                .fix(format!("send Nats-TTL with every write; if the library's put and update take none, publish to {subject} with that header"));
            cx.with_stream(client, id, move |cx, stored| {
                match stored.as_ref().map(|known| known.info.config.max_age.get()) {
                    Ok(Some(_)) => return,
                    Ok(None) => {
                        finding =
                            finding.note("the bucket has no max_age, so the key now stays for good")
                    }
                    Err(_) => finding.severity = Severity::Info,
                }
                cx.report(finding.and(config_source_or_gap(CONFIG, &stored)));
            });
        }
    }
    Claim::Mine
}

fn not_told(severity: Severity, bucket: &str, key: &str, value: &Expiring) -> Finding {
    let Expiring { client, at, lifetime } = value;
    let summary = format!(
        "key {key} of bucket {bucket} expired after {}, and its watcher {client} was not told",
        spoken(*lifetime)
    );
    Finding::new(severity, Cause::WatcherNotTold, summary)
        .at_most(Confidence::Likely)
        .client(client)
        .fact("max_age_ms", millis(*lifetime))
        .seen(*at, "the watcher was sent the key's last value")
        .note("max_age removes a key without a marker, so a watcher goes on believing in it")
}

fn markers(id: &StreamId, value: &Expiring, cx: &Context<'_>) -> impl Detail {
    let stored = cx.account.configs.stream(id).map(|known| &*known.info);
    // The server keeps a marker for no less than a second.
    let ttl = value.lifetime.max(Duration::from_secs(1));
    let mut edit = Change::update_stream(
        id,
        stored,
        json!({"allow_msg_ttl": true, "subject_delete_marker_ttl": nanos(ttl)}),
    );
    if value.client.server.is_older_than_patch(Release(2, 11), 2) {
        edit = edit.refused("before 2.11.2".into());
    }
    move |finding: Finding| {
        finding
            .fix_by(
                format!(
                    "have it leave a marker, which libraries call the limit marker TTL: {edit}"
                ),
                edit,
            )
            .fix("or let the watcher drop each value once it is older than max_age")
    }
}
