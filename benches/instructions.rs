//! Instructions that the analyzer spends on one operation, counted by callgrind.
//!
//! ```text
//! cargo bench --bench instructions [-- WORKLOAD]
//! ```
//!
//! Every rule and histogram is on. Unlike a time, the count hardly depends on what else the
//! machine is doing. The profiles stay in `target/tmp`, for `callgrind_annotate`.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use natsleuth::internals::{
    Analyzer, Diagnosis, Input, Opened, Record, Replay, Settings, Side, Sink, Step, Time,
};

/// Operations in one read, as on a busy connection.
const PER_READ: usize = 64;
const WARM_UP_ROUNDS: usize = 400;
const MEASURED_ROUNDS: usize = 400;
/// The simulated clock runs at 500,000 operations a second.
const NANOS_PER_READ: u64 = 2000 * PER_READ as u64;
const INBOX: &str = "_INBOX.Zr4kT0qWm1xYb7Lc9sVd2e";
const UNDER_CALLGRIND: &str = "--under-callgrind";

/// One operation of an exchange: its connection, its sender, and its bytes for exchange `n`.
type Leg = (u64, Side, fn(usize) -> String);

const WORKLOADS: [(&str, &[Leg]); 5] = [
    (
        "core",
        &[
            (1, Side::Client, |n| message("PUB orders.created", n)),
            (2, Side::Server, |n| message("MSG orders.created 2", n)),
        ],
    ),
    (
        "request-reply",
        &[
            (1, Side::Client, |n| message(&format!("PUB orders.price {INBOX}.{n}"), n)),
            (2, Side::Server, |n| message(&format!("MSG orders.price 2 {INBOX}.{n}"), n)),
            (2, Side::Client, |n| message(&format!("PUB {INBOX}.{n}"), n)),
            (1, Side::Server, |n| message(&format!("MSG {INBOX}.{n} 1"), n)),
        ],
    ),
    (
        "jetstream-publish",
        &[
            (1, Side::Client, |n| message(&format!("PUB orders.created {INBOX}.{n}"), n)),
            (1, Side::Server, publish_ack),
        ],
    ),
    ("jetstream-publish-with-id", &[(1, Side::Client, with_id), (1, Side::Server, publish_ack)]),
    (
        "delivery-and-ack",
        &[
            (1, Side::Server, |n| message(&format!("MSG orders.created 1 {}", ack_subject(n)), n)),
            (1, Side::Client, |n| format!("PUB {} 4\r\n+ACK\r\n", ack_subject(n))),
        ],
    ),
];

fn message(line: &str, n: usize) -> String {
    format!("{line} 128\r\n{n:x<128}\r\n")
}

fn with_id(n: usize) -> String {
    let headers = format!("NATS/1.0\r\nNats-Msg-Id: order-{n}\r\n\r\n");
    let sizes = format!("{} {}", headers.len(), headers.len() + 128);
    format!("HPUB orders.created {INBOX}.{n} {sizes}\r\n{headers}{n:x<128}\r\n")
}

fn publish_ack(n: usize) -> String {
    let ack = format!(r#"{{"stream":"ORDERS","seq":{n}}}"#);
    format!("MSG {INBOX}.{n} 1 {}\r\n{ack}\r\n", ack.len())
}

fn ack_subject(n: usize) -> String {
    format!("$JS.ACK.ORDERS.billing.1.{n}.{n}.1767607200123456789.1200")
}

struct ExpectSilence;

impl Sink for ExpectSilence {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        panic!("the benchmark's own traffic is unhealthy: {diagnosis:?}");
    }
}

struct Run {
    replay: Replay,
    nanos: u64,
}

impl Run {
    fn step(&mut self, connection: u64, step: Step<'_>) {
        self.nanos += NANOS_PER_READ;
        self.replay.feed(Record { time: Time::from_unix_nanos(self.nanos), connection, step });
    }

    fn feed(&mut self, reads: &[(u64, Side, String)]) {
        for (connection, from, text) in reads {
            self.step(
                *connection,
                Step::Input(Input::Bytes { from: *from, bytes: text.as_bytes() }),
            );
        }
    }

    /// callgrind counts only what happens in here.
    #[inline(never)]
    fn counted_by_callgrind(&mut self, reads: &[(u64, Side, String)]) {
        self.feed(reads);
    }
}

fn run(legs: &[Leg]) {
    let analyzer = Analyzer::new(Settings::default(), Arc::new(ExpectSilence));
    let mut run = Run { replay: Replay::new(analyzer.clone()), nanos: 1_767_607_200_000_000_000 };
    for id in [1, 2] {
        let address = SocketAddr::from(([127, 0, 0, 1], 4222));
        run.step(id, Step::Open(Opened { id, client: address, server: address, from_start: true }));
        let subscription = if id == 1 { format!("{INBOX}.* 1") } else { "orders.* 2".into() };
        run.feed(&[
            (id, Side::Server, "INFO {\"version\":\"2.15.1\",\"max_payload\":1048576}\r\n".into()),
            (id, Side::Client, format!("CONNECT {{\"headers\":true}}\r\nSUB {subscription}\r\n")),
        ]);
    }
    let read = |round: usize, &(connection, from, bytes): &Leg| {
        (connection, from, (1..=PER_READ).map(|n| bytes(round * PER_READ + n)).collect())
    };
    let rounds = 0..WARM_UP_ROUNDS + MEASURED_ROUNDS;
    let reads: Vec<_> =
        rounds.flat_map(|round| legs.iter().map(move |leg| read(round, leg))).collect();
    let (warm_up, measured) = reads.split_at(WARM_UP_ROUNDS * legs.len());
    run.feed(warm_up);
    let operations = || {
        let totals = analyzer.stats().totals;
        totals.from_clients.operations + totals.from_servers.operations
    };
    let before = operations();
    run.counted_by_callgrind(measured);
    assert_eq!(operations() - before, (measured.len() * PER_READ) as u64);
}

fn instructions(workload: &str) -> usize {
    let profile = format!("{}/{workload}.callgrind", env!("CARGO_TARGET_TMPDIR"));
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--toggle-collect=*counted_by_callgrind*"])
        .arg(format!("--callgrind-out-file={profile}"))
        .arg(env::current_exe().unwrap())
        .args([UNDER_CALLGRIND, workload])
        .status()
        .expect("valgrind is installed");
    assert!(status.success());
    let profile = fs::read_to_string(profile).unwrap();
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
    total.parse().ok().filter(|count| *count > 0).expect("callgrind found the counted function")
}

fn main() {
    let wanted = env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let mut chosen =
        WORKLOADS.iter().filter(|(name, _)| wanted.as_ref().is_none_or(|it| it == name));
    if env::args().any(|argument| argument == UNDER_CALLGRIND) {
        return run(chosen.next().unwrap().1);
    }
    println!("| Workload | Instructions per operation |\n|---|--:|");
    for (name, legs) in chosen {
        println!("| {name} | {} |", instructions(name) / (MEASURED_ROUNDS * legs.len() * PER_READ));
    }
}
