//! A broad and correct use of async-nats, about which there is nothing to say but that its server restarted.

mod support;

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, pull, push};
use async_nats::jetstream::{self, AckKind, Context, kv, object_store, stream};
use async_nats::service::ServiceExt;
use async_nats::{Client, Request};
use futures_util::{Stream, StreamExt, TryStreamExt};
use support::{Generation, Proxy, Server, eventually, soon};
use tokio::io::AsyncReadExt;

const MESSAGES: usize = 200;
/// Longer than the proxy waits for a reply, or for a create to follow a probe.
const AFTERMATH: Duration = Duration::from_secs(6);

#[tokio::test]
async fn on_the_latest_server() {
    raises_nothing(Generation::Latest).await;
}

#[tokio::test]
async fn on_2_10() {
    raises_nothing(Generation::V2_10).await;
}

#[tokio::test]
async fn on_2_9() {
    raises_nothing(Generation::V2_9).await;
}

async fn raises_nothing(generation: Generation) {
    if !generation.available() {
        return;
    }
    let mut server = Server::builder().generation(generation).start();
    let proxy = Proxy::start(&server);
    let (app, peer) = (proxy.connect("app").await, proxy.connect("peer").await);
    let jetstream = jetstream::new(app.clone());

    soon("core messages", core_messages(&app, &peer)).await;
    soon("requests", requests(&app, &peer)).await;
    soon("a service", service(&app, &peer)).await;
    let orders = soon("publishing", publishing(&jetstream)).await;
    soon("pull consumers", pull_consumers(&orders)).await;
    soon("push consumers", push_consumers(&app, &orders)).await;
    soon("a bucket", key_value(&jetstream, generation)).await;
    soon("an object store", objects(&jetstream)).await;
    tokio::time::sleep(AFTERMATH).await;
    soon("a reconnect", reconnect(&mut server, &app, &jetstream)).await;
    jetstream.delete_stream("ORDERS").await.unwrap();
    app.drain().await.unwrap();
    peer.drain().await.unwrap();

    proxy.stop().assert_only(&["server-incident"]);
}

async fn next<T>(stream: &mut (impl Stream<Item = T> + Unpin)) -> T {
    stream.next().await.expect("another item")
}

/// Returns once the server has read all that the client sent, which `flush` does not promise.
async fn round_trip(client: &Client) {
    let subject = client.new_inbox();
    let mut echo = client.subscribe(subject.clone()).await.unwrap();
    client.publish(subject, "".into()).await.unwrap();
    next(&mut echo).await;
}

async fn core_messages(app: &Client, peer: &Client) {
    let mut events = peer.queue_subscribe("events.>", "workers".into()).await.unwrap();
    round_trip(peer).await;
    let largest = vec![7; app.server_info().max_payload];
    app.publish("events.large", largest.into()).await.unwrap();
    app.publish("heard.by.nobody", "".into()).await.unwrap();
    // Nobody waits for these replies, and none is sent.
    for _ in 0..MESSAGES {
        app.publish_with_reply("events.small", "receipts", "x".into()).await.unwrap();
    }
    assert_eq!(events.by_ref().take(MESSAGES + 1).count().await, MESSAGES + 1);
    events.drain().await.unwrap();
}

async fn requests(app: &Client, peer: &Client) {
    let mut wiretap = peer.subscribe("price.>").await.unwrap();
    for queue in ["east", "east", "west"] {
        let mut requests = peer.queue_subscribe("price.quote", queue.into()).await.unwrap();
        let peer = peer.clone();
        tokio::spawn(async move {
            while let Some(request) = requests.next().await {
                peer.publish(request.reply.unwrap(), "42".into()).await.unwrap();
            }
        });
    }
    round_trip(peer).await;
    for _ in 0..MESSAGES {
        assert_eq!(app.request("price.quote", "".into()).await.unwrap().payload, "42");
    }
    app.send_request("price.quote", Request::new().inbox(app.new_inbox())).await.unwrap();

    // Scatter and gather: a question that two answer, and one that nobody cares to.
    for (subject, answers) in [("price.quote", 2), ("price.offers", 0)] {
        let inbox = app.new_inbox();
        let replies = app.subscribe(inbox.clone()).await.unwrap();
        app.publish_with_reply(subject, inbox, "".into()).await.unwrap();
        assert_eq!(replies.take(answers).count().await, answers);
    }
    while next(&mut wiretap).await.subject.as_str() != "price.offers" {}
}

async fn service(app: &Client, peer: &Client) {
    let service = peer.service_builder().start("calc", "1.0.0").await.unwrap();
    let mut endpoint = service.endpoint("calc.halve").await.unwrap();
    round_trip(peer).await;
    let odd = async_nats::service::error::Error { code: 503, status: "odd".into() };
    for outcome in [Ok("2".into()), Err(odd)] {
        let serve = async { next(&mut endpoint).await.respond(outcome).await.unwrap() };
        tokio::join!(app.request("calc.halve", "4".into()), serve).0.unwrap();
    }
    for subject in ["$SRV.PING", "$SRV.INFO.calc", "$SRV.STATS.calc"] {
        app.request(subject, "".into()).await.unwrap();
    }
    service.stop().await.unwrap();
}

