//! What is served, and to whom.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use ureq::http::Response;

use crate::support::{self, Outcome, Proxy, Raw, Server, eventually, fixture, natsleuth};
use crate::{PAYLOAD, publish_out_of_turn};

const TOKEN: &str = "open:sesame";
const WARNING: &str = "warning: whoever can reach";
const PAGES: [&str; 9] = [
    "/",
    "/metrics",
    "/report.html",
    "/api/diagnoses",
    "/api/status",
    "/api/clients",
    "/api/consumers",
    "/api/latency",
    "/api/flows",
];

fn get(proxy: &Proxy, path: &str, headers: &[(&str, &str)]) -> Response<ureq::Body> {
    let request =
        support::http().get(format!("http://127.0.0.1:{}{path}", proxy.http_addr().port()));
    headers
        .iter()
        .fold(request, |request, (name, value)| request.header(*name, *value))
        .call()
        .unwrap()
}

fn get_json(proxy: &Proxy, path: &str) -> Value {
    get(proxy, path, &[]).body_mut().read_json().unwrap()
}

fn assert_status(proxy: &Proxy, headers: &[(&str, &str)], status: u16) {
    for path in PAGES.into_iter().chain(["/api/events"]) {
        assert_eq!(get(proxy, path, headers).status(), status, "{path} with {headers:?}");
    }
    assert_eq!(get(proxy, "/healthz", headers).status(), 200);
}

fn send(proxy: &Proxy, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, proxy.http_addr().port())).unwrap();
    stream.set_read_timeout(Some(support::PATIENCE)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

#[tokio::test]
async fn the_api_tells_what_was_printed_and_no_secret() {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).env("NATSLEUTH_HTTP", "127.0.0.1:0").start();
    let login = json!({"name": "checkout", "user": "shop", "pass": "a-private-password"});
    let mut client = Raw::connect(proxy.addr(), login).await;
    publish_out_of_turn(&mut client, "new").await;
    let printed = proxy.expect_where("a refusal", |it| it.severity() == "error").await;

    let kept = get_json(&proxy, "/api/diagnoses");
    let listed = &kept["diagnoses"][0];
    assert_eq!(listed["summary"], printed.summary());
    let id = listed["id"].as_str().unwrap();
    assert_eq!(&get_json(&proxy, &format!("/api/diagnoses/{id}")), listed);
    assert_eq!(get(&proxy, "/api/diagnoses/0", &[]).status(), 404);

    let clients = get_json(&proxy, "/api/clients");
    assert_eq!(clients["listed"][0]["name"], "checkout");
    // CONNECT, PING, SUB and two requests.
    assert_eq!(clients["listed"][0]["sent"]["operations"], 5);
    let metrics = get(&proxy, "/metrics", &[]).body_mut().read_to_string().unwrap();
    assert!(metrics.contains(r#"natsleuth_diagnoses_total{rule="wrong-last-sequence""#));

    for path in PAGES {
        let mut response = get(&proxy, path, &[]);
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        let body = response.body_mut().read_to_string().unwrap();
        assert!(!body.contains(PAYLOAD) && !body.contains("a-private-password"), "{path}");
        let posted = support::http().post(format!("http://{}{path}", proxy.http_addr()));
        assert_eq!(posted.send_empty().unwrap().status(), 405);
    }
}

#[test]
fn on_loopback_an_unexpected_host_is_refused() {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).http().flag("--http-allow-host", "ours.test").start();
    assert_status(&proxy, &[("Host", "other.test:18222")], 403);
    assert_status(&proxy, &[("Host", "localhost:9000")], 200);
    assert_status(&proxy, &[("Host", "ours.test")], 200);

    let proxy = Proxy::builder(server.addr()).http().start();
    assert_status(&proxy, &[("Host", "ours.test")], 403);
    assert!(!proxy.stderr().contains(WARNING));
}

#[test]
fn the_token_guards_all_but_the_health_check_and_is_never_shown() {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).flag("--http", "0.0.0.0:0");
    let proxy = proxy.env("NATSLEUTH_HTTP_TOKEN", TOKEN).env("NATSLEUTH_LOG", "trace").start();
    let basic = |pair: &str| format!("Basic {}", BASE64_STANDARD.encode(pair));
    assert_status(&proxy, &[], 401);
    for wrong in ["Bearer open", "Bearer open:sesame2", "Bearer ", TOKEN, &basic(TOKEN)] {
        assert_status(&proxy, &[("Authorization", wrong)], 401);
    }
    for right in [format!("Bearer {TOKEN}"), basic(&format!("anyone:{TOKEN}"))] {
        assert_status(&proxy, &[("Authorization", &right)], 200);
    }
    let stopped = proxy.stop();
    assert!(!stopped.stderr.contains(TOKEN) && !stopped.stderr.contains(WARNING));

    let help =
        Outcome::of(natsleuth().args(["proxy", "--help"]).env("NATSLEUTH_HTTP_TOKEN", TOKEN));
    assert!(help.stdout.contains("--http-token") && !help.stdout.contains(TOKEN));
}

