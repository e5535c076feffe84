//! The proxy's memory under a steady load in which no name is used twice.
//!
//! The load is a stream of visits. Each brings two new connections, its own subjects and its own
//! consumer, does ordinary work for a while, and makes a few mistakes.

use std::net::SocketAddr;
use std::time::Duration;

use indicatif::HumanCount;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, interval_at, sleep};

use crate::mebibytes;
use crate::support::{Outcome, Proxy, Raw, Server};

const VISIT_EVERY: Duration = Duration::from_millis(200);
const ROUNDS_PER_VISIT: u64 = 40;
const ROUND_EVERY: Duration = Duration::from_millis(100);
const ACK_WAIT: Duration = Duration::from_secs(1);
const SAMPLE_EVERY: Duration = Duration::from_secs(30);
const BODY: &[u8] = &[b'x'; 256];

#[tokio::main(flavor = "current_thread")]
pub async fn run(length: Duration) {
    let server = Server::start();
    // With the page on, because its history is one more thing that could grow.
    let proxy = Proxy::builder(server.addr()).http().start();
    let stream = json!({"name": "ORDERS", "subjects": ["orders.>"], "storage": "memory", "max_msgs": 50_000});
    succeeded(proxy.raw("admin").await.api("STREAM.CREATE.ORDERS", stream).await);

    println!("\n| Time | Connections so far | Resident memory |");
    println!("|--:|--:|--:|");
    let started = Instant::now();
    let mut arrivals = interval(VISIT_EVERY);
    let mut samples = interval_at(started, SAMPLE_EVERY.min(length));
    let (mut visits, mut count) = (JoinSet::new(), 0);
    loop {
        tokio::select! {
            _ = arrivals.tick() => {
                visits.spawn(visit(proxy.addr(), count));
                count += 1;
            }
            Some(ended) = visits.join_next() => ended.unwrap(),
            due = samples.tick() => {
                let (seconds, memory) = ((due - started).as_secs(), proxy.resident_memory());
                println!("| {seconds} s | {} | {} |", HumanCount(2 * count), mebibytes(memory));
                if due - started >= length {
                    break;
                }
            }
        }
    }
    visits.join_all().await;
    conclude(&proxy.stop());
}

/// Memory that stays flat means nothing unless the traffic was analysed.
fn conclude(outcome: &Outcome) {
    outcome.assert_success();
    for rule in ["wrong-last-sequence", "no-responders", "redelivery"] {
        assert!(!outcome.of_rule(rule).is_empty(), "no {rule} in {outcome}");
    }
    assert!(!outcome.stderr.contains("could not be analysed"), "{outcome}");
    let telling = |line: &&str| line.contains("checked ") || line.contains("full tables");
    outcome.stderr.lines().filter(telling).for_each(|line| println!("\n{line}"));
}

async fn visit(proxy: SocketAddr, number: u64) {
    let mut visit = Visit::begin(proxy, number).await;
    let mut pace = interval(ROUND_EVERY);
    for round in 0..ROUNDS_PER_VISIT {
        pace.tick().await;
        visit.announce(round).await;
        visit.call(round).await;
        visit.store(round).await;
        let ack = visit.fetch().await;
        visit.worker.publish(&ack, &[], "+ACK").await;
    }
    visit.blunder().await;
    // The others leave their consumer to expire, which the proxy does not see.
    if number.is_multiple_of(2) {
        let delete = format!("CONSUMER.DELETE.ORDERS.{}", visit.name);
        succeeded(visit.worker.api(&delete, Value::Null).await);
    }
    visit.worker.flush().await;
}

struct Visit {
    /// In all of its subjects, and its consumer's.
    name: String,
    publisher: Raw,
    worker: Raw,
}

impl Visit {
    async fn begin(proxy: SocketAddr, number: u64) -> Self {
        let name = format!("v{number}");
        let publisher = Raw::connect(proxy, json!({"name": format!("publisher-{name}")})).await;
        let mut worker = Raw::connect(proxy, json!({"name": format!("worker-{name}")})).await;
        worker.subscribe(&format!("events.{name}.*")).await;
        worker.subscribe(&format!("prices.{name}.*")).await;
        let config = json!({
            "name": name, "filter_subject": format!("orders.{name}.*"), "deliver_policy": "new",
            "ack_policy": "explicit", "ack_wait": ACK_WAIT.as_nanos() as u64,
            "inactive_threshold": 30_000_000_000_u64,
        });
        let create = json!({"stream_name": "ORDERS", "config": config});
        succeeded(worker.api(&format!("CONSUMER.CREATE.ORDERS.{name}"), create).await);
        Self { name, publisher, worker }
    }

    async fn announce(&mut self, round: u64) {
        const BURST: usize = 5;
        for _ in 0..BURST {
            self.publisher.publish(&format!("events.{}.{round}", self.name), &[], BODY).await;
        }
        for _ in 0..BURST {
            assert_eq!(self.worker.message().await.payload, BODY);
        }
    }

    async fn call(&mut self, round: u64) {
        let subject = format!("prices.{}.{round}", self.name);
        let (answer, ()) = tokio::join!(self.publisher.request(&subject, &[], "quote"), async {
            let reply = self.worker.message().await.reply.unwrap();
            self.worker.publish(&reply, &[], BODY).await;
        });
        assert_eq!(answer.payload, BODY);
    }

    async fn store(&mut self, round: u64) {
        let subject = format!("orders.{}.{round}", self.name);
        let stored = self.publisher.request(&subject, &[("Nats-Msg-Id", &subject)], BODY).await;
        succeeded(stored.json());
    }

    /// Pulls one message, and returns its ack subject.
    async fn fetch(&mut self) -> String {
        let inbox = self.worker.inbox().await;
        let route = format!("$JS.API.CONSUMER.MSG.NEXT.ORDERS.{} {inbox}", self.name);
        self.worker.publish(&route, &[], r#"{"batch":1,"expires":20000000000}"#).await;
        self.worker.message().await.reply.expect("a delivery")
    }

    /// A refused publish, a request that nobody serves, and a message that comes three times.
    async fn blunder(&mut self) {
        let (subject, stale) =
            (format!("orders.{}.0", self.name), [("Nats-Expected-Last-Subject-Sequence", "0")]);
        assert!(self.publisher.request(&subject, &stale, BODY).await.json()["error"].is_object());
        let unserved = self.publisher.request(&format!("nobody.{}", self.name), &[], BODY).await;
        assert!(unserved.headers.contains("503"));

        self.store(ROUNDS_PER_VISIT).await;
        let refused = self.fetch().await;
        self.worker.publish(&refused, &[], "-NAK").await;
        self.fetch().await;
        sleep(ACK_WAIT).await;
        let last = self.fetch().await;
        self.worker.publish(&last, &[], "+ACK").await;
    }
}

#[track_caller]
fn succeeded(answer: Value) {
    assert!(answer["error"].is_null(), "{answer}");
}
