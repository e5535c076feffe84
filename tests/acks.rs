//! Each way in which a message comes back or a consumer stops, with async-nats and a real server.

mod support;

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, PushConsumer, pull, push};
use async_nats::jetstream::{self, AckKind, Message, stream};
use futures_util::StreamExt;
use serde_json::json;
use support::{Generation, Proxy, Server, soon};
use tokio::time::sleep;

const WAIT: Duration = Duration::from_secs(1);
/// For consumers on which nothing may expire, however busy the machine is.
const AMPLE: Duration = Duration::from_secs(120);

/// Stream JOBS with some messages, and a worker's way to it through a proxy.
struct Jobs {
    server: Server,
    proxy: Proxy,
    client: async_nats::Client,
    stream: stream::Stream,
}

async fn stream_of(client: async_nats::Client) -> stream::Stream {
    jetstream::new(client).get_stream("JOBS").await.unwrap()
}

fn settings(ack_wait: Duration) -> pull::Config {
    pull::Config { durable_name: Some("worker".into()), ack_wait, ..Default::default() }
}

fn pushing(ack_wait: Duration) -> push::Config {
    push::Config {
        durable_name: Some("worker".into()),
        deliver_subject: "deliver".into(),
        max_ack_pending: 1,
        ack_wait,
        ..Default::default()
    }
}

impl Jobs {
    async fn new(count: usize) -> Self {
        Self::on(Server::start(), count, Proxy::start).await
    }

    async fn on(server: Server, count: usize, proxy: impl FnOnce(&Server) -> Proxy) -> Self {
        let admin = jetstream::new(server.connect("admin").await);
        let config = stream::Config {
            name: "JOBS".into(),
            subjects: vec!["jobs".into()],
            ..Default::default()
        };
        admin.create_stream(config).await.unwrap();
        for _ in 0..count {
            admin.publish("jobs", "job".into()).await.unwrap().await.unwrap();
        }
        let proxy = proxy(&server);
        let client = proxy.connect("worker").await;
        Self { stream: stream_of(client.clone()).await, server, proxy, client }
    }

    async fn pull(&self, config: pull::Config) -> PullConsumer {
        self.stream.create_consumer(config).await.unwrap()
    }

    async fn push(&self, config: push::Config) -> push::Messages {
        let consumer: PushConsumer = self.stream.create_consumer(config).await.unwrap();
        consumer.messages().await.unwrap()
    }

    async fn direct(&self) -> stream::Stream {
        stream_of(self.server.connect("elsewhere").await).await
    }

    /// Stops the proxy, and returns each cause that it gave for a redelivery.
    fn verdicts(self) -> Vec<String> {
        let outcome = self.proxy.stop();
        let mut causes: Vec<_> =
            outcome.of_rule("redelivery").iter().map(|it| it.cause().to_owned()).collect();
        causes.retain(|cause| cause != "undecided");
        causes.dedup();
        causes
    }
}

async fn take(consumer: &PullConsumer, count: usize) -> Vec<Message> {
    let batch = consumer.batch().max_messages(count).messages().await.unwrap();
    soon("a batch", batch.map(Result::unwrap).collect()).await
}

async fn take_one(consumer: &PullConsumer) -> Message {
    take(consumer, 1).await.remove(0)
}

async fn next(messages: &mut push::Messages) -> Message {
    soon("a delivery", messages.next()).await.unwrap().unwrap()
}

async fn pull_in_vain(consumer: &PullConsumer, count: usize) {
    let batch = consumer.batch().max_messages(count).expires(WAIT / 2).messages().await.unwrap();
    assert!(!matches!(soon("the pull to end", batch.into_future()).await.0, Some(Ok(_))));
}

#[tokio::test]
async fn a_slow_handler_is_told_what_would_have_worked() {
    let jobs = Jobs::new(1).await;
    let mut messages = jobs.push(pushing(WAIT)).await;
    let first = next(&mut messages).await;
    next(&mut messages).await;
    jobs.proxy.expect("redelivery", "undecided").await;
    first.ack().await.unwrap();
    let found = jobs.proxy.expect("redelivery", "handler-slower-than-ack-wait").await;
    found.assert_facts(
        json!({"stream": "JOBS", "consumer": "worker", "sequence": 1, "ack_wait_ms": 1000}),
    );
    found.assert_fix("nats consumer edit JOBS worker --wait");
    assert!(jobs.proxy.stop().stderr.contains("JOBS > worker"));
}

#[tokio::test]
async fn acking_before_the_work_is_found() {
    let jobs = Jobs::new(3).await;
    let mut messages = jobs.push(pushing(WAIT * 2)).await;
    next(&mut messages).await.ack().await.unwrap();
    sleep(WAIT * 3).await;
    next(&mut messages).await.ack().await.unwrap();
    jobs.proxy.expect("redelivery", "ack-before-work").await.assert_facts(json!({"sequence": 2}));
    assert_eq!(jobs.verdicts(), ["ack-before-work"]);
}

