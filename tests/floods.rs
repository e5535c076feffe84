//! Traffic that fills the analyzer's tables. It must cost bounded memory and a few lines of output.

#[path = "floods/memory_limit.rs"]
mod memory_limit;
mod support;

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use serde_json::json;
use support::{Outcome, PATIENCE, Proxy};

const MIB: u64 = 1 << 20;

/// A proxy with the test at both ends, so that the server too says whatever is wanted.
struct Bench {
    proxy: Proxy,
    upstream: TcpListener,
    limit: u64,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
}

impl Bench {
    fn start() -> Self {
        Self::within(256, &[])
    }

    fn within(mebibytes: u64, flags: &[&str]) -> Self {
        let upstream = TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        let proxy = Proxy::builder(upstream.local_addr().unwrap())
            .env("NATSLEUTH_MEMORY_LIMIT", format!("{mebibytes}MiB"));
        let proxy = flags.iter().fold(proxy, |proxy, flag| proxy.arg(flag)).start();
        Self { proxy, upstream, limit: mebibytes * MIB }
    }

    fn connect(&self, user: &str) -> Link {
        let client = TcpStream::connect(self.proxy.addr()).unwrap();
        let link = Link { client, server: self.upstream.accept().unwrap().0 };
        let info = json!({"version": "2.12.0", "jetstream": true, "max_payload": 8 * MIB});
        let connect = json!({"user": user, "pass": "secret", "no_responders": true});
        link.answer([format!("INFO {info}\r\n")]);
        link.ask([format!("CONNECT {connect}\r\nSUB _INBOX.> 1\r\n")]);
        link
    }

    /// Stops the proxy, which must have stayed small and brief, and must own up to these full tables.
    #[track_caller]
    fn assert_bounded(self, full: &[&str]) -> Outcome {
        let peak = self.proxy.peak_memory();
        println!("{} MiB at the peak", peak / MIB);
        let outcome = self.proxy.stop();
        outcome.assert_success();
        assert!(peak < self.limit, "{} MiB: {outcome}", peak / MIB);
        let lines = outcome.stdout.lines().count() + outcome.stderr.lines().count();
        assert!(lines < 200, "{lines} lines: {outcome}");
        let forgotten = outcome.stderr.lines().find(|line| line.contains("full tables forgot"));
        for table in full {
            assert!(
                forgotten.is_some_and(|line| line.contains(&format!(" {table} "))),
                "{outcome}"
            );
        }
        outcome
    }
}

impl Link {
    fn ask(&self, operations: impl IntoIterator<Item = String> + Send) {
        pass(&self.client, &self.server, operations);
    }

    fn answer(&self, operations: impl IntoIterator<Item = String> + Send) {
        pass(&self.server, &self.client, operations);
    }
}

/// Returns once all of it has come through.
fn pass(from: &TcpStream, to: &TcpStream, operations: impl IntoIterator<Item = String> + Send) {
    from.set_nodelay(true).unwrap();
    from.set_write_timeout(Some(PATIENCE)).unwrap();
    to.set_read_timeout(Some(PATIENCE)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = BufWriter::new(from);
            for operation in operations.into_iter().chain(["PING\r\n".into()]) {
                writer.write_all(operation.as_bytes()).unwrap();
            }
            writer.flush().unwrap();
        });
        let mut lines = BufReader::new(to).split(b'\n');
        assert!(lines.any(|line| line.unwrap() == b"PING\r"), "the connection was closed");
    });
}

fn request(subject: &str, number: usize, headers: &str) -> String {
    let block = format!("NATS/1.0\r\n{headers}\r\n");
    format!("HPUB {subject} _INBOX.{number} {0} {0}\r\n{block}\r\n", block.len())
}

fn reply(number: usize, body: impl ToString) -> String {
    let body = body.to_string();
    format!("MSG _INBOX.{number} 1 {}\r\n{body}\r\n", body.len())
}

fn batch_opener(subject: &str, number: usize) -> String {
    request(subject, number, &format!("Nats-Batch-Id: b{number}\r\nNats-Batch-Sequence: 1\r\n"))
}

