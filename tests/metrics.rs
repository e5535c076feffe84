//! What Prometheus is given: the metrics of a live proxy, and the example alerts.

mod support;

use std::fs::{self, File};
use std::process::Command;

use serde_json::json;
use support::{Outcome, Proxy, Raw, Server, eventually, project_file, project_text, tool};

/// Waits for a scrape that has all of these lines, each without its prefix.
async fn expect_lines(proxy: &Proxy, lines: &[&str]) -> String {
    let has_all = |text: &String| {
        lines.iter().all(|line| text.lines().any(|it| it.strip_prefix("natsleuth_") == Some(line)))
    };
    let found = eventually(async || Some(proxy.metrics()).filter(has_all)).await;
    found.unwrap_or_else(|| panic!("not all of {lines:#?} are in {}", proxy.metrics()))
}

#[tokio::test]
async fn findings_are_counted_before_folding_and_whether_or_not_they_are_printed() {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).http().flag("--min-severity", "error").start();
    let mut client = proxy.raw("client").await;
    client.create_stream("S", json!({"subjects": ["s"]})).await;
    for payload in 0..13 {
        client.request("s", &[("Nats-Msg-Id", "the-same")], payload.to_string()).await;
    }
    for _ in 0..60 {
        client.api("STREAM.INFO.S", json!(null)).await;
    }
    let duplicates = r#"rule="duplicate-dropped",cause="id-reused",severity="error""#;
    let counted = format!("diagnoses_total{{{duplicates}}} 12");
    let object = r#"account="$G",account_name="",stream="S",consumer="",client="client""#;
    let by_object = format!("diagnoses_by_object_total{{{duplicates},{object}}} 12");
    let lines = [&counted, &by_object, "connections_total 1", "open_connections 1"];
    assert!(expect_lines(&proxy, &lines).await.contains(r#"rule="api-polling""#));
    let outcome = proxy.stop();
    assert!(outcome.of_rule("api-polling").is_empty(), "{outcome}");
    assert!(outcome.of_rule("duplicate-dropped").len() < 12, "{outcome}");
}

#[tokio::test]
async fn refused_clients_and_lost_output_are_counted() {
    let server = Server::start();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let proxy = Proxy::builder(server.addr()).http().flag("--max-connections", "1");
    let proxy = proxy.stdout(writer).start();
    let mut client = proxy.raw("client").await;
    client.api("STREAM.CREATE.S", json!({"name": "another name"})).await;
    let _refused = tokio::net::TcpStream::connect(proxy.addr()).await.unwrap();
    let lost = r#"dropped_output_total{output="stdout"} 1"#;
    let untouched = r#"evicted_total{table="connections"} 0"#;
    expect_lines(&proxy, &["refused_connections_total 1", lost, untouched]).await;
}

#[tokio::test]
async fn promtool_accepts_the_metrics_and_they_hold_no_secret() {
    let Some(promtool) = tool("promtool") else { return };
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).http().start();
    let login = json!({"name": "client", "user": "ann", "pass": "hunter2"});
    let mut client = Raw::connect(proxy.addr(), login).await;
    let stream = r#"a"quoted"{x}"#;
    client.create_stream(stream, json!({"subjects": ["s"]})).await;
    client.request("s", &[("Authorization", "hunter2")], "hunter2").await;
    let odd = json!({"name": "a\"}\\\n\u{1b}"});
    Raw::connect(proxy.addr(), odd).await.api("STREAM.UPDATE.S", json!({"name": "T"})).await;
    proxy.expect_where("the refusal", |it| it.rule() == "api-error").await;
    client.subscribe("sessions.*").await;
    client.publish("sessions.key=hunter2", &[], "hunter2").await;
    client.message().await;

    let lines = [
        r#"publish_to_ack_seconds_count{stream="a\"quoted\"{x}"} 1"#,
        r#"api_call_seconds_count{operation="STREAM.CREATE"} 1"#,
        r#"publish_to_delivery_seconds_count{subject="sessions.*"} 1"#,
    ];
    let metrics = expect_lines(&proxy, &lines).await;
    assert!(!metrics.contains("hunter2"), "{metrics}");
    assert!(metrics.contains(r#"client="a\"}\\\\n\\u{1b}"} 1"#), "{metrics}");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &metrics).unwrap();
    let mut check = Command::new(promtool);
    Outcome::of(check.args(["check", "metrics"]).stdin(File::open(&file).unwrap()))
        .assert_success();

    let (alerts, manual) = (project_text("deploy/alerts.yml"), project_text("docs/metrics.md"));
    for family in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE natsleuth_")) {
        let name = family.split(' ').next().unwrap();
        assert!(manual.contains(&format!("`{name}`")), "{name} is not documented");
    }
    let words = alerts.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    for name in words.filter(|word| word.starts_with("natsleuth_")) {
        assert!(metrics.contains(name), "an alert uses {name}, which is not served");
    }
}

#[test]
fn the_example_alerts_fire_when_they_should() {
    let Some(promtool) = tool("promtool") else { return };
    let cases = project_file("tests/alerts.yml");
    Outcome::of(Command::new(promtool).args(["test", "rules"]).arg(cases)).assert_success();
}