#[tokio::test]
async fn the_tail_of_a_big_batch_is_queued() {
    let jobs = Jobs::new(20).await;
    let mut messages = jobs.push(push::Config { max_ack_pending: 20, ..pushing(WAIT * 2) }).await;
    for _ in 0..12 {
        let message = next(&mut messages).await;
        sleep(WAIT / 4).await;
        message.ack().await.unwrap();
    }
    jobs.proxy.expect("redelivery", "queued-in-client").await.assert_fix("--max-pending");
    assert_eq!(jobs.verdicts(), ["queued-in-client"]);
}

#[tokio::test]
async fn a_message_that_is_passed_over_is_never_acked() {
    let jobs = Jobs::new(2).await;
    let consumer = jobs.pull(settings(WAIT)).await;
    take(&consumer, 2).await[1].double_ack().await.unwrap();
    for _ in 0..4 {
        take_one(&consumer).await;
    }
    jobs.proxy.expect("redelivery", "never-acked").await.assert_facts(json!({"sequence": 1}));
}

#[tokio::test]
async fn a_holder_that_disconnects_is_named() {
    let jobs = Jobs::new(1).await;
    let consumer = jobs.pull(settings(WAIT)).await;
    let mut doomed = jobs.proxy.raw("doomed").await;
    doomed.send("SUB in 9\r\nPUB $JS.API.CONSUMER.MSG.NEXT.JOBS.worker in 0\r\n\r\n").await;
    doomed.message().await;
    drop(doomed);
    sleep(WAIT).await;
    take_one(&consumer).await.ack().await.unwrap();
    assert!(
        jobs.proxy.expect("redelivery", "holder-disconnected").await.summary().contains("doomed")
    );
}

#[tokio::test]
async fn naks_without_a_delay_loop_until_the_deliveries_run_out() {
    let jobs = Jobs::new(1).await;
    let consumer = jobs.pull(pull::Config { max_deliver: 6, ..settings(AMPLE) }).await;
    for _ in 0..6 {
        take_one(&consumer).await.ack_with(AckKind::Nak(None)).await.unwrap();
    }
    jobs.proxy.expect("redelivery", "nak-loop").await;
    let lost = jobs.proxy.expect("max-deliver-exhausted", "last-attempt-refused").await;
    lost.assert_fix("nats stream get JOBS 1");
}

#[tokio::test]
async fn a_last_attempt_expires_on_an_idle_connection() {
    let jobs = Jobs::new(1).await;
    take_one(&jobs.pull(pull::Config { max_deliver: 1, ..settings(WAIT) }).await).await;
    jobs.proxy.expect("max-deliver-exhausted", "last-attempt-expired").await;
}

#[tokio::test]
async fn a_late_ack_is_measured_against_an_ack_wait_that_was_looked_up() {
    let with_lookup =
        |server: &Server| Proxy::builder(server.addr()).flag("--lookup", server.url()).start();
    let jobs = Jobs::on(Server::start(), 1, with_lookup).await;
    jobs.direct().await.create_consumer(settings(WAIT)).await.unwrap();
    let delivery = jobs.client.new_inbox();
    let mut deliveries = jobs.client.subscribe(delivery.clone()).await.unwrap();
    let pull = "$JS.API.CONSUMER.MSG.NEXT.JOBS.worker";
    jobs.client.publish_with_reply(pull, delivery, "1".into()).await.unwrap();
    let message = soon("a delivery", deliveries.next()).await.unwrap();
    sleep(WAIT).await;
    jobs.client.publish(message.reply.unwrap(), "+ACK".into()).await.unwrap();
    let found = jobs.proxy.expect("ack-deadline-near", "slow-handler").await;
    found.assert_facts(json!({"ack_wait_ms": 1000}));
    assert!(found.0["evidence"].to_string().contains("looked up"));
}

#[tokio::test]
async fn a_suspect_ack_wait_is_told_at_creation() {
    let jobs = Jobs::new(0).await;
    jobs.pull(pull::Config { backoff: vec![WAIT], max_deliver: 5, ..settings(AMPLE) }).await;
    let found = jobs.proxy.expect("ack-wait-suspect", "overridden-by-backoff").await;
    found.assert_facts(json!({"ack_wait_ms": 1000, "requested_ack_wait_ms": 120_000}));
    jobs.pull(pull::Config { durable_name: None, ..settings(Duration::from_micros(30)) }).await;
    jobs.proxy.expect("ack-wait-suspect", "too-short").await;
}

