//! The command as people use it, on recordings of each protocol.

use std::fs::{self, File};

use serde_json::json;
use tempfile::tempdir;

use crate::follow;
use crate::support::{Outcome, Proxy, Server, fixture, natsleuth, project_file, recordings};

fn told(recording: &str, flags: &[&str]) -> Outcome {
    let outcome = Outcome::of(natsleuth().arg("follow").arg(fixture(recording)).args(flags));
    outcome.assert_success();
    outcome
}

#[test]
fn stories_read_as_they_should() {
    let mut text = String::new();
    for (recording, flags) in [
        ("batch-same-subject-checked-twice", &["--subject", ">", "--limit", "2"][..]),
        ("denied-inbox-hides-stored-publish", &["--subject", "trips.*"]),
        ("kv-update-with-stale-revision", &["--subject", "$KV.flags.>", "--outcome", "refused"]),
        ("max-deliver-spent-on-naks", &["--sequence", "REFUNDS:1"]),
        ("mqtt-healthy-round-trips", &["--subject", "plant/+/1", "--payloads"]),
        ("publish-misses-stream-subjects", &["--subject", "orders.eu.>"]),
        ("stan-holder-killed", &["--sequence", "sign-requests:1"]),
        ("stream-answers-before-service", &["--subject", "users.lookup"]),
    ] {
        text += &format!(
            "$ natsleuth follow {recording} {}\n{}",
            flags.join(" "),
            told(recording, flags).stdout
        );
    }
    insta::assert_snapshot!(text);
}

#[test]
fn a_selector_that_matches_nothing_says_what_came_closest() {
    for (flags, hint) in [
        (&["--subject", "order.created"][..], "closest subjects are orders.created"),
        (&["--sequence", "ORDERS:9"], "sequences from 1 to 1 of ORDERS"),
        (&["--sequence", "orders:1"], "but has some of ORDERS"),
        (&["--contains", "eu"], "but in the subject orders.eu.created"),
        (&["--subject", "orders.>", "--msg-id", "7"], "--subject alone matches"),
    ] {
        let outcome = told("publish-misses-stream-subjects", flags);
        assert!(
            outcome.stdout.is_empty() && outcome.stderr.contains("no message matches"),
            "{outcome}"
        );
        assert!(outcome.stderr.contains(hint), "{outcome}");
    }
}

#[test]
fn a_selector_is_required_and_must_be_well_formed() {
    for flags in
        [&[][..], &["--sequence", "ORDERS"], &["--header", "hunter2"], &["--subject", "a..b"]]
    {
        let outcome =
            Outcome::of(natsleuth().arg("follow").arg(fixture("slow-handler-push")).args(flags));
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
        assert!(!outcome.stderr.contains("hunter2"), "{outcome}");
    }
}

#[test]
fn standard_input_gives_the_same_stories_as_the_file() {
    let capture = project_file("proto-fixtures/fates/system-3.pcap.gz");
    let run = |file: &std::ffi::OsStr| {
        let mut command = natsleuth();
        command
            .arg("follow")
            .arg(file)
            .args(["--subject", ">"])
            .stdin(File::open(&capture).unwrap());
        Outcome::of(&mut command).stdout
    };
    let from_file = run(capture.as_os_str());
    assert!(from_file.contains("as sequence 1"));
    assert_eq!(run("-".as_ref()), from_file);
}

#[test]
fn every_recording_has_each_publish_once_and_in_order() {
    for recording in recordings() {
        let stories = follow(&recording, &["--subject", ">"]);
        let times =
            Vec::from_iter(stories.iter().filter_map(|it| it["published"]["time"].as_str()));
        assert!(times.is_sorted(), "{recording:?}");
        assert!(stories.iter().all(|story| story["payload"].is_null()), "{recording:?}");
    }
}

#[tokio::test]
async fn each_selector_finds_its_message_and_the_wire_stays_text() {
    let (server, folder) = (Server::start(), tempdir().unwrap());
    let [capture, known] = ["capture", "known"].map(|name| folder.path().join(name));
    let mut admin = crate::support::Raw::connect(server.addr(), json!({})).await;
    admin.create_stream("SHOP", json!({"subjects": ["shop.>"]})).await;
    let config = json!({"durable_name": "eu", "filter_subject": "shop.eu"});
    let consumer = admin
        .api("CONSUMER.CREATE.SHOP.eu", json!({"stream_name": "SHOP", "config": config}))
        .await;
    fs::write(&known, consumer.to_string()).unwrap();

    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    let mut client = proxy.raw("check\u{1b}[2Jout").await;
    let large = format!("{}needle", "x".repeat(100_000));
    for (id, tenant, body) in [("a", "acme", "small"), ("b", "zeta", &*large)] {
        client.request("shop.\u{202e}us", &[("Nats-Msg-Id", id), ("Tenant", tenant)], body).await;
    }
    proxy.stop().assert_success();

    for flags in [
        ["--msg-id", "b"],
        ["--header", "tenant=zeta"],
        ["--contains", "needle"],
        ["--sequence", "SHOP:2"],
    ] {
        let stories = follow(&capture, &flags);
        assert_eq!(Vec::from_iter(stories.iter().map(|it| &it["msg_id"])), ["b"], "{flags:?}");
    }
    let stories = follow(&capture, &["--msg-id", "a", "--known", known.to_str().unwrap()]);
    assert_eq!(stories[0]["fates"][1]["outcome"], "filtered-out");

    let shown = Outcome::of(natsleuth().arg("follow").arg(&capture).args(["--msg-id", "a"])).stdout;
    assert!(shown.contains(r"shop.\u{202e}us") && shown.contains(r"check\u{1b}[2Jout"), "{shown}");
    assert!(!shown.contains("small"), "{shown}");
}