async fn publishing(jetstream: &Context) -> stream::Stream {
    let config = |name: &str| stream::Config {
        name: name.into(),
        subjects: vec![format!("{}.*", name.to_lowercase())],
        ..Default::default()
    };
    assert!(jetstream.delete_stream("ORDERS").await.is_err());
    let orders = jetstream.get_or_create_stream(config("ORDERS")).await.unwrap();
    jetstream.create_or_update_stream(config("AUDIT")).await.unwrap();
    jetstream
        .update_stream(stream::Config { max_messages: 1000, ..config("AUDIT") })
        .await
        .unwrap();
    assert_eq!(jetstream.streams().count().await, 2);

    let mut acks = Vec::new();
    // The last one is a retry of the first.
    for number in (0..MESSAGES).chain([0]) {
        let message = jetstream::message::PublishMessage::build()
            .message_id(number.to_string())
            .expected_stream("ORDERS")
            .payload(number.to_string().into());
        acks.push(jetstream.send_publish("orders.new", message).await.unwrap());
    }
    for ack in acks {
        ack.await.unwrap();
    }
    orders.get_raw_message(1).await.unwrap();
    orders
}

async fn pull_consumers(orders: &stream::Stream) {
    let config = pull::Config { durable_name: Some("billing".into()), ..Default::default() };
    let billing = orders.get_or_create_consumer("billing", config).await.unwrap();
    let mut batch = billing.fetch().max_messages(4).messages().await.unwrap();
    for verb in [AckKind::Ack, AckKind::Term, AckKind::Nak(None), AckKind::Ack] {
        let message = next(&mut batch).await.unwrap();
        message.ack_with(AckKind::Progress).await.unwrap();
        message.ack_with(verb).await.unwrap();
    }
    let mut rest = billing.messages().await.unwrap().take(MESSAGES - 3);
    while let Some(message) = rest.try_next().await.unwrap() {
        message.double_ack().await.unwrap();
    }
    drop(rest);
    assert_eq!(billing.fetch().messages().await.unwrap().count().await, 0);

    let ordered = orders.create_consumer(pull::OrderedConfig::default()).await.unwrap();
    assert_eq!(ordered.messages().await.unwrap().take(MESSAGES).count().await, MESSAGES);
}

async fn push_consumers(app: &Client, orders: &stream::Stream) {
    let config = push::Config {
        durable_name: Some("shipping".into()),
        deliver_subject: app.new_inbox(),
        ack_policy: AckPolicy::Explicit,
        flow_control: true,
        idle_heartbeat: Duration::from_secs(1),
        ..Default::default()
    };
    let shipping = orders.create_consumer(config).await.unwrap();
    let mut messages = shipping.messages().await.unwrap().take(MESSAGES);
    while let Some(message) = messages.try_next().await.unwrap() {
        message.ack().await.unwrap();
    }
    drop(messages);
    orders.delete_consumer("shipping").await.unwrap();

    let config = push::OrderedConfig { deliver_subject: app.new_inbox(), ..Default::default() };
    let ordered = orders.create_consumer(config).await.unwrap();
    assert_eq!(ordered.messages().await.unwrap().take(MESSAGES).count().await, MESSAGES);
}

async fn create_bucket(jetstream: &Context, generation: Generation) -> kv::Store {
    if generation > Generation::V2_9 {
        let config = kv::Config { bucket: "flags".into(), history: 5, ..Default::default() };
        return jetstream.create_key_value(config).await.unwrap();
    }
    // async-nats asks for the account's info first, and cannot read that of 2.9.
    let config = stream::Config {
        name: "KV_flags".into(),
        subjects: vec!["$KV.flags.>".into()],
        max_messages_per_subject: 5,
        allow_rollup: true,
        ..Default::default()
    };
    jetstream.create_stream(config).await.unwrap();
    jetstream.get_key_value("flags").await.unwrap()
}

async fn key_value(jetstream: &Context, generation: Generation) {
    jetstream.get_key_value("flags").await.unwrap_err();
    let flags = create_bucket(jetstream, generation).await;
    let mut watch = flags.watch_all().await.unwrap();
    assert_eq!(flags.get("checkout").await.unwrap(), None);
    let revision = flags.create("checkout", "on".into()).await.unwrap();
    flags.update("checkout", "off".into(), revision).await.unwrap();
    flags.delete("checkout").await.unwrap();
    flags.create("checkout", "on".into()).await.unwrap();
    flags.put("search", "on".into()).await.unwrap();
    flags.purge("search").await.unwrap();
    assert_eq!(next(&mut watch).await.unwrap().key, "checkout");
    assert_eq!(flags.history("checkout").await.unwrap().count().await, 4);
    assert_eq!(flags.keys().await.unwrap().count().await, 1);
    flags.status().await.unwrap();
}

async fn objects(jetstream: &Context) {
    let config = object_store::Config { bucket: "files".into(), ..Default::default() };
    let files = jetstream.create_object_store(config).await.unwrap();
    files.info("report").await.unwrap_err();
    // The second put replaces the first, and reading it takes flow control.
    for size in [10, 5 << 20].into_iter().chain([100; 25]) {
        let (written, mut read) = (vec![7; size], Vec::new());
        files.put("report", &mut written.as_slice()).await.unwrap();
        files.get("report").await.unwrap().read_to_end(&mut read).await.unwrap();
        assert!(read == written);
    }
    assert_eq!(files.list().await.unwrap().count().await, 1);
    files.delete("report").await.unwrap();
    jetstream.delete_object_store("files").await.unwrap();
}

async fn reconnect(server: &mut Server, app: &Client, jetstream: &Context) {
    let connects = || app.statistics().connects.load(std::sync::atomic::Ordering::Relaxed);
    for is_restart in [false, true] {
        let before = connects();
        if is_restart {
            server.restart();
        } else {
            app.force_reconnect().await.unwrap();
        }
        eventually(async || (connects() > before).then_some(())).await.expect("a reconnect");
        jetstream.publish("orders.late", "".into()).await.unwrap().await.unwrap();
    }
}
