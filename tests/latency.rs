//! The latency figures of real runs. A loaded machine makes anything slow, so times have only lower bounds.

#[path = "latency/compare.rs"]
mod compare;
mod support;

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use support::{Outcome, Proxy, Server, fixture, natsleuth};

const SLEEP: Duration = Duration::from_millis(40);

fn read(file: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

#[track_caller]
fn series<'a>(summary: &'a Value, kind: &str, name: &str) -> &'a Value {
    let mut all = summary["latency"]["series"].as_array().unwrap().iter();
    all.find(|series| series["kind"] == kind && series["name"] == name)
        .unwrap_or_else(|| panic!("no {kind} for {name} in {summary:#}"))
}

fn figure(series: &Value, key: &str) -> u128 {
    series[key].as_u64().unwrap().into()
}

#[tokio::test]
async fn a_responder_that_sleeps_is_measured() {
    let (server, directory) = (Server::start(), tempfile::tempdir().unwrap());
    let file = directory.path().join("summary.json");
    let proxy = Proxy::builder(server.addr()).flag("--summary-json", &file).start();
    let (client, mut service) = (proxy.connect("client").await, proxy.raw("service").await);
    service.subscribe("users.*.get").await;
    service.flush().await;
    for user in 1..=5 {
        let serve = async {
            let request = service.message().await;
            tokio::time::sleep(SLEEP).await;
            service.publish(&request.reply.unwrap(), &[], "ann").await;
        };
        tokio::join!(client.request(format!("users.{user}.get"), "".into()), serve).0.unwrap();
    }

    let (outcome, summary) = (proxy.stop(), read(&file));
    let [whole, responder, transit] = ["request_to_reply", "responder", "request_transit"]
        .map(|kind| series(&summary, kind, "users.*.get"));
    assert_eq!([&whole["count"], &responder["count"]], [5, 5]);
    assert!(figure(responder, "min_ns") >= SLEEP.as_nanos(), "{responder}");
    assert_eq!(figure(responder, "sum_ns") + figure(transit, "sum_ns"), figure(whole, "sum_ns"));
    let parts = ["responder_network", "responder_queue", "responder_handler"]
        .map(|kind| figure(series(&summary, kind, "users.*.get"), "sum_ns"));
    assert_eq!((parts[1], parts.iter().sum()), (0, figure(responder, "sum_ns")));
    assert_eq!([&whole["sampled"], &responder["sampled"]], [false, true]);
    assert!(figure(series(&summary, "proxy_delay", ""), "min_ns") > 0);
    for text in ["p99.9", "request to reply", "users.*.get", "* sampled"] {
        assert!(outcome.stderr.contains(text), "no {text:?} in {}", outcome.stderr);
    }
}

#[tokio::test]
async fn a_message_is_timed_from_its_publish_to_its_consumers_ack() {
    let (server, directory) = (Server::start(), tempfile::tempdir().unwrap());
    let file = directory.path().join("summary.json");
    let proxy = Proxy::builder(server.addr()).flag("--summary-json", &file).start();
    let mut client = proxy.raw("client").await;
    client.create_stream("ORDERS", json!({"subjects": ["orders.>"]})).await;
    let config = json!({"durable_name": "billing", "ack_policy": "explicit"});
    let consumer = json!({"stream_name": "ORDERS", "config": config});
    client.api("CONSUMER.CREATE.ORDERS.billing", consumer).await;
    for _ in 0..3 {
        client.request("orders.new", &[], "the same order").await;
        tokio::time::sleep(SLEEP).await;
        let inbox = client.inbox().await;
        client
            .publish(&format!("$JS.API.CONSUMER.MSG.NEXT.ORDERS.billing {inbox}"), &[], "1")
            .await;
        let delivery = client.message().await;
        tokio::time::sleep(SLEEP).await;
        client.publish(&delivery.reply.unwrap(), &[], "+ACK").await;
    }
    client.flush().await;

    proxy.stop().assert_success();
    let summary = read(&file);
    assert_eq!(series(&summary, "api_call", "STREAM.CREATE")["count"], 1);
    assert_eq!(series(&summary, "publish_to_ack", "ORDERS")["count"], 3);
    for (kind, name) in [("publish_to_consumer", "ORDERS"), ("delivery_to_ack", "ORDERS > billing")]
    {
        let series = series(&summary, kind, name);
        assert_eq!(series["count"], 3, "{series}");
        assert!(figure(series, "min_ns") >= SLEEP.as_nanos(), "{series}");
    }
}

#[test]
fn a_warm_up_longer_than_the_capture_leaves_the_diagnoses_and_no_times() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("summary.json");
    let analyze = |warm_up| {
        let mut command = natsleuth();
        command
            .arg("analyze")
            .arg(fixture("batch-same-subject-checked-twice"))
            .args(["--warm-up", warm_up]);
        (Outcome::of(command.arg("--summary-json").arg(&file)), read(&file))
    };
    let ((_, whole), (outcome, warmed)) = (analyze("0"), analyze("1h"));
    assert_eq!(series(&whole, "api_call", "STREAM.CREATE")["count"], 1);
    assert_eq!(warmed["latency"], json!({"warm_up_ms": 3_600_000, "partial": false, "series": []}));
    assert_ne!(whole["diagnoses"], json!([]));
    assert_eq!(warmed["diagnoses"], whole["diagnoses"]);
    assert!(outcome.stderr.contains("nothing was timed after the warm-up of 60 min"));
}

#[test]
fn a_summary_that_cannot_be_written_is_refused_before_the_run() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = natsleuth();
    command.args(["run", "--summary-json"]).arg(directory.path().join("missing/summary.json"));
    let outcome = Outcome::of(command.args(["--", "echo", "ran"]));
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(2), ""));
    assert!(outcome.stderr.contains("cannot write"), "{}", outcome.stderr);
}
