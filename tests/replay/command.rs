//! The command's servers, files and exit codes.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Generation, Outcome, Process, Proxy, Raw, Server, Signal, analyze, files_in, fixture,
    natsleuth, wait_until,
};
use crate::{Replayed, replay_command};

const ROLLUP: &str = "rollup-rejected/rollups-not-allowed";

#[test]
fn it_says_what_it_assumed_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = natsleuth();
    command.env("NATS_SERVER", Generation::Latest.binary()).env("TMPDIR", folder.path());
    let outcome = Outcome::of(command.arg("replay").arg(fixture("fetch-over-max-batch")));
    outcome.assert_success();
    for text in ["assumed: consumer thumbs of stream PHOTOS", "max_batch 10", "replay: reproduced"]
    {
        assert!(outcome.stdout.contains(text), "{outcome}");
    }
    assert!(files_in(folder.path()).is_empty());
}

#[test]
fn an_interrupt_removes_the_scratch_server() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = replay_command(&fixture("responder-crashes-in-handler"));
    let mut process = Process::spawn(command.env("TMPDIR", folder.path()));
    wait_until(|| files_in(folder.path()).pop()).expect("the server has a folder");
    process.signal(Signal::TERM);
    assert_eq!(process.wait().status.code(), Some(130));
    assert!(files_in(folder.path()).is_empty());
}

#[test]
fn a_missing_server_gets_one_line() {
    let mut command = replay_command(&fixture("rollup-on-default-stream"));
    let replayed = Replayed::of(command.env_remove("NATS_SERVER").env("PATH", ""));
    assert_eq!(
        (replayed.code, replayed.stderr.lines().count()),
        (Some(2), 1),
        "{}",
        replayed.stderr
    );
    assert!(replayed.stderr.contains("nats-server/releases"), "{}", replayed.stderr);
}

#[test]
fn another_version_of_the_server_is_warned_of() {
    let replayed = Replayed::of(&mut replay_command(&fixture("expected-stream-sequence-stale")));
    assert_eq!(
        (&replayed.report["schema"], &replayed.report["recorded_version"]),
        (&json!(1), &json!("2.10.27"))
    );
    assert!(replayed.report["warnings"].to_string().contains("2.10.27"), "{:#}", replayed.report);
}

#[tokio::test]
async fn a_given_server_must_be_empty_and_is_left_so() {
    let server = Server::builder().config("authorization { user: ann, password: hunter2 }").start();
    let url = format!("nats://ann:hunter2@{}", server.addr());
    let replay = |flags: &[&str]| {
        let mut command = replay_command(&fixture("rollup-on-default-stream"));
        Replayed::of(command.args(["--apply-fixes", "--server", &url]).args(flags))
    };
    let mut owner = Raw::connect(server.addr(), json!({"user": "ann", "pass": "hunter2"})).await;

    assert_eq!(replay(&[]).verdict(ROLLUP)["fix"]["outcome"], "fixed");
    assert_eq!(owner.api("STREAM.NAMES", Value::Null).await["total"], 0);

    owner.create_stream("PRECIOUS", json!({})).await;
    let refused = replay(&[]);
    assert_eq!(refused.code, Some(2));
    assert!(refused.stderr.contains("--allow-streams") && !refused.stderr.contains("hunter2"));

    replay(&["--allow-streams"]).assert_reproduced(ROLLUP);
    assert_eq!(owner.api("STREAM.NAMES", Value::Null).await["streams"], json!(["PRECIOUS"]));
}

#[tokio::test]
async fn the_set_up_touches_no_stream_of_a_given_server_and_no_other_domain() {
    let server = Server::start();
    let refusal = |name| {
        let mut command = replay_command(&fixture(name));
        let refused = Replayed::of(command.args(["--server", &server.url(), "--allow-streams"]));
        assert_eq!(refused.code, Some(2), "{}", refused.stderr);
        refused.stderr
    };
    let mut owner = Raw::connect(server.addr(), json!({})).await;
    // The capture presupposes stream AUDIT, on audit.day.
    let cases =
        [("AUDIT", "other", "already has stream AUDIT"), ("OURS", "audit.*", "refused the set-up")];
    for (name, subject, why) in cases {
        owner.create_stream(name, json!({"subjects": [subject]})).await;
        assert!(refusal("rollup-purge-denied-by-lookup").contains(why), "{name}");
        assert_eq!(
            owner.api(&format!("STREAM.INFO.{name}"), Value::Null).await["state"]["last_seq"],
            0
        );
        owner.api(&format!("STREAM.DELETE.{name}"), Value::Null).await;
    }
    assert!(refusal("consumer-changed-through-domain").contains("could reach other servers"));
}

#[tokio::test]
async fn a_minimized_capture_is_small_masked_and_shows_the_fault_and_its_server_is_not_dialled() {
    let folder = tempfile::tempdir().unwrap();
    let [capture, small] = ["whole.pcapng", "small.pcapng"].map(|name| folder.path().join(name));
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    let (mut chatter, mut pricing) = (proxy.raw("chatter").await, proxy.raw("pricing").await);
    pricing.create_stream("PRICES", json!({"subjects": ["prices.*"]})).await;
    for _ in 0..8 {
        chatter.request("prices.coffee", &[], "private").await;
        pricing.request("prices.milk", &[], "private").await;
    }
    pricing.request("prices.tea", &[("Nats-Rollup", "sub")], "private").await;
    proxy.stop().assert_success();
    let connections = || server.monitor("varz").unwrap()["total_connections"].clone();
    let before = connections();

    let mut command = replay_command(&capture);
    command.arg("--minimize").arg(&small).arg("--redact-payloads");
    let replayed = Replayed::of(&mut command);
    assert_eq!(
        (replayed.code, &replayed.report["minimized"]["finding"]),
        (Some(0), &json!(ROLLUP))
    );
    assert_eq!(connections(), before);

    let bytes = String::from_utf8_lossy(&fs::read(&small).unwrap()).into_owned();
    assert!(bytes.contains("prices.tea"));
    for gone in ["chatter", "prices.coffee", "prices.milk", "private"] {
        assert!(!bytes.contains(gone), "{gone} is still there");
    }
    analyze(&small).expect("rollup-rejected", "rollups-not-allowed");
    Replayed::of(&mut replay_command(&small)).assert_reproduced(ROLLUP);

    let again = Replayed::of(&mut command);
    assert_eq!(again.code, Some(2), "{}", again.stderr);
}
