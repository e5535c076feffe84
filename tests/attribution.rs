//! What leads from a diagnosis to whoever must act: folded members, trace ids and account names.

mod support;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use support::{Diagnosis, Operator, Outcome, Proxy, Raw, Server, Signal, fixture, natsleuth};

const STALE: (&str, &str) = ("Nats-Expected-Last-Sequence", "9");

fn trace_id(number: u64) -> String {
    format!("4bf92f3577b34da6{number:016x}")
}

fn traceparent(number: u64) -> String {
    format!("00-{}-00f067aa0ba902b7-01", trace_id(number))
}

fn read(command: &str, capture: &Path, flags: &[&str]) -> Outcome {
    let outcome = Outcome::of(natsleuth().arg(command).arg(capture).args(flags));
    outcome.assert_success();
    outcome
}

#[tokio::test]
async fn every_stream_and_client_that_was_refused_is_named_with_its_count() {
    let server = Server::start();
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("refusals.pcapng");
    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    let mut shop = proxy.raw("shop").await;
    for stream in (1..=30).map(|n| format!("S{n}")) {
        shop.create_stream(&stream, json!({"storage": "memory"})).await;
        shop.request(&stream, &[STALE], "").await;
    }
    for (name, times) in [("a", 7), ("b", 1), ("c", 40)] {
        let mut client = proxy.raw(name).await;
        for number in 1..=times {
            client.request("S1", &[STALE, ("traceparent", &traceparent(number))], "").await;
        }
    }
    for outcome in [proxy.stop(), read("analyze", &capture, &["--format=json"])] {
        let count = |client: &str, stream: &str| -> u64 {
            let members = outcome.diagnoses.iter().flat_map(|line| {
                let alone = || vec![support::merged(line.0.clone(), line["facts"].clone())];
                line["folded"]["members"].as_array().cloned().unwrap_or_else(alone)
            });
            let own = members.filter(|it| it["client"]["name"] == client && it["stream"] == stream);
            own.map(|it| it["count"].as_u64().unwrap()).sum()
        };
        assert!((1..=30).all(|n| count("shop", &format!("S{n}")) == 1), "{outcome}");
        assert_eq!(["a", "b", "c"].map(|client| count(client, "S1")), [7, 1, 40], "{outcome}");
    }
}

/// Makes a mistake of each kind, each in the trace of that number.
async fn make_traced_mistakes(client: &mut Raw) {
    client.create_stream("S", json!({"subjects": ["s.*"], "allow_atomic": true})).await;
    client.request("s.a", &[("traceparent", &traceparent(1)), STALE], "").await;
    for (number, body) in [(99, "one"), (2, "other")] {
        let headers = [("Nats-Msg-Id", "x"), ("Traceparent", &traceparent(number))];
        client.request("s.b", &headers, body).await;
    }
    client.request("nobody", &[("TRACEPARENT", &traceparent(3))], "").await;

    for (place, number) in [("1", 98), ("2", 4), ("3", 97)] {
        let traceparent = traceparent(number);
        let mut headers = vec![("Nats-Batch-Id", "tx"), ("Nats-Batch-Sequence", place)];
        headers.push(("traceparent", &traceparent));
        headers.extend((place == "2").then_some(("Nats-Rollup", "nonsense")));
        headers.extend((place == "3").then_some(("Nats-Batch-Commit", "1")));
        client.request("s.c", &headers, "").await;
    }

    let inbox = client.inbox().await;
    let block = format!("NATS/1.0\r\ntraceparent: {}\r\n\r\n", traceparent(5));
    client.send(format!("HPUB secret {inbox} {0} {0}\r\n{block}\r\n", block.len())).await;
    client.expect_line("-ERR").await;

    for (subject, number) in [("s.d", 6), ("s.e", 96)] {
        client.request(subject, &[("traceparent", &traceparent(number))], "").await;
    }
    let config = json!({
        "durable_name": "c", "ack_policy": "explicit", "filter_subjects": ["s.d", "s.e"],
        "deliver_subject": "work", "max_deliver": 2, "ack_wait": 300_000_000,
    });
    client.api("CONSUMER.CREATE.S.c", json!({"stream_name": "S", "config": config})).await;
    client.subscribe("work").await;
    let mut deliveries = 0;
    while deliveries < 2 {
        let message = client.message().await;
        match message.subject.as_str() {
            "s.d" => deliveries += 1,
            _ => client.publish(&message.reply.unwrap(), &[], "").await,
        }
    }
}

