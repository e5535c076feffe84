//! The collector, a proxy and the bus each fail while healthy traffic flows.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::support::{Collector, Outcome, Proxy, Raw, Server, Signal, eventually};
use crate::{PATIENT, misstep, missteps};

/// A publisher behind one proxy and a worker behind another, which checks every message.
struct Load {
    stop: CancellationToken,
    task: JoinHandle<u64>,
}

impl Load {
    async fn start(publishing: &Proxy, working: &Proxy) -> Self {
        let (mut publisher, mut worker) =
            (publishing.raw("shop").await, working.raw("worker").await);
        publisher.create_stream("JOBS", json!({"storage": "memory"})).await;
        let config =
            json!({"durable_name": "W", "ack_policy": "explicit", "ack_wait": 120_000_000_000_u64});
        worker
            .api("CONSUMER.CREATE.JOBS.W", json!({"stream_name": "JOBS", "config": config}))
            .await;
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let task = tokio::spawn(async move {
            let mut count = 0;
            while !stopped.is_cancelled() {
                count += 1;
                let job = format!("{count:01000}");
                assert_eq!(publisher.request("JOBS", &[], &job).await.json()["seq"], count);
                let inbox = worker.inbox().await;
                worker
                    .publish(&format!("$JS.API.CONSUMER.MSG.NEXT.JOBS.W {inbox}"), &[], "1")
                    .await;
                let delivery = worker.message().await;
                assert_eq!(delivery.payload, job.as_bytes());
                worker.request(&delivery.reply.unwrap(), &[], "+ACK").await;
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            count
        });
        Self { stop, task }
    }

    /// How many jobs were done.
    async fn finish(self) -> u64 {
        self.stop.cancel();
        self.task.await.unwrap()
    }
}

fn pods<const N: usize>(server: &Server, bus: &Server) -> [Proxy; N] {
    std::array::from_fn(|n| Proxy::builder(server.addr()).reporting(bus, &format!("pod-{n}")))
}

async fn misstep_is_found(client: &mut Raw, stream: &str, collector: &Collector) {
    misstep(client, stream).await;
    collector.expect(|it| it["facts"]["stream"] == stream);
}

/// Waits until the collector analyses traffic, whatever it has lost before.
async fn sees_traffic(collector: &Collector) {
    collector.expect_above("operations_total", collector.metric("operations_total") + 200).await;
}

fn only_missteps(outcome: &Outcome) -> Vec<&str> {
    missteps(outcome.assert_only(&["rollup-rejected"]))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restarted_collector_resumes_and_counts_nothing_twice() {
    let server = Server::start();
    let pods = pods::<2>(&server, &server);
    let (load, mut client) = (Load::start(&pods[0], &pods[1]).await, pods[0].raw("checkout").await);

    let mut killed = Collector::start(&server.url(), &PATIENT);
    misstep_is_found(&mut client, "FIRST", &killed).await;
    let counted = killed.metric("publish_to_ack_seconds_count{stream=\"JOBS\"}");
    let operations = killed.metric("operations_total");
    killed.0.kill();
    misstep(&mut client, "MEANWHILE").await;

    let stopped = Collector::start(&server.url(), &PATIENT);
    misstep_is_found(&mut client, "SECOND", &stopped).await;
    let stopped = stopped.stop();
    assert_eq!(only_missteps(&stopped), ["MEANWHILE", "SECOND"]);
    assert_eq!(stopped.of_rule("rollup-rejected")[1]["client"]["name"], "checkout");

    let last = Collector::start(&server.url(), &PATIENT);
    let jobs = load.finish().await;
    misstep_is_found(&mut client, "THIRD", &last).await;
    assert!(counted + last.metric("publish_to_ack_seconds_count{stream=\"JOBS\"}") <= jobs);
    // Each job takes six operations.
    assert!(operations + last.metric("operations_total") <= 6 * jobs + 100);
    assert_eq!(only_missteps(&last.stop()), ["THIRD"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_proxy_is_a_gap_and_holds_nobody_up() {
    let server = Server::start();
    let collector = Collector::start(&server.url(), &["--max-delay", "2s"]);
    let [shop, work, doomed] = pods(&server, &server);
    let load = Load::start(&shop, &work).await;

    // Its client goes out of sight while it holds a message.
    let mut victim = doomed.raw("victim").await;
    victim.create_stream("HELD", json!({})).await;
    victim.request("HELD", &[], "job").await;
    let config =
        json!({"durable_name": "V", "ack_policy": "explicit", "ack_wait": 100_000_000_000_u64});
    victim.api("CONSUMER.CREATE.HELD.V", json!({"stream_name": "HELD", "config": config})).await;
    let inbox = victim.inbox().await;
    victim.publish(&format!("$JS.API.CONSUMER.MSG.NEXT.HELD.V {inbox}"), &[], "1").await;
    victim.message().await;
    sees_traffic(&collector).await;
    doomed.signal(Signal::KILL);

    collector.0.expect_log("pod-2 has been silent").await;
    collector.expect_above("collect_proxies{state=\"silent\"}", 0).await;
    sees_traffic(&collector).await;
    load.finish().await;
    let outcome = collector.stop();
    assert!(!outcome.assert_quiet().stderr.contains("found no problems\n"), "{outcome}");
    assert!(outcome.stderr.contains("left a proxy's connections unseen"), "{outcome}");
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_when_the_bus_crashes_and_comes_back() {
    let (server, mut bus) = (Server::start(), Server::start());
    let collector = Collector::start(&bus.url(), &PATIENT);
    let pods = pods::<2>(&server, &bus);
    let (load, mut client) = (Load::start(&pods[0], &pods[1]).await, pods[0].raw("checkout").await);
    misstep_is_found(&mut client, "BEFORE", &collector).await;

    bus.kill();
    pods[0].expect_log("report: cannot report to").await;
    collector.0.expect_log("collect: cannot read from").await;
    misstep(&mut client, "MEANWHILE").await;
    bus.restart();

    misstep_is_found(&mut client, "AFTER", &collector).await;
    load.finish().await;
    assert_eq!(only_missteps(&collector.stop()), ["BEFORE", "MEANWHILE", "AFTER"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_bus_costs_records_and_never_traffic() {
    let (server, bus) = (Server::start(), Server::start());
    let collector = Collector::start(&bus.url(), &PATIENT);
    let small = Proxy::builder(server.addr()).flag("--memory-limit", "64MiB");
    let pods = [small.reporting(&bus, "small"), Proxy::builder(server.addr()).reporting(&bus, "b")];
    let load = Load::start(&pods[0], &pods[1]).await;
    sees_traffic(&collector).await;

    bus.signal(Signal::STOP);
    // Subjects are kept, and these do not compress.
    let mut flood = pods[0].raw("flood").await;
    let dropped = eventually(async || {
        for _ in 0..500 {
            let noise = String::from_iter((0..2000).map(|_| fastrand::lowercase()));
            flood.publish(&format!("_INBOX.{noise}"), &[], "").await;
        }
        pods[0].stderr().contains("which the collector sees as gaps").then_some(())
    });
    assert!(dropped.await.is_some(), "{}", pods[0].stderr());
    flood.flush().await;
    bus.signal(Signal::CONT);

    collector.expect_above("collect_gaps_total", 0).await;
    sees_traffic(&collector).await;
    load.finish().await;
    collector.stop().assert_quiet();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_collector_learns_of_connections_that_are_older_than_the_stream() {
    let server = Server::start();
    let pods = pods::<2>(&server, &server);
    let (load, mut client) = (Load::start(&pods[0], &pods[1]).await, pods[0].raw("checkout").await);
    client.create_stream("OLD", json!({"allow_rollup_hdrs": false})).await;
    let first = Collector::start(&server.url(), &PATIENT);
    misstep_is_found(&mut client, "FIRST", &first).await;
    first.stop();
    let mut admin = Raw::connect(server.addr(), json!({})).await;
    for stream in ["NATSLEUTH_RECORDS", "NATSLEUTH_STATE"] {
        assert_eq!(
            admin.api(&format!("STREAM.DELETE.{stream}"), Value::Null).await["success"],
            true
        );
    }

    let collector = Collector::start(&server.url(), &PATIENT);
    let names = ["checkout", "shop", "worker"];
    let known = eventually(async || {
        let clients = collector.get("/api/clients");
        names.iter().all(|name| clients.contains(name)).then_some(())
    });
    assert!(known.await.is_some(), "{}", collector.0);
    client.request("OLD", &[("Nats-Rollup", "sub")], "").await;
    let diagnosis = collector.expect(|it| it["facts"]["stream"] == "OLD");
    diagnosis.assert_cause("rollups-not-allowed", "certain");
    assert_eq!(diagnosis["client"]["name"], "checkout");
    load.finish().await;
    assert_eq!(only_missteps(&collector.stop()), ["OLD"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_restarts_is_one_incident_for_all_proxies() {
    let (mut server, bus) = (Server::start(), Server::start());
    let collector = Collector::start(&bus.url(), &PATIENT);
    let pods = pods::<2>(&server, &bus);
    // A client that comes back with the same inbox has reconnected, and was not started anew.
    let connect = async |pod: usize| {
        let mut client = pods[pod].raw(["shop", "worker"][pod]).await;
        client.subscribe(&format!("_INBOX.Xk3PqL8vR2mN5tW9yB4cD{pod}.*")).await;
        client.flush().await;
        client
    };
    let mut clients = [connect(0).await, connect(1).await];
    server.restart();
    for client in &mut clients {
        while client.line().await.is_some() {}
    }
    drop(clients);
    let _back = [connect(0).await, connect(1).await];

    let incident = collector.expect(|it| it.rule() == "server-incident")["incident"].clone();
    let outcome = collector.stop();
    assert!(
        outcome.of_rule("server-incident").iter().all(|it| it["incident"] == incident),
        "{outcome}"
    );
}
