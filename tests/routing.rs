//! Stored messages that go missing or come twice on a real server, although every call succeeds.

mod support;

use std::time::Duration;

use serde_json::{Value, json};
use support::{Proxy, Raw, Server, merged};
use tokio::time::sleep;

const DISCARDED: &str = "message-discarded";
const FILTER: &str = "consumer-filter-suspect";
const DUPLICATE: &str = "duplicate-delivery";

/// A client of stream `S`, which takes `s.>`.
struct App(Raw);

impl App {
    async fn with_stream(proxy: &Proxy, config: Value) -> Self {
        let mut app = Self(proxy.raw("app").await);
        app.0.create_stream("S", merged(json!({"subjects": ["s.>"]}), config)).await;
        app
    }

    async fn api(&mut self, operation: &str, body: Value) -> Value {
        let reply = self.0.api(operation, body).await;
        assert!(reply.get("error").is_none(), "{reply}");
        reply
    }

    async fn consumer(&mut self, name: &str, config: Value) {
        let config = merged(json!({"durable_name": name, "ack_policy": "explicit"}), config);
        self.api(
            &format!("CONSUMER.CREATE.S.{name}"),
            json!({"stream_name": "S", "config": config}),
        )
        .await;
    }

    async fn publish(&mut self, subject: &str, count: usize) {
        for _ in 0..count {
            assert!(self.0.request(subject, &[], [b'x'; 100]).await.json().get("error").is_none());
        }
    }

