//! A sidecar's 128 MiB hold, whatever is flooded.

use super::support::{Outcome, natsleuth};
use super::*;

fn describe(link: &Link, api: &str, kind: &str, fields: impl Fn(usize) -> String + Sync) {
    const COUNT: usize = 800;
    link.ask((0..COUNT).map(|n| request(&format!("$JS.API.{api}{n}"), n, "")));
    link.answer((0..COUNT).map(|n| {
        reply(
            n,
            format!(r#"{{"type":"io.nats.jetstream.api.v1.{kind}_info_response",{}}}"#, fields(n)),
        )
    }));
}

#[tokio::test]
async fn with_its_tables_full_a_sidecar_still_diagnoses_a_newcomer() {
    let bench = Bench::within(128, &[]);
    let (link, long) = (bench.connect("flood"), "x".repeat(20_000));
    // Small entries first, since they cost the allocator most.
    link.ask((0..200_000).map(|n| format!("SUB devices.{n} s{n}\r\n")));
    link.answer((0..20_000).map(|n| format!("MSG a 1 $JS.ACK.S.c{n}.1.1.1.1.0 0\r\n\r\n")));
    link.ask((0..50_000).map(|n| batch_opener(&format!("orders.{n}"), n)));
    describe(&link, "STREAM.INFO.S", "stream", |n| {
        format!(r#""config":{{"name":"S{n}","description":"{long}{long}{long}"}}"#)
    });
    describe(&link, "CONSUMER.INFO.S.c", "consumer", |n| {
        format!(
            r#""stream_name":"S","name":"c{n}","config":{{"description":"{long}{long}{long}"}}"#
        )
    });
    link.ask((0..500).map(|n| {
        request(&format!("$JS.API.CONSUMER.MSG.NEXT.S.c{n}{long}"), n, "")
            + &request(&format!("$JS.API.STREAM.DELETE.S{n}{long}"), n, "")
    }));
    link.answer((0..500).map(|n| format!("MSG a 1 $JS.ACK.S.c{n}{long}.1.1.1.1.0 0\r\n\r\n")));
    let unfinished =
        format!("HPUB a 1000000 1000000\r\nNATS/1.0\r\nA: {}\r\n", "x".repeat(990_000));
    let stuck: Vec<_> = (0..20).map(|_| bench.connect("flood")).collect();
    stuck.iter().for_each(|link| link.ask([unfinished.clone()]));

    let newcomer = bench.connect("newcomer");
    newcomer.ask([request("kv.a", 1, "Nats-Expected-Last-Sequence: 1\r\n")]);
    let error = r#"{"code":400,"err_code":10071,"description":"wrong last sequence: 2"}"#;
    newcomer.answer([reply(1, format!(r#"{{"error":{error},"stream":"KV","seq":0}}"#))]);
    let is_theirs = |it: &support::Diagnosis| it["rule"] == "wrong-last-sequence";
    bench.proxy.expect_where("the newcomer's error", is_theirs).await;
    bench.assert_bounded(&[
        "api_changes",
        "batches",
        "consumer_configs",
        "consumer_links",
        "consumers",
        "pull_targets",
        "requests",
        "stream_configs",
        "subscriptions",
        "unfinished_frames",
    ]);
}

#[test]
fn large_messages_fan_out_to_ten_subscribers_while_recording_and_tracing() {
    const SIZE: usize = 8_000_000;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().display();
    let (capture, flight) =
        (format!("--capture={path}/all.pcapng"), format!("--flight-recorder={path}"));
    let bench = Bench::within(128, &[&capture, &flight, "--trace=video", "--trace-payloads"]);
    let subscribers: Vec<_> = (0..10).map(|_| bench.connect("viewer")).collect();
    for _ in 0..2 {
        // In turns and at a pace that the writer follows, so that all ten are unfinished together.
        subscribers.iter().for_each(|link| relay(link, &format!("MSG video 1 {SIZE}\r\n")));
        let piece = ".".repeat(SIZE / 32);
        for _ in 0..32 {
            subscribers.iter().for_each(|link| relay(link, &piece));
            thread::sleep(std::time::Duration::from_millis(30));
        }
        subscribers.iter().for_each(|link| relay(link, "\r\n"));
    }
    let outcome = bench.assert_bounded(&[]);
    let admissions = ["the capture had no room", "the capture is incomplete"];
    assert!(admissions.iter().any(|it| outcome.stderr.contains(it)), "{outcome}");
}

/// Sends part of an operation to the client, which must get it unchanged.
fn relay(link: &Link, text: &str) {
    let mut received = vec![0; text.len()];
    thread::scope(|scope| {
        scope.spawn(|| (&link.server).write_all(text.as_bytes()).unwrap());
        std::io::Read::read_exact(&mut &link.client, &mut received).unwrap();
    });
    assert!(received == text.as_bytes());
}

#[test]
fn a_limit_that_is_too_small_is_refused_with_one_that_would_do() {
    for command in ["analyze", "trace", "redact", "proxy", "run"] {
        let outcome = Outcome::of(natsleuth().args([command, "--memory-limit=63MiB"]));
        assert!(outcome.stderr.contains("at least 64MiB"), "{outcome}");
    }
    let directory = tempfile::tempdir().unwrap();
    let flight = format!("--flight-recorder={}", directory.path().display());
    let proxy = ["proxy", "--listen=127.0.0.1:0", "--memory-limit=128Mi", "--flight-ring-size=1GB"];
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = format!("--upstream={}", upstream.local_addr().unwrap());
    let outcome = Outcome::of(natsleuth().args(proxy).args([&flight, &upstream]));
    assert!(outcome.stderr.contains("beside --flight-ring-size"), "{outcome}");
    assert!(outcome.stderr.contains("at least 1086MiB"), "{outcome}");
}

#[test]
fn a_ring_above_the_default_limit_raises_it() {
    let directory = tempfile::tempdir().unwrap();
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::builder(upstream.local_addr().unwrap())
        .flag("--flight-recorder", directory.path())
        .flag("--flight-ring-size", "1GB");
    let outcome = proxy.start().stop();
    assert!(outcome.stderr.contains("the memory limit is 1.16 GiB"), "{outcome}");
}