#[tokio::test]
async fn a_million_unanswered_requests_with_a_subject_and_a_batch_each() {
    const SHARE: usize = 25_000;
    let bench = Bench::start();
    // An unoptimised build takes minutes over this on one core, and each account can have its own.
    let links = ["a", "b", "c", "d"].map(|user| bench.connect(user));
    for round in (0..1_000_000).step_by(SHARE * links.len()) {
        thread::scope(|scope| {
            for (link, first) in links.iter().zip((round..).step_by(SHARE)) {
                let opener = |n| batch_opener(&format!("orders.{n}"), n);
                scope.spawn(move || link.ask((first..first + SHARE).map(opener)));
            }
        });
    }
    bench.proxy.expect("request-unanswered", "no-stream-only-subscriber").await;
    bench.assert_bounded(&["batches", "batch_ids"]);
}

#[test]
fn accounts_share_the_room_for_configurations() {
    let bench = Bench::start();
    let description = "x".repeat(60_000);
    // Each account is far below its own caps, and together they come to 340 MiB.
    for account in 0..300 {
        let link = bench.connect(&format!("tenant-{account}"));
        link.ask((0..20).map(|n| request(&format!("$JS.API.STREAM.INFO.S{n}"), n, "")));
        link.answer((0..20).map(|n| {
            let kind = "io.nats.jetstream.api.v1.stream_info_response";
            let config = format!(r#"{{"name":"S{n}","description":"{description}"}}"#);
            reply(n, format!(r#"{{"type":"{kind}","config":{config}}}"#))
        }));
    }
    bench.assert_bounded(&["stream_configs"]);
}

#[test]
fn more_accounts_than_are_kept() {
    let bench = Bench::within(128, &[]);
    let link = bench.connect("first");
    // A server takes only one CONNECT, but to the analyzer each is a login, and costs no socket.
    link.ask((0..25_000).map(|n| {
        let connect = json!({"user": format!("tenant-{n}"), "pass": "secret"});
        format!("CONNECT {connect}\r\n{}", batch_opener("orders", n))
    }));
    bench.assert_bounded(&["accounts"]);
}

#[test]
fn long_names_count_by_their_bytes() {
    let bench = Bench::start();
    let long = "n".repeat(30_000);
    for connection in 0..8 {
        let link = bench.connect(&format!("{connection}{long}"));
        link.ask((0..500).map(|n| {
            let pull = request(&format!("$JS.API.CONSUMER.MSG.NEXT.S.c{n}{long}"), n, "");
            let delete = request(&format!("$JS.API.STREAM.DELETE.S{n}{long}"), n, "");
            pull + &delete
        }));
        link.answer((0..500).map(|n| format!("MSG a 1 $JS.ACK.S.c{n}{long}.1.1.1.1.0 0\r\n\r\n")));
    }
    bench.assert_bounded(&["api_changes", "consumer_links", "consumers", "pull_targets"]);
}

#[test]
fn an_error_storm_is_counted_in_full_and_printed_in_brief() {
    const ROUND: usize = 1000;
    const ERRORS: usize = 50 * ROUND;
    let bench = Bench::start();
    let link = bench.connect("storm");
    for first in (0..ERRORS).step_by(ROUND) {
        let check = "Nats-Expected-Last-Sequence: 1\r\n";
        link.ask((first..first + ROUND).map(|n| request(&format!("orders.{n}"), n, check)));
        // Last first, so that each error overtakes all the requests that are still open.
        link.answer((first..first + ROUND).rev().map(|n| {
            let error = r#"{"code":400,"err_code":10071,"description":"wrong last sequence: 2"}"#;
            reply(n, format!(r#"{{"error":{error},"stream":"S{n}","seq":0}}"#))
        }));
    }
    let outcome = bench.assert_bounded(&[]);
    let errors = outcome.of_rule("wrong-last-sequence");
    let counted: u64 = errors.iter().map(|line| line["count"].as_u64().unwrap()).sum();
    assert_eq!(counted, ERRORS as u64, "{outcome}");
}
