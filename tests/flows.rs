//! The map of flows, and the loose ends of core messages, with a real server.

mod support;

use serde_json::{Value, json};
use support::{Outcome, Proxy, Raw, Server, fixture, natsleuth};

fn flows(capture: impl AsRef<std::ffi::OsStr>, flags: &[&str]) -> Outcome {
    let outcome =
        Outcome::of(natsleuth().arg("flows").arg(capture).args(flags).env("NO_COLOR", "1"));
    outcome.assert_success();
    outcome
}

fn names(list: &Value, key: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|it| it[key].as_str().unwrap().into()).collect()
}

#[test]
fn the_map_as_text() {
    insta::assert_snapshot!(
        "core",
        flows(fixture("full-wildcard-misses-its-own-prefix"), &[]).stdout
    );
    insta::assert_snapshot!(
        "accounts",
        flows(fixture("publisher-logged-in-to-system-account"), &[]).stdout
    );
    insta::assert_snapshot!("stream", flows(fixture("ack-before-work-push"), &[]).stdout);
}

#[tokio::test]
async fn the_counts_of_a_capture_are_exact_and_can_be_filtered() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("run.pcapng");
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    let (mut shop, mut board) = (proxy.raw("shop").await, proxy.raw("board").await);
    shop.api("STREAM.CREATE.ORDERS", json!({"name": "ORDERS", "subjects": ["orders.>"]})).await;
    board.subscribe("clicks.*").await;
    board.subscribe("refunds").await;
    board.flush().await;
    for number in 0..100 {
        shop.request(&format!("orders.{number}"), &[], "").await;
        shop.publish(&format!("clicks.{number}"), &[], "").await;
    }
    shop.publish("audit", &[], "").await;
    shop.flush().await;
    board.flush().await;
    drop((shop, board));
    proxy.stop().assert_quiet();

    let account = |flags: &[&str]| {
        let json = flows(&capture, &[flags, &["--format", "json"]].concat()).stdout;
        serde_json::from_str::<Value>(&json).unwrap()["accounts"][0].clone()
    };
    let whole = account(&[]);
    let figures = ["pattern", "published", "delivered", "stored", "dead_end"];
    let subjects = whole["subjects"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(subjects.map(|subject| json!(figures.map(|key| &subject[key])))),
        json!([
            ["audit", 1, 0, 0, true],
            ["clicks.*", 100, 100, 0, false],
            ["orders.*", 100, 0, 100, false]
        ])
    );
    assert_eq!(whole["streams"][0]["dead_end"], true);
    assert_eq!(names(&whole["idle_subscriptions"], "subscription"), ["refunds"]);
    for (flags, subjects, streams) in [
        (["--subject", "orders.7"], &["orders.*"][..], &["ORDERS"][..]),
        (["--stream", "ORDERS"], &["orders.*"], &["ORDERS"]),
        (["--client", "board"], &["clicks.*"], &[]),
        (["--client", "nobody"], &[], &[]),
    ] {
        let part = account(&flags);
        assert_eq!(names(&part["subjects"], "pattern"), subjects, "{flags:?}");
        assert_eq!(names(&part["streams"], "name"), streams, "{flags:?}");
    }
}

#[tokio::test]
async fn each_way_to_go_astray_is_reported_live() {
    let accounts =
        "accounts { A { users: [{user: a, password: a}] }, B { users: [{user: b, password: b}] } }";
    let server = Server::builder().config(accounts).start();
    let proxy = Proxy::start(&server);
    let login =
        |name, user| Raw::connect(proxy.addr(), json!({"name": name, "user": user, "pass": user}));
    let (mut sender, mut listener) = (login("sender", "a").await, login("listener", "a").await);
    let mut stranger = login("stranger", "b").await;

    sender.publish("build.started", &[], "").await;
    sender.flush().await;
    for subject in ["build.started", "backup.done.>", "rooms.>", "$SRV.INFO q"] {
        listener.subscribe(subject).await;
    }
    stranger.subscribe("deploy.finished").await;
    listener.flush().await;
    stranger.flush().await;
    for subject in ["backup.done", "rooms.north wing", "deploy.finished"] {
        sender.publish(subject, &[], "").await;
    }
    for (cause, subject) in [
        ("subscribed-too-late", "build.started"),
        ("wildcard-too-narrow", "backup.done"),
        ("space-in-subject", "rooms.north"),
        ("other-account", "deploy.finished"),
        ("discovery-in-queue-group", "$SRV.INFO"),
    ] {
        let found = proxy.expect_where(cause, |it| it.cause() == cause).await;
        found.assert_facts(json!({"subject": subject}));
    }
}