#[test]
fn listening_beyond_loopback_without_a_token_is_warned_of() {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).flag("--http", "0.0.0.0:0").start();
    assert_status(&proxy, &[("Host", "natsleuth:18222")], 200);
    assert!(proxy.stderr().contains(WARNING), "{}", proxy.stderr());
}

#[test]
fn a_mistaken_flag_stops_the_command_before_it_does_harm() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("incident.pcap");
    let length = std::fs::copy(fixture("slow-handler-push"), &capture).unwrap();
    let (capture_name, server) = (capture.to_str().unwrap(), Server::start());
    let taken = server.addr().to_string();
    let proxy = ["proxy", "--listen", "127.0.0.1:0", "--upstream", &taken, "--http"];
    let cases: [(&[&str], &[&str], &str); 4] = [
        (&proxy, &[&taken], "for --http"),
        (&proxy, &["127.0.0.1:0", "--http-token", ""], "--http-token is empty"),
        (&["analyze", capture_name], &["--html", capture_name], "would overwrite"),
        (&["analyze", capture_name], &["--html", folder.path().to_str().unwrap()], "cannot write"),
    ];
    for (command, flags, complaint) in cases {
        let outcome = Outcome::of(natsleuth().args(command).args(flags));
        assert_eq!(outcome.status.code(), Some(2), "{}", outcome.stderr);
        assert!(outcome.stderr.contains(complaint), "{}", outcome.stderr);
    }
    assert_eq!(capture.metadata().unwrap().len(), length);
}

#[tokio::test]
async fn stalled_browsers_hold_up_neither_traffic_nor_other_readers() {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).http().start();
    // Far more than the sockets can hold is asked for, and none of it is read.
    let greedy = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(500);
    let events = "GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let mut oldest = send(&proxy, events);
    oldest.read_exact(&mut [0]).unwrap();
    let _stalled: Vec<_> = (0..100)
        .map(|number| send(&proxy, if number % 25 == 24 { &greedy } else { events }))
        .collect();

    let mut client = proxy.raw("checkout").await;
    for _ in 0..200 {
        publish_out_of_turn(&mut client, "new").await;
    }
    let count = async || get_json(&proxy, "/api/status")["causes"][0]["count"] == 200;
    eventually(async || count().await.then_some(())).await.expect("every refusal counted");
    let mut lines = BufReader::new(send(&proxy, events)).lines().map(Result::unwrap).take(100);
    assert!(lines.any(|line| line.contains(r#""added":[{"id""#)));
    // It was closed to make room; an open one would go on sending.
    assert!(std::io::copy(&mut oldest.take(100_000), &mut std::io::sink()).unwrap() < 100_000);
    proxy.stop().assert_success();
}

#[tokio::test]
async fn the_map_is_served_whole_and_in_part() {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).http().start();
    let mut client = proxy.raw("shop").await;
    client.publish("clicks.7", &[], PAYLOAD).await;
    client.publish("clicks.8", &[], PAYLOAD).await;
    client.publish("audit", &[], PAYLOAD).await;
    let subjects = |path| get_json(&proxy, path)["accounts"][0]["subjects"].clone();
    eventually(async || subjects("/api/flows").get(1).map(drop)).await.expect("both subjects");
    let clicks = subjects("/api/flows?subject=clicks.%3E&client=shop");
    assert_eq!(
        (&clicks[0]["pattern"], &clicks[0]["dead_end"], clicks.get(1)),
        (&json!("clicks.*"), &json!(true), None)
    );
    assert_eq!(get(&proxy, "/api/flows?subjet=a", &[]).status(), 400);
}