#[tokio::test]
async fn a_full_window_stalls_the_consumer() {
    let jobs = Jobs::new(5).await;
    let consumer = jobs.pull(pull::Config { max_ack_pending: 2, ..settings(AMPLE) }).await;
    let held = take(&consumer, 2).await;
    pull_in_vain(&consumer, 1).await;
    jobs.proxy.expect("consumer-stalled", "unacked-fill-window").await;
    for message in held {
        message.ack_with(AckKind::Nak(Some(AMPLE))).await.unwrap();
    }
    let found = jobs.proxy.expect("consumer-stalled", "delayed-naks-fill-window").await;
    found.assert_facts(json!({"max_ack_pending": 2, "num_pending": 3}));
}

#[tokio::test]
async fn a_pull_over_a_limit_is_rejected() {
    let jobs = Jobs::new(1).await;
    let consumer =
        jobs.pull(pull::Config { max_batch: 10, max_expires: WAIT, ..settings(AMPLE) }).await;
    pull_in_vain(&consumer, 50).await;
    let found = jobs.proxy.expect("pull-rejected", "max-batch").await;
    found.assert_facts(json!({"limit": 10, "requested": 50}));
    let _open = consumer.batch().max_messages(1).expires(AMPLE).messages().await.unwrap();
    jobs.proxy.expect("pull-rejected", "max-expires").await.assert_facts(json!({"limit_ms": 1000}));
    let _open =
        consumer.batch().max_messages(1).max_bytes(8).expires(WAIT).messages().await.unwrap();
    jobs.proxy.expect("pull-rejected", "message-exceeds-max-bytes").await;
}

#[tokio::test]
async fn a_consumer_that_expires_in_a_pause_has_vanished() {
    for server in [Server::start(), Server::builder().generation(Generation::V2_9).start()] {
        let jobs = Jobs::on(server, 2, Proxy::start).await;
        let consumer =
            jobs.pull(pull::Config { inactive_threshold: WAIT, ..settings(AMPLE) }).await;
        let direct = jobs.direct().await;
        let is_gone = async || direct.consumer_info("worker").await.err();
        support::eventually(is_gone).await.expect("the consumer expires");
        let _open = consumer.batch().max_messages(1).expires(WAIT).messages().await.unwrap();
        jobs.proxy.expect("consumer-vanished", "inactive-threshold").await;
        jobs.proxy.stop().assert_only(&["consumer-vanished"]);
    }
}

#[tokio::test]
async fn a_push_consumer_that_is_deleted_elsewhere_falls_silent() {
    let jobs = Jobs::new(1).await;
    let mut messages = jobs.push(push::Config { idle_heartbeat: WAIT / 2, ..pushing(AMPLE) }).await;
    next(&mut messages).await.double_ack().await.unwrap();
    jobs.direct().await.delete_consumer("worker").await.unwrap();
    jobs.proxy.expect("consumer-vanished", "heartbeats-stopped").await;
}

#[tokio::test]
async fn long_work_with_progress_and_every_deliberate_verb_is_silent() {
    let jobs = Jobs::new(3).await;
    let mut messages = jobs.push(push::Config { max_deliver: 3, ..pushing(WAIT * 3) }).await;
    let long = next(&mut messages).await;
    for _ in 0..16 {
        sleep(WAIT / 4).await;
        long.ack_with(AckKind::Progress).await.unwrap();
    }
    long.ack().await.unwrap();
    for verb in [AckKind::Nak(None), AckKind::Nak(Some(WAIT)), AckKind::Ack, AckKind::Term] {
        next(&mut messages).await.ack_with(verb).await.unwrap();
    }
    jobs.client.flush().await.unwrap();
    jobs.proxy.stop().assert_quiet();
}

#[tokio::test]
async fn acking_only_the_last_of_a_batch_settles_all_of_it() {
    let jobs = Jobs::new(10).await;
    let config = pull::Config { ack_policy: AckPolicy::All, max_deliver: 1, ..settings(WAIT * 3) };
    let consumer = jobs.pull(config).await;
    for _ in 0..2 {
        take(&consumer, 5).await[4].double_ack().await.unwrap();
    }
    sleep(WAIT * 4).await;
    jobs.proxy.stop().assert_quiet();
}

#[tokio::test]
async fn three_healthy_workers_with_one_behind_the_proxy_are_quiet() {
    let jobs = Jobs::new(30).await;
    let seen = jobs.pull(pull::Config { max_deliver: 2, ..settings(AMPLE) }).await;
    let mut unseen: Vec<PullConsumer> = Vec::new();
    for _ in 0..2 {
        unseen.push(jobs.direct().await.get_consumer("worker").await.unwrap());
    }
    for round in 0..10 {
        take_one(&unseen[0]).await.double_ack().await.unwrap();
        let verb = if round % 3 == 0 { AckKind::Nak(None) } else { AckKind::Ack };
        take_one(&unseen[1]).await.ack_with(verb).await.unwrap();
        take_one(&seen).await.double_ack().await.unwrap();
    }
    assert!(jobs.proxy.stop().assert_quiet().stderr.contains("% seen)"));
}
