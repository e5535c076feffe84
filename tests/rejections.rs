//! Refused publishes and configuration changes, made live through the proxy.

mod support;

use async_nats::jetstream::{self, consumer, kv};
use async_nats::{Client, HeaderMap};
use futures_util::StreamExt;
use serde_json::{Value, json};
use support::{Cluster, Generation, Proxy, Server, eventually, merged};

const LAST: &str = "Nats-Expected-Last-Sequence";
const SUBJ: &str = "Nats-Expected-Last-Subject-Sequence";
const CHECK: &str = "Nats-Expected-Last-Subject-Sequence-Subject";
const ROLLUP: &str = "Nats-Rollup";
const MSG_ID: &str = "Nats-Msg-Id";
const COMMIT: (&str, &str) = ("Nats-Batch-Commit", "1");

type Headers<'a> = &'a [(&'a str, &'a str)];

fn header_map(headers: Headers<'_>) -> HeaderMap {
    let mut map = HeaderMap::new();
    headers.iter().for_each(|(key, value)| map.insert(*key, *value));
    map
}

async fn publish(client: &Client, subject: &str, headers: Headers<'_>) -> Value {
    let reply = client
        .request_with_headers(subject.to_owned(), header_map(headers), "x".into())
        .await
        .unwrap();
    serde_json::from_slice(&reply.payload).unwrap_or_default()
}

async fn api(client: &Client, operation: &str, body: Value) -> Value {
    let reply =
        client.request(format!("$JS.API.{operation}"), body.to_string().into()).await.unwrap();
    serde_json::from_slice(&reply.payload).unwrap()
}

/// Creates or updates a stream that takes `<name in lower case>.>`.
async fn stream(client: &Client, verb: &str, name: &str, config: Value) -> Value {
    let config =
        merged(json!({"name": name, "subjects": [format!("{}.>", name.to_lowercase())]}), config);
    api(client, &format!("STREAM.{verb}.{name}"), config).await
}

async fn frame(
    client: &Client,
    id: &str,
    number: usize,
    subject: &str,
    more: Headers<'_>,
) -> Value {
    let number = number.to_string();
    publish(
        client,
        subject,
        &[&[("Nats-Batch-Id", id), ("Nats-Batch-Sequence", &*number)], more].concat(),
    )
    .await
}