#[tokio::test]
async fn a_diagnosis_has_its_messages_trace_id_live_and_from_a_capture() {
    let users = r#"[{user: ann, password: pw, permissions: {publish: {deny: "secret"}}}]"#;
    let server = Server::builder().config(format!("authorization {{users: {users}}}")).start();
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("traced.pcapng");
    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture);
    let proxy = proxy.arg("--redact-payloads").start();
    let mut client = Raw::connect(proxy.addr(), json!({"user": "ann", "pass": "pw"})).await;
    make_traced_mistakes(&mut client).await;
    proxy.expect_where("giving up", |it| it.rule() == "max-deliver-exhausted").await;
    client.flush().await;

    for outcome in [proxy.stop(), read("analyze", &capture, &["--format=json"])] {
        for (rule, number) in [
            ("wrong-last-sequence", 1),
            ("duplicate-dropped", 2),
            ("no-responders", 3),
            ("batch-conflict", 4),
            ("rollup-rejected", 4),
            ("permission-denied", 5),
            ("redelivery", 6),
            ("max-deliver-exhausted", 6),
        ] {
            let has_id = |it: &&Diagnosis| it["trace_id"] == trace_id(number);
            assert!(outcome.of_rule(rule).iter().any(has_id), "{rule}: {outcome}");
        }
    }
    let text = read("analyze", &capture, &[]).stdout;
    assert!(text.contains(&format!("   trace: {}\n", trace_id(3))), "{text}");

    for (subject, rules) in [
        ("s.a", &["wrong-last-sequence"][..]),
        ("nobody", &["no-responders"]),
        ("s.c", &["batch-conflict", "rollup-rejected"]),
        ("s.d", &["max-deliver-exhausted", "redelivery"]),
        ("elsewhere.>", &[]),
    ] {
        assert_eq!(traced_rules(&capture, &["--subject", subject]), rules, "{subject}");
    }
    assert!(!traced_rules(&capture, &["--errors"]).contains(&"redelivery".to_owned()));
}

fn traced_rules(capture: &Path, flags: &[&str]) -> Vec<String> {
    let trace = read("trace", capture, &[flags, &["--format=json"]].concat()).stdout;
    let lines = trace.lines().map(|line| line.parse::<Value>().unwrap());
    let mut rules = Vec::from_iter(lines.filter_map(|it| Some(it["rule"].as_str()?.to_owned())));
    rules.sort();
    rules.dedup();
    rules
}

#[test]
fn a_trace_of_other_subjects_shows_no_diagnosis_that_names_none() {
    for (recording, subject, rule) in [
        ("slow-handler-push", "$JS.ACK.>", "redelivery"),
        ("consumer-start-sequence-changed", "$JS.API.CONSUMER.>", "immutable-consumer-field"),
        ("batch-never-committed", "*.*", "batch-abandoned"),
        ("denied-ack-brings-message-back", "parcels.in", "permission-denied"),
    ] {
        let capture = fixture(recording);
        let rules = traced_rules(&capture, &["--subject", subject]);
        assert!(rules.contains(&rule.to_owned()), "{recording}: {rules:?}");
        assert_eq!(traced_rules(&capture, &["--subject", "elsewhere.>"]), [""; 0], "{recording}");
    }
}

#[tokio::test]
async fn an_account_is_shown_by_the_name_that_it_was_given() {
    let mut operator = Operator::generate();
    let accounts = ["ONE", "TWO"].map(|name| operator.account(name, json!({})));
    let server = Server::builder().config(operator.config()).start();
    let folder = tempfile::tempdir().unwrap();
    let (capture, config) = (folder.path().join("a.pcapng"), folder.path().join("a.toml"));
    let [key, other_key] = accounts.each_ref().map(|account| account.id());
    fs::write(&config, format!("[accounts]\n{key} = 'payments'")).unwrap();
    let proxy = Proxy::builder(server.addr()).http().flag("--capture", &capture);
    let proxy = proxy.flag("--config", &config).start();
    let [login, other_login] = accounts
        .each_ref()
        .map(|it| json!({"jwt": it.user_with("app", json!({"bearer_token": true})).jwt}));
    let mut other = Raw::connect(proxy.addr(), other_login).await;
    other.subscribe("pay").await;
    other.flush().await;
    Raw::connect(proxy.addr(), login).await.request("pay", &[], "").await;

    let found = proxy.expect_where("the request", |it| it.rule() == "no-responders").await;
    assert_eq!([&found["client"]["account"], &found["client"]["account_name"]], [&key, "payments"]);
    assert!(proxy.metrics().contains(&format!(r#"account="{key}",account_name="payments""#)));

    fs::write(&config, format!("[accounts]\n{key} = 'payments'\n{other_key} = 'mail'")).unwrap();
    proxy.signal(Signal::HUP);
    proxy.expect_log("reloaded").await;
    other.request("send", &[], "").await;
    proxy.expect_where("the added name", |it| it["client"]["account_name"] == "mail").await;
    proxy.stop();

    for (command, flag, expected) in [
        ("analyze", "--min-severity=info", ", account payments"),
        ("flows", "--format=human", "account payments"),
        ("follow", "--subject=pay", "in account mail, and the message in payments"),
    ] {
        let text = read(command, &capture, &[flag, "--config", config.to_str().unwrap()]).stdout;
        assert!(text.contains(expected) && !text.contains(&key), "{command}: {text}");
    }
    for command in ["flows", "trace"] {
        let flags = ["--format=json", "--config", config.to_str().unwrap()];
        let json = read(command, &capture, &flags).stdout;
        let both = format!(r#""account":"{key}","account_name":"payments""#);
        assert!(json.contains(&both), "{command}: {json}");
    }
}
