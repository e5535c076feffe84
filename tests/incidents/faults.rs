//! Servers that are killed, frozen and rolled under an application that goes on working.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_nats::ConnectOptions;
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::context::ContextBuilder;
use async_nats::jetstream::{self, stream};
use futures_util::StreamExt;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::{Cluster, Diagnosis, Proxy, Server, Signal, analyze, eventually};

const INCIDENT: &str = "server-incident";
const PACE: Duration = Duration::from_millis(200);

/// Creates the stream and the consumer, past the proxy.
async fn deploy(server: &Server, num_replicas: usize) {
    let admin = jetstream::new(server.connect("admin").await);
    let orders = stream::Config { name: "ORDERS".into(), num_replicas, ..Default::default() };
    let billing = pull::Config {
        durable_name: Some("billing".into()),
        ack_wait: Duration::from_secs(600),
        ..Default::default()
    };
    let create = async || {
        admin.create_stream(orders.clone()).await.ok()?.create_consumer(billing.clone()).await.ok()
    };
    eventually(create).await.expect("a consumer");
}

/// With `connect_urls` left in, since those show when a node is back.
fn in_front_of(cluster: &Cluster) -> Proxy {
    Proxy::builder(cluster.upstream()).flag("--ignore", "cluster-bypass").start()
}

/// A publisher and a worker, which try again whatever fails.
struct Application {
    publisher: async_nats::Client,
    handled: Arc<AtomicU64>,
    _tasks: JoinSet<()>,
}

impl Application {
    async fn start(proxy: &Proxy) -> Self {
        let connect =
            |name| proxy.connect_with(ConnectOptions::new().name(name).ignore_discovered_servers());
        let (publisher, worker) = (connect("checkout").await, connect("billing").await);
        let [publishing, working] = [&publisher, &worker].map(|client| {
            ContextBuilder::new().timeout(Duration::from_secs(2)).build(client.clone())
        });
        let stream = working.get_stream_no_info("ORDERS").await.unwrap();
        let find = async || stream.get_consumer::<pull::Config>("billing").await.ok();
        let consumer = eventually(find).await.expect("the consumer");
        let (handled, mut tasks) = (Arc::new(AtomicU64::new(0)), JoinSet::new());
        tasks.spawn(async move {
            loop {
                if let Ok(ack) = publishing.publish("ORDERS", "an order".into()).await {
                    _ = ack.await;
                }
                sleep(PACE).await;
            }
        });
        let count = Arc::clone(&handled);
        tasks.spawn(async move {
            loop {
                let batch = consumer.batch().max_messages(1).expires(Duration::from_secs(1));
                if let Ok(mut batch) = batch.messages().await
                    && let Some(Ok(message)) = batch.next().await
                    && message.ack().await.is_ok()
                {
                    count.fetch_add(1, Relaxed);
                } else {
                    sleep(PACE).await;
                }
            }
        });
        let application = Self { publisher, handled, _tasks: tasks };
        application.works().await;
        application
    }

    async fn works(&self) {
        let before = self.handled.load(Relaxed);
        let goes_on = async || (self.handled.load(Relaxed) > before + 2).then_some(());
        eventually(goes_on).await.expect("messages to be handled");
    }

    fn server(&self) -> String {
        self.publisher.server_info().server_name
    }
}

/// Waits for the end of the fault's incident, and asserts that nothing else raised an alarm.
async fn assert_recovers(
    proxy: Proxy,
    application: Application,
    fault: &Diagnosis,
) -> Vec<Diagnosis> {
    let is_its_end =
        |it: &Diagnosis| it.is(INCIDENT, "recovered") && it["incident"] == fault["incident"];
    let recovered = proxy.expect_where("the recovery", is_its_end).await;
    assert!(recovered["facts"]["duration_ms"].as_u64() > Some(0), "{recovered}");
    application.works().await;
    let outcome = proxy.stop();
    outcome.assert_only(&[INCIDENT]);
    let is_symptom = |it: &Diagnosis| it.rule() != INCIDENT && it["incident"] == fault["incident"];
    outcome.diagnoses.into_iter().filter(is_symptom).collect()
}

#[tokio::test]
async fn a_lone_server_is_killed_and_started_again() {
    let mut server = Server::start();
    deploy(&server, 1).await;
    let proxy = Proxy::builder(server.addr()).http().start();
    let application = Application::start(&proxy).await;
    server.kill();
    let lost = proxy.expect(INCIDENT, "node-lost").await;
    lost.assert_facts(json!({"server": "test", "disconnected": 2}));
    proxy.expect("upstream-unreachable", "refused").await;
    assert!(proxy.metrics().contains("natsleuth_open_incidents 1\n"));
    server.restart();
    proxy.expect(INCIDENT, "recovered").await;
    assert!(proxy.metrics().contains("natsleuth_open_incidents 0\n"));
    let symptoms = assert_recovers(proxy, application, &lost).await;
    assert!(symptoms.iter().any(|it| it.rule() == "upstream-unreachable"), "{symptoms:?}");
}

#[tokio::test]
async fn a_lone_server_is_frozen_and_thawed() {
    let server = Server::start();
    deploy(&server, 1).await;
    let folder = tempfile::tempdir().unwrap();
    let proxy = Proxy::builder(server.addr()).flag("--flight-recorder", folder.path()).start();
    let application = Application::start(&proxy).await;
    server.signal(Signal::STOP);
    let frozen = proxy.expect(INCIDENT, "node-frozen").await;
    frozen.assert_facts(json!({"server": "test"}));
    proxy.expect_where("a symptom", |it| it.rule() == "request-unanswered").await;
    server.signal(Signal::CONT);
    assert!(!assert_recovers(proxy, application, &frozen).await.is_empty());
    analyze(frozen["recording"].as_str().unwrap()).expect(INCIDENT, "node-frozen");
}

#[tokio::test]
async fn a_node_of_a_cluster_is_killed_and_started_again() {
    let mut cluster = Cluster::start();
    deploy(&cluster.nodes[0], 3).await;
    let proxy = in_front_of(&cluster);
    let application = Application::start(&proxy).await;
    let node = cluster.node(&application.server());
    node.kill();
    let lost = proxy.expect(INCIDENT, "node-lost").await;
    lost.assert_facts(json!({"server": node.name()}));
    application.works().await;
    node.restart();
    assert_recovers(proxy, application, &lost).await;
}

#[tokio::test]
async fn a_node_is_rolled_in_lame_duck_mode() {
    let mut cluster = Cluster::start_from(Server::builder().config("lame_duck_grace_period: 1s"));
    deploy(&cluster.nodes[0], 3).await;
    let proxy = in_front_of(&cluster);
    let application = Application::start(&proxy).await;
    let node = cluster.node(&application.server());
    node.signal(Signal::USR2);
    let planned = proxy.expect(INCIDENT, "planned-restart").await;
    planned.assert_facts(json!({"server": node.name()}));
    node.expect_log("Server Exiting").await;
    node.restart();
    proxy.expect(INCIDENT, "recovered").await;
    let is_alarm = |it: &Diagnosis| it.severity() != "info";
    assert_eq!(proxy.diagnoses().into_iter().find(is_alarm), None);
    assert_recovers(proxy, application, &planned).await;
}
