//! `--apply-fixes`: each kind of safe action makes its fault go away, and nothing else counts.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Proxy, Raw, Server, fixture};
use crate::{Replayed, replay_command};

fn with_fixes(capture: &Path, finding: &str) -> Replayed {
    let replayed =
        Replayed::of(replay_command(capture).args(["--apply-fixes", "--finding", finding]));
    replayed.assert_reproduced(finding);
    replayed
}

#[track_caller]
fn assert_fixed(capture: &Path, finding: &str, kind: &str, set: Value) {
    let replayed = with_fixes(capture, finding);
    let fix = &replayed.verdict(finding)["fix"];
    assert_eq!((&fix["outcome"], replayed.code), (&json!("fixed"), Some(0)), "{fix:#}");
    assert_eq!((&fix["action"]["kind"], &fix["action"]["set"]), (&json!(kind), &set));
}

#[test]
fn a_rollup_passes_on_a_stream_that_the_capture_creates() {
    let (capture, set) = (fixture("rollup-on-default-stream"), json!({"allow_rollup_hdrs": true}));
    assert_fixed(&capture, "rollup-rejected/rollups-not-allowed", "update-stream", set);
}

#[test]
fn a_rollup_passes_on_a_stream_that_was_never_described() {
    let (capture, set) = (fixture("rollup-with-config-unseen"), json!({"allow_rollup_hdrs": true}));
    assert_fixed(&capture, "rollup-rejected/config-unseen", "update-stream", set);
}

#[test]
fn a_batch_commits_once_its_stream_allows_batches() {
    let (capture, set) = (fixture("batch-on-stream-without-atomic"), json!({"allow_atomic": true}));
    assert_fixed(&capture, "batch-rejected/atomic-disabled", "update-stream", set);
}

#[test]
fn a_slow_handler_gets_its_message_once() {
    let (capture, set) = (fixture("slow-handler-push"), json!({"ack_wait": 3_000_000_000u64}));
    assert_fixed(&capture, "redelivery/handler-slower-than-ack-wait", "update-consumer", set);
}

#[test]
fn a_fetch_over_max_batch_is_taken() {
    let (capture, set) = (fixture("fetch-over-max-batch"), json!({"max_batch": 50}));
    assert_fixed(&capture, "pull-rejected/max-batch", "update-consumer", set);
}

#[test]
fn a_fault_without_an_action_is_left_to_the_client() {
    let finding = "wrong-last-sequence/subject-written-earlier-in-batch";
    let replayed = with_fixes(&fixture("batch-same-subject-checked-twice"), finding);
    assert_eq!(replayed.verdict(finding)["fix"]["outcome"], "needs-client-change");
    assert_eq!(replayed.code, Some(0));
}

/// Records what a client does on a server of its own.
async fn record(capture: &Path, scene: impl AsyncFnOnce(&mut Raw)) {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).flag("--capture", capture).start();
    scene(&mut proxy.raw("client").await).await;
    proxy.stop().assert_success();
}

#[tokio::test]
async fn a_pull_that_fails_in_another_way_is_not_fixed() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("pull.pcapng");
    record(&capture, async |client| {
        client.create_stream("JOBS", json!({})).await;
        let config = json!({"durable_name": "c", "ack_policy": "explicit", "max_batch": 1, "max_bytes": 100});
        client.api("CONSUMER.CREATE.JOBS.c", json!({"stream_name": "JOBS", "config": config})).await;
        // It is over both limits, and the server names only the first.
        client.request("$JS.API.CONSUMER.MSG.NEXT.JOBS.c", &[], r#"{"batch":5,"max_bytes":500}"#).await;
    })
    .await;

    let replayed = with_fixes(&capture, "pull-rejected/max-batch");
    let fix = &replayed.verdict("pull-rejected/max-batch")["fix"];
    assert_eq!((&fix["outcome"], replayed.code), (&json!("not-fixed"), Some(1)), "{fix:#}");
    assert!(fix["why"].as_str().unwrap().contains("bytes"), "{fix:#}");
}

#[tokio::test]
async fn a_paused_consumer_delivers_once_it_is_resumed() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("paused.pcapng");
    let server = Server::start();
    let mut admin = Raw::connect(server.addr(), json!({})).await;
    admin.create_stream("JOBS", json!({})).await;
    let config = json!({"durable_name": "c", "ack_policy": "explicit", "pause_until": "2099-01-01T00:00:00Z"});
    admin.api("CONSUMER.CREATE.JOBS.c", json!({"stream_name": "JOBS", "config": config})).await;

    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    let mut worker = proxy.raw("worker").await;
    worker.api("STREAM.INFO.JOBS", Value::Null).await;
    worker.api("CONSUMER.INFO.JOBS.c", Value::Null).await;
    let inbox = worker.inbox().await;
    worker.publish(&format!("$JS.API.CONSUMER.MSG.NEXT.JOBS.c {inbox}"), &[], "1").await;
    worker.request("JOBS", &[], "job").await;
    proxy.expect("messages-waiting", "consumer-paused").await;
    // Time for the replay to come to the same verdict, however it is delayed.
    tokio::time::sleep(Duration::from_secs(1)).await;
    worker.flush().await;
    proxy.stop().assert_success();

    assert_fixed(&capture, "messages-waiting/consumer-paused", "resume-consumer", Value::Null);
}