    /// Acks all that waits, and returns how much that was.
    async fn drain(&mut self, consumer: &str) -> u64 {
        let (pull, mut count) = (format!("$JS.API.CONSUMER.MSG.NEXT.S.{consumer}"), 0);
        loop {
            let inbox = self.0.inbox().await;
            self.0.publish(&format!("{pull} {inbox}"), &[], r#"{"batch":1,"no_wait":true}"#).await;
            let Some(ack) = self.0.message().await.reply else { return count };
            self.0.request(&ack, &[], "+ACK").await;
            count += 1;
        }
    }

    /// Subscribes to a deliver subject.
    async fn listen(&mut self, subject: &str) {
        self.0.subscribe(subject).await;
        self.0.flush().await;
    }

    async fn ack_next(&mut self, count: usize) {
        for _ in 0..count {
            let ack = self.0.message().await.reply.expect("a delivery");
            self.0.publish(&ack, &[], "+ACK").await;
        }
    }
}

async fn start(stream: Value) -> (Server, Proxy, App) {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let app = App::with_stream(&proxy, stream).await;
    (server, proxy, app)
}

#[tokio::test]
async fn counts_what_each_limit_takes_from_a_consumer() {
    for (stream, cause) in [
        (json!({"max_msgs": 7}), "limit-before-read"),
        (json!({"max_bytes": 1000}), "limit-before-read"),
        (json!({"max_bytes": 1000, "storage": "memory"}), "limit-before-read"),
        (json!({"max_msgs": 7, "retention": "workqueue"}), "limit-before-read"),
        (json!({"max_msgs_per_subject": 3, "discard": "new"}), "per-subject-limit"),
    ] {
        let (_server, proxy, mut app) = start(stream).await;
        app.consumer("c", json!({"filter_subject": "s.a"})).await;
        for _ in 0..10 {
            app.publish("s.a", 1).await;
            app.publish("s.b", 1).await;
        }
        let lost = 10 - app.drain("c").await;
        let of_consumer =
            |it: &support::Diagnosis| it.is(DISCARDED, cause) && it.0["facts"]["consumer"] == "c";
        proxy
            .expect_where(cause, of_consumer)
            .await
            .assert_facts(json!({"messages": lost, "subject": "s.a"}));
    }
}

#[tokio::test]
async fn messages_expire_while_their_consumer_is_away() {
    let (_server, proxy, mut app) = start(json!({"max_age": 300_000_000})).await;
    app.consumer("c", json!({})).await;
    app.publish("s.a", 3).await;
    while app.api("STREAM.INFO.S", Value::Null).await["state"]["messages"] != 0 {
        sleep(Duration::from_millis(100)).await;
    }
    proxy
        .expect(DISCARDED, "expired-unread")
        .await
        .assert_facts(json!({"messages": 3, "max_age_ms": 300}));
}

#[tokio::test]
async fn a_purge_and_a_rollup_are_notices() {
    let (_server, proxy, mut app) = start(json!({"allow_rollup_hdrs": true})).await;
    app.consumer("a", json!({"filter_subject": "s.a"})).await;
    app.consumer("b", json!({"filter_subject": "s.b"})).await;
    app.publish("s.a", 4).await;
    app.publish("s.b", 2).await;
    app.api("STREAM.PURGE.S", json!({"filter": "s.a", "keep": 1})).await;
    app.0.request("s.b", &[("Nats-Rollup", "sub")], "all").await;
    assert_eq!((app.drain("a").await, app.drain("b").await), (1, 1));
    for (how, count) in [("purged", 3), ("rollup", 2)] {
        proxy
            .expect_where(how, |it| it.summary().contains(how))
            .await
            .assert_facts(json!({"messages": count}));
    }
    proxy.stop().assert_quiet();
}

#[tokio::test]
async fn a_lookup_shows_that_an_interest_stream_made_elsewhere_has_no_consumer() {
    let server = Server::start();
    let stream = json!({"subjects": ["s.>"], "retention": "interest"});
    Raw::connect(server.addr(), json!({})).await.create_stream("S", stream).await;
    let proxy =
        Proxy::builder(server.addr()).flag("--lookup", server.url()).start_with_lookups(1).await;
    let mut app = App(proxy.raw("app").await);
    app.publish("s.a", 2).await;
    let is_proven =
        |it: &support::Diagnosis| it.is(DISCARDED, "no-interest") && it.severity() == "error";
    proxy
        .expect_where("no-interest", is_proven)
        .await
        .assert_facts(json!({"subject": "s.a", "messages": 2}));
}

#[tokio::test]
async fn an_interest_stream_drops_core_publishes_too() {
    let (_server, proxy, mut app) = start(json!({"retention": "interest"})).await;
    app.0.publish("s.a", &[], "early").await;
    while app.api("STREAM.INFO.S", Value::Null).await["state"]["last_seq"] != 1 {}
    proxy.expect(DISCARDED, "no-interest").await.assert_facts(json!({"messages": 1}));
}

#[tokio::test]
async fn an_interest_stream_drops_what_a_deleted_consumer_had_not_read() {
    let (_server, proxy, mut app) = start(json!({"retention": "interest"})).await;
    app.consumer("c", json!({})).await;
    app.publish("s.a", 3).await;
    app.api("CONSUMER.DELETE.S.c", Value::Null).await;
    app.consumer("c", json!({})).await;
    proxy.expect(DISCARDED, "interest-ended").await.assert_facts(json!({"messages": 3}));
}

#[tokio::test]
async fn filters_that_take_nothing() {
    let transform = json!({"subject_transform": {"src": "s.>", "dest": "t.>"}});
    let (_server, proxy, mut app) = start(transform).await;
    app.publish("s.eu.new", 1).await;
    for (name, filter) in [("before", "s.>"), ("glob", "t.eu*"), ("star", "t.*")] {
        app.consumer(name, json!({"filter_subject": filter})).await;
        assert_eq!(app.drain(name).await, 0);
    }
    proxy.expect(FILTER, "matches-no-stream-subject").await.assert_says("subject_transform");
    proxy.expect(FILTER, "wildcard-inside-token").await.assert_facts(json!({"consumer": "glob"}));
    proxy.expect(FILTER, "matches-no-message").await.assert_facts(json!({"subject": "t.eu.new"}));
}

#[tokio::test]
async fn filters_that_change() {
    let (_server, proxy, mut app) = start(json!({})).await;
    app.consumer("c", json!({"filter_subject": "s.a"})).await;
    app.publish("s.b", 2).await;
    app.publish("s.a", 1).await;
    assert_eq!(app.drain("c").await, 1);
    let mut other = App(proxy.raw("other").await);
    other.consumer("c", json!({"filter_subject": "s.b"})).await;
    // Pulls in quick succession count as one.
    sleep(Duration::from_millis(200)).await;
    assert_eq!(app.drain("c").await, 0);
    proxy
        .expect(FILTER, "widened-after-skip")
        .await
        .assert_facts(json!({"subject": "s.b", "messages": 2}));
    proxy
        .expect(FILTER, "replaced-while-in-use")
        .await
        .assert_facts(json!({"previous_filter": "s.a"}));
}

#[tokio::test]
async fn acked_messages_come_again_from_a_new_consumer() {
    let (_server, proxy, mut app) = start(json!({})).await;
    app.publish("s.a", 2).await;
    for _ in 0..2 {
        app.consumer("c", json!({})).await;
        assert_eq!(app.drain("c").await, 2);
        app.api("CONSUMER.DELETE.S.c", Value::Null).await;
    }
    proxy.expect(DUPLICATE, "durable-recreated").await.assert_facts(json!({"consumer": "c"}));

    let mut replicas = Vec::new();
    for name in ["one", "two"] {
        let mut replica = App(proxy.raw("replica").await);
        replica.consumer(name, json!({"durable_name": null, "name": name})).await;
        assert_eq!(replica.drain(name).await, 2);
        replicas.push(replica);
    }
    proxy
        .expect(DUPLICATE, "consumer-per-replica")
        .await
        .assert_facts(json!({"client_name": "replica"}));
    replicas.clear();
    sleep(Duration::from_millis(500)).await;
    let mut restarted = App(proxy.raw("replica").await);
    restarted.consumer("three", json!({"durable_name": null, "name": "three"})).await;
    assert_eq!(restarted.drain("three").await, 2);
    proxy
        .expect(DUPLICATE, "ephemeral-after-restart")
        .await
        .assert_facts(json!({"consumer": "three"}));
}

#[tokio::test]
async fn deliver_subjects_that_are_shared() {
    let (_server, proxy, mut app) = start(json!({})).await;
    let (mut one, mut two) = (App(proxy.raw("one").await), App(proxy.raw("two").await));
    for (name, filter, subject) in [("a", "s.a", "out"), ("b", "s.a", "out"), ("c", "s.c", "both")]
    {
        app.consumer(name, json!({"filter_subject": filter, "deliver_subject": subject})).await;
    }
    one.listen("out").await;
    one.listen("both").await;
    two.listen("both").await;
    app.publish("s.a", 1).await;
    app.publish("s.c", 4).await;
    one.ack_next(6).await;
    two.ack_next(4).await;
    proxy
        .expect(DUPLICATE, "shared-deliver-subject")
        .await
        .assert_facts(json!({"deliver_subject": "out"}));
    proxy.expect(DUPLICATE, "several-subscribers").await.assert_facts(json!({"consumer": "c"}));
}

#[tokio::test]
async fn loose_ends_are_notices() {
    let (_server, proxy, mut app) = start(json!({"duplicate_window": 100_000_000})).await;
    let retry =
        async |app: &mut App| app.0.request("s.a", &[("Nats-Msg-Id", "1")], "m").await.json();
    while retry(&mut app).await["seq"] != 2 {
        sleep(Duration::from_millis(100)).await;
    }
    app.consumer("new", json!({"deliver_policy": "new"})).await;
    app.consumer("ahead", json!({"deliver_policy": "by_start_sequence", "opt_start_seq": 90}))
        .await;
    app.consumer("paused", json!({"pause_until": "2200-01-01T00:00:00Z"})).await;
    app.0.publish("$JS.API.CONSUMER.MSG.NEXT.S.paused nowhere", &[], "1").await;
    app.consumer("unpulled", json!({})).await;
    app.consumer("unheard", json!({"deliver_subject": "out"})).await;
    app.consumer("done", json!({})).await;
    assert_eq!(app.drain("done").await, 2);
    app.api("STREAM.INFO.S", Value::Null).await;
    proxy.expect("messages-skipped", "before-start").await.assert_facts(json!({"consumer": "new"}));
    let outcome = proxy.stop();
    outcome.assert_quiet();
    for (rule, cause, consumer) in [
        ("messages-skipped", "start-beyond-end", Some("ahead")),
        ("messages-waiting", "consumer-paused", Some("paused")),
        ("messages-waiting", "nobody-pulls", Some("unpulled")),
        ("messages-waiting", "no-subscriber", Some("unheard")),
        ("stream-growing", "acks-remove-nothing", Some("done")),
        (DUPLICATE, "stored-twice", None),
    ] {
        outcome.expect(rule, cause).assert_facts(json!({"consumer": consumer}));
    }
}
