//! Failures that raise no error, provoked on a real server through the proxy.

mod support;

use std::time::Duration;

use serde_json::{Value, json};
use support::{Proxy, Raw, Server};
use tokio::time::sleep;

async fn create_consumer(client: &mut Raw, stream: &str, config: Value) {
    let request = json!({"stream_name": stream, "config": config});
    let reply = client.api(&format!("CONSUMER.CREATE.{stream}.reader"), request).await;
    assert!(reply.get("error").is_none(), "{reply}");
}

async fn with_lookup(server: &Server) -> Proxy {
    Proxy::builder(server.addr())
        .flag("--lookup", format!("nats://{}", server.addr()))
        .start_with_lookups(1)
        .await
}

#[tokio::test]
async fn a_lookup_shows_that_a_window_is_full() {
    let server = Server::start();
    let mut admin = Raw::connect(server.addr(), json!({})).await;
    admin.create_stream("JOBS", json!({"subjects": ["jobs"]})).await;
    create_consumer(
        &mut admin,
        "JOBS",
        json!({"durable_name": "reader", "ack_policy": "explicit", "max_ack_pending": 2}),
    )
    .await;
    for _ in 0..5 {
        admin.request("jobs", &[], "job").await;
    }
    let proxy = with_lookup(&server).await;
    let mut worker = proxy.raw("worker").await;
    for _ in 0..10 {
        let inbox = worker.inbox().await;
        let pull = format!("$JS.API.CONSUMER.MSG.NEXT.JOBS.reader {inbox}");
        worker.publish(&pull, &[], r#"{"batch":5,"expires":400000000}"#).await;
        while worker.message().await.headers.is_empty() {}
    }
    proxy
        .expect("consumer-stalled", "unacked-fill-window")
        .await
        .assert_facts(json!({"max_ack_pending": 2}));
}

#[tokio::test]
async fn a_lookup_shows_that_a_stream_never_acks() {
    let server = Server::start();
    let mut admin = Raw::connect(server.addr(), json!({})).await;
    admin.create_stream("CLICKS", json!({"subjects": ["clicks"], "no_ack": true})).await;
    let proxy = with_lookup(&server).await;
    let mut client = proxy.raw("tracker").await;
    let inbox = client.inbox().await;
    client.publish(&format!("clicks {inbox}"), &[], "click").await;
    proxy
        .expect("request-unanswered", "stream-without-acks")
        .await
        .assert_facts(json!({"stream": "CLICKS"}));
}

#[tokio::test]
async fn a_reply_comes_after_its_caller_has_left() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let (mut service, mut caller) = (proxy.raw("service").await, proxy.raw("caller").await);
    service.subscribe("quote").await;
    service.flush().await;
    let inbox = caller.inbox().await;
    caller.publish(&format!("quote {inbox}"), &[], "gold").await;
    service.message().await;
    sleep(Duration::from_millis(700)).await;
    drop(caller);
    sleep(Duration::from_millis(400)).await;
    service.publish(&inbox, &[], "12.50").await;
    proxy
        .expect("request-unanswered", "reply-too-late")
        .await
        .assert_facts(json!({"responder": "service"}));
}

#[tokio::test]
async fn an_observer_replies_before_the_service() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut subscribers = [(proxy.raw("metrics").await, ""), (proxy.raw("bank").await, "12.50")];
    for (subscriber, _) in &mut subscribers {
        subscriber.subscribe("balance").await;
        subscriber.flush().await;
    }
    let mut caller = proxy.raw("caller").await;
    let inbox = caller.inbox().await;
    caller.publish(&format!("balance {inbox}"), &[], "a-1").await;
    for (subscriber, reply) in &mut subscribers {
        subscriber.message().await;
        subscriber.publish(&inbox, &[], reply).await;
        caller.message().await;
    }
    proxy
        .expect("request-intercepted", "observer-replies-first")
        .await
        .assert_facts(json!({"responder": "metrics"}));
}

#[tokio::test]
async fn keys_expire_unannounced_or_not_at_all() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut client = proxy.raw("roster").await;
    client
        .create_stream("KV_leases", json!({"subjects": ["$KV.leases.>"], "allow_msg_ttl": true}))
        .await;
    client.request("$KV.leases.a", &[("Nats-TTL", "1m")], "held").await;
    client.request("$KV.leases.a", &[], "renewed").await;
    proxy
        .expect("kv-expiry-suspect", "ttl-dropped-by-update")
        .await
        .assert_facts(json!({"bucket": "leases", "key": "a"}));

    client
        .create_stream("KV_seats", json!({"subjects": ["$KV.seats.>"], "max_age": 500_000_000}))
        .await;
    client.subscribe("watch").await;
    create_consumer(
        &mut client,
        "KV_seats",
        json!({"name": "reader", "deliver_subject": "watch", "ack_policy": "none"}),
    )
    .await;
    client.request("$KV.seats.b", &[], "taken").await;
    proxy
        .expect("kv-expiry-suspect", "watcher-not-told")
        .await
        .assert_facts(json!({"key": "b", "max_age_ms": 500}));
}

#[tokio::test]
async fn a_mirror_has_no_origin() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut client = proxy.raw("admin").await;
    client.create_stream("COPY", json!({"mirror": {"name": "GONE"}})).await;
    let has_failed =
        async || client.api("STREAM.INFO.COPY", Value::Null).await["mirror"].get("error").map(drop);
    assert!(support::eventually(has_failed).await.is_some());
    proxy
        .expect("stream-source-broken", "origin-missing")
        .await
        .assert_facts(json!({"source": "GONE"}));
}

#[tokio::test]
async fn other_protocols_dial_the_client_port() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    for (opening, cause) in [
        (
            "GET / HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a\r\n\r\n",
            "websocket-to-client-port",
        ),
        ("GET /healthz HTTP/1.1\r\n\r\n", "http-to-client-port"),
        ("\x10\x0d\0\x04MQTT\x04\x02\0<\0\x01d", "mqtt-to-client-port"),
    ] {
        let mut client = Raw::open(proxy.addr()).await;
        client.send(opening).await;
        proxy.expect("wrong-port", cause).await;
    }
}