/// Sends the messages as a batch and commits with the last.
async fn batch(client: &Client, id: &str, messages: &[(&str, Headers<'_>)]) -> Value {
    let mut reply = Value::Null;
    for (number, (subject, headers)) in (1..).zip(messages) {
        let commit = if number == messages.len() { &[COMMIT][..] } else { &[] };
        reply = frame(client, id, number, subject, &[headers, commit].concat()).await;
    }
    reply
}

async fn expect_for_batch(proxy: &Proxy, id: &str, rule: &str, cause: &str, facts: Value) {
    let found = proxy
        .expect_where(id, |found| found.rule() == rule && found.0["facts"]["batch_id"] == id)
        .await;
    assert_eq!(found.cause(), cause, "{}", found.0);
    found.assert_facts(facts);
}

#[tokio::test]
async fn clashes_within_a_batch_are_named_and_their_fixes_pass() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let app = proxy.connect("till").await;
    stream(&app, "CREATE", "TILL", json!({"allow_atomic": true, "allow_rollup_hdrs": true})).await;
    publish(&app, "till.z", &[(MSG_ID, "old")]).await;
    type Case<'a> = (&'a str, &'a str, Headers<'a>, Headers<'a>, &'a str);
    let cases: [Case<'_>; 9] = [
        ("wrong-last-sequence", "subject-written-earlier-in-batch", &[], &[(SUBJ, "0")], "till.a"),
        (
            "wrong-last-sequence",
            "last-sequence-not-first-in-batch",
            &[(LAST, "1")],
            &[(LAST, "1")],
            "till.b",
        ),
        (
            "wrong-last-sequence",
            "wildcard-check-counts-batch-writes",
            &[],
            &[(SUBJ, "2"), (CHECK, "till.*")],
            "till.b",
        ),
        ("rollup-rejected", "rollup-after-write-in-batch", &[], &[(ROLLUP, "SUB")], "till.a"),
        ("rollup-rejected", "rollup-all-not-first-in-batch", &[], &[(ROLLUP, "all")], "till.b"),
        ("rollup-rejected", "invalid-value", &[], &[(ROLLUP, "yes")], "till.b"),
        ("batch-rejected", "duplicate-id-in-batch", &[(MSG_ID, "m")], &[(MSG_ID, "m")], "till.b"),
        ("batch-rejected", "id-already-stored", &[(MSG_ID, "new")], &[(MSG_ID, "old")], "till.b"),
        (
            "batch-rejected",
            "unsupported-header",
            &[],
            &[("Nats-Expected-Last-Msg-Id", "old")],
            "till.b",
        ),
    ];
    for (rule, cause, first, second, subject) in cases {
        batch(&app, cause, &[("till.a", first), (subject, second), ("till.c", &[])]).await;
        let facts = json!({"subject": subject, "batch_sequence": 2, "stream": "TILL"});
        expect_for_batch(&proxy, cause, rule, cause, facts.clone()).await;
        if !matches!(cause, "wildcard-check-counts-batch-writes" | "id-already-stored") {
            expect_for_batch(&proxy, cause, "batch-conflict", cause, facts).await;
        }
    }

    let first: Headers<'_> = &[(SUBJ, "0"), (LAST, "1"), (ROLLUP, "sub")];
    let fixed =
        batch(&app, "fixed", &[("till.a", first), ("till.a", &[(SUBJ, "1"), (CHECK, "till.*")])])
            .await;
    assert_eq!(fixed["count"], 2);
    assert!(!proxy.stop().stdout.contains(r#""batch_id":"fixed""#));
}

#[tokio::test]
async fn badly_framed_batches_are_explained() {
    let limits = "limits { batch { max_msgs: 3, max_inflight_per_stream: 1, timeout: 1s } }";
    let server = Server::builder().jetstream(limits).start();
    let proxy = Proxy::start(&server);
    let app = proxy.connect("loader").await;
    for name in ["A", "B", "C", "D"] {
        stream(&app, "CREATE", name, json!({"allow_atomic": name != "D"})).await;
    }
    let rejected =
        async |id, cause, facts| expect_for_batch(&proxy, id, "batch-rejected", cause, facts).await;

    frame(&app, "off", 1, "d.1", &[]).await;
    rejected("off", "atomic-disabled", json!({"stream": "D"})).await;
    batch(&app, "big", &[("a.1", &[][..]); 4]).await;
    rejected("big", "too-large", json!({"limit": 3})).await;
    frame(&app, "late", 2, "a.1", &[]).await;
    rejected("late", "sequence-gap", json!({"missing_batch_sequence": 1})).await;
    frame(&app, "none", 1, "a.1", &[("Nats-Batch-Commit", "eob")]).await;
    rejected("none", "empty", json!({})).await;
    frame(&app, "yes", 1, "a.1", &[("Nats-Batch-Commit", "yes")]).await;
    rejected("yes", "invalid-commit", json!({"value": "yes"})).await;
    batch(&app, "wide", &[("c.1", &[]), ("b.1", &[])]).await;
    rejected("wide", "spans-streams", json!({"stream": "B", "conflicting_stream": "C"})).await;

    let mut advisories =
        app.subscribe("$JS.EVENT.ADVISORY.STREAM.BATCH_ABANDONED.B").await.unwrap();
    frame(&app, "slow", 1, "b.1", &[]).await;
    advisories.next().await.unwrap();
    frame(&app, "slow", 2, "b.1", &[COMMIT]).await;
    rejected("slow", "expired", json!({"batch_sequence": 2})).await;

    let mut leaver = proxy.raw("leaver").await;
    leaver.request("a.1", &[("Nats-Batch-Id", "left"), ("Nats-Batch-Sequence", "1")], "x").await;
    drop(leaver);
    expect_for_batch(
        &proxy,
        "left",
        "batch-abandoned",
        "closed-before-commit",
        json!({"messages": 1}),
    )
    .await;
}

#[tokio::test]
async fn stale_checks_and_rollups_are_explained_on_every_generation() {
    for generation in Generation::all() {
        let server = Server::builder().generation(generation).start();
        let proxy = Proxy::start(&server);
        let (app, rival) = (proxy.connect("app").await, proxy.connect("rival").await);
        stream(&app, "CREATE", "LOG", json!({})).await;
        stream(&app, "CREATE", "LAW", json!({"deny_purge": true})).await;
        stream(&app, "CREATE", "TOP", json!({"allow_rollup_hdrs": true})).await;
        publish(&app, "log.a", &[]).await;
        publish(&rival, "log.a", &[(MSG_ID, "m")]).await;
        let cases: [(&str, Headers<'_>, &str, &str, Value); 7] = [
            (
                "log.a",
                &[(SUBJ, "1")],
                "wrong-last-sequence",
                "subject-moved-on",
                json!({"other_client": "rival"}),
            ),
            (
                "log.b",
                &[(LAST, "1")],
                "wrong-last-sequence",
                "stream-moved-on",
                json!({"actual": 2}),
            ),
            (
                "log.b",
                &[(SUBJ, "2")],
                "wrong-last-sequence",
                "subject-has-no-messages",
                json!({"expected": 2}),
            ),
            (
                "log.a",
                &[(SUBJ, "2.0")],
                "wrong-last-sequence",
                "check-not-a-number",
                json!({"header": SUBJ}),
            ),
            ("log.b", &[(MSG_ID, "m")], "duplicate-dropped", "id-reused", json!({"sequence": 2})),
            (
                "log.a",
                &[(ROLLUP, "sub")],
                "rollup-rejected",
                "rollups-not-allowed",
                json!({"stream": "LOG"}),
            ),
            (
                "law.a",
                &[(ROLLUP, "sub")],
                "rollup-rejected",
                "purge-denied",
                json!({"stream": "LAW"}),
            ),
        ];
        for (subject, headers, rule, cause, facts) in cases {
            publish(&app, subject, headers).await;
            proxy
                .expect(rule, cause)
                .await
                .assert_facts(facts)
                .assert_facts(json!({"subject": subject}));
        }
        // Older servers never answer this one.
        let _replies = app.subscribe("replies").await.unwrap();
        let invalid = header_map(&[(ROLLUP, "subject")]);
        app.publish_with_reply_and_headers("top.a", "replies", invalid, "x".into()).await.unwrap();
        proxy
            .expect("rollup-rejected", "invalid-value")
            .await
            .assert_facts(json!({"value": "subject"}));
        proxy.stop().assert_only(&["wrong-last-sequence", "duplicate-dropped", "rollup-rejected"]);
    }
}

#[tokio::test]
async fn a_batch_is_not_atomic_on_an_older_server() {
    for generation in Generation::all().filter(|generation| *generation != Generation::Latest) {
        let server = Server::builder().generation(generation).start();
        let proxy = Proxy::start(&server);
        let app = proxy.connect("app").await;
        stream(&app, "CREATE", "LOG", json!({})).await;
        assert_eq!(frame(&app, "tx", 1, "log.a", &[]).await["seq"], 1);
        frame(&app, "tx", 2, "log.a", &[(SUBJ, "1")]).await;
        proxy
            .expect("unsupported-by-server", "atomic-batch")
            .await
            .assert_facts(json!({"required_version": "2.12"}));
        assert_eq!(proxy.stop().diagnoses.len(), 1);
    }
}

#[tokio::test]
async fn kv_conflicts_are_told_from_a_create_after_a_delete() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let config = kv::Config { bucket: "seats".into(), ..Default::default() };
    let direct =
        jetstream::new(server.connect("direct").await).create_key_value(config).await.unwrap();
    let bucket = jetstream::new(proxy.connect("app").await).get_key_value("seats").await.unwrap();
    direct.put("row.1", "x".into()).await.unwrap();
    direct.delete("row.1").await.unwrap();
    let revision = bucket.create("row.1", "x".into()).await.unwrap();

    bucket.create("row.1", "y".into()).await.unwrap_err();
    bucket.update("row.1", "y".into(), 1).await.unwrap_err();
    let facts = json!({"bucket": "seats", "key": "row.1", "actual": revision});
    proxy.expect("wrong-last-sequence", "kv-key-exists").await.assert_facts(facts.clone());
    proxy.expect("wrong-last-sequence", "kv-stale-revision").await.assert_facts(facts);
    assert_eq!(proxy.stop().diagnoses.len(), 2);
}

#[tokio::test]
async fn a_check_behind_an_own_write_is_explained_on_a_cluster() {
    let cluster = Cluster::start();
    let proxy = Proxy::builder(cluster.upstream()).start();
    let app = proxy.connect("app").await;
    let created = async || {
        stream(&app, "CREATE", "R", json!({"num_replicas": 3})).await["config"].as_object().cloned()
    };
    eventually(created).await.unwrap();
    // Both writes must reach the leader within one round of replication, which takes some tries.
    let overtook = async || {
        let subject = format!("r.{}", fastrand::u64(..));
        let (_, second) =
            tokio::join!(publish(&app, &subject, &[]), publish(&app, &subject, &[(SUBJ, "0")]));
        (second["error"]["err_code"] == 10164).then_some(subject)
    };
    let subject = eventually(overtook).await.unwrap();
    proxy
        .expect("wrong-last-sequence", "own-write-in-flight")
        .await
        .assert_facts(json!({"subject": subject}));
}

#[tokio::test]
async fn refused_consumer_changes_show_both_values_on_every_generation() {
    for generation in Generation::all() {
        let server = Server::builder().generation(generation).start();
        let proxy = Proxy::start(&server);
        let app = proxy.connect("deploy").await;
        stream(&app, "CREATE", "JOBS", json!({})).await;
        publish(&app, "jobs.a", &[]).await;
        let stored = json!({"durable_name": "w", "ack_policy": "explicit", "deliver_policy": "by_start_sequence", "opt_start_seq": 1});
        let change = async |fields| {
            let body = json!({"stream_name": "JOBS", "config": merged(stored.clone(), fields)});
            api(&app, "CONSUMER.DURABLE.CREATE.JOBS.w", body).await
        };
        change(json!({})).await;
        let jobs = jetstream::new(app.clone()).get_stream("JOBS").await.unwrap();
        let mut worker: consumer::PullConsumer = jobs.get_consumer("w").await.unwrap();
        let job =
            worker.fetch().max_messages(1).messages().await.unwrap().next().await.unwrap().unwrap();
        job.double_ack().await.unwrap();
        eventually(async || {
            (worker.info().await.unwrap().ack_floor.stream_sequence == 1).then_some(())
        })
        .await
        .unwrap();

        let moved = json!({"field": "opt_start_seq", "current": 1, "requested": 7, "also_changed": ["replay_policy"], "resume_sequence": 2});
        for (fields, cause, facts) in [
            (
                json!({"opt_start_seq": 7, "replay_policy": "original"}),
                "start-position-changed",
                moved,
            ),
            (
                json!({"ack_policy": "all"}),
                "fixed-setting-changed",
                json!({"current": "explicit", "ack_floor": 1}),
            ),
            (
                json!({"opt_start_seq": 0}),
                "field-omitted",
                json!({"field": "opt_start_seq", "current": 1}),
            ),
            (json!({"deliver_subject": "out"}), "push-pull-switch", json!({"requested": "out"})),
        ] {
            change(fields).await;
            proxy.expect("immutable-consumer-field", cause).await.assert_facts(facts);
        }
        assert!(change(json!({"max_deliver": 4})).await["error"].is_null());
        assert_eq!(proxy.stop().diagnoses.len(), 4);
    }
}

#[tokio::test]
async fn refused_stream_changes_show_both_values_on_every_generation() {
    for generation in Generation::all() {
        let server = Server::builder().generation(generation).start();
        let proxy = Proxy::start(&server);
        let app = proxy.connect("deploy").await;
        let stored = json!({"storage": "memory", "deny_delete": true});
        stream(&app, "CREATE", "LOG", stored.clone()).await;
        for (verb, name, fields, cause, facts) in [
            (
                "UPDATE",
                "LOG",
                json!({"storage": "file"}),
                "fixed-setting-changed",
                json!({"current": "memory"}),
            ),
            (
                "UPDATE",
                "LOG",
                json!({"deny_delete": false}),
                "one-way-setting-turned-off",
                json!({"requested": false}),
            ),
            (
                "UPDATE",
                "LOG",
                json!({"deny_delete": null}),
                "field-omitted",
                json!({"field": "deny_delete"}),
            ),
            (
                "CREATE",
                "LOG",
                json!({"max_age": 3_600_000_000_000u64}),
                "create-on-existing",
                json!({"field": "max_age"}),
            ),
            (
                "CREATE",
                "EU",
                json!({"subjects": ["log.eu"]}),
                "subject-overlap",
                json!({"conflicting_stream": "LOG"}),
            ),
        ] {
            stream(&app, verb, name, merged(stored.clone(), fields)).await;
            proxy.expect("immutable-stream-field", cause).await.assert_facts(facts);
        }
        assert_eq!(proxy.stop().diagnoses.len(), 5);
    }
}
