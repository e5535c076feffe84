//! The storms.

use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::noisy::{INBOX, Noisy};

/// Every client is this user. The server sends no PING, which the noisy client would not answer.
pub const PERMISSIONS: &str = r#"
    authorization { users: [{user: app, password: app, permissions: {subscribe: {deny: "denied.>"}}}] }
    no_auth_user: app
    ping_interval: "1h"
"#;

const CONSUMERS: u64 = 20;
const ACK_WAIT: Duration = Duration::from_secs(4);
const KEYS: u64 = 9000;
/// A stream refuses publishes when it has a backlog of twice this many.
const WINDOW: u64 = 5000;

pub struct Load {
    pub name: &'static str,
    pub size: u64,
    /// What natsleuth should report, and how many times for each unit of the size.
    pub rule: &'static str,
    pub findings_each: u64,
    /// What does not grow with the size, and is not measured.
    pub prepare: fn(&mut Noisy),
    pub storm: fn(&mut Noisy, u64),
}

pub static LOADS: &[Load] = &[
    Load {
        name: "max-deliver",
        size: 50_000,
        rule: "max-deliver-exhausted",
        findings_each: CONSUMERS,
        prepare: create_consumers,
        storm: |noisy, size| {
            store(noisy, size, 1 + CONSUMERS, |n| format!("PUB jobs {INBOX}.{n} 1\r\nx\r\n"));
            sleep(ACK_WAIT);
        },
    },
    Load {
        name: "kv-conflicts",
        size: 20_000,
        rule: "wrong-last-sequence",
        findings_each: 1,
        prepare: |noisy| {
            let bucket = json!({"name": "KV_locks", "subjects": ["$KV.locks.>"], "storage": "memory", "max_msgs_per_subject": 1});
            noisy.api("STREAM.CREATE.KV_locks", bucket);
            store(noisy, KEYS, 1, create_key);
        },
        storm: |noisy, size| store(noisy, size, 1, create_key),
    },
    Load {
        name: "no-responders",
        size: 20_000,
        rule: "no-responders",
        findings_each: 1,
        prepare: subscribe_alike,
        storm: |noisy, size| ask_nobody(noisy, size, |_| "price.quote.eu".into()),
    },
    Load {
        name: "no-responders-distinct",
        size: 20_000,
        rule: "no-responders",
        findings_each: 1,
        prepare: subscribe_alike,
        storm: |noisy, size| ask_nobody(noisy, size, |n| format!("price.quote.{n}")),
    },
    Load {
        name: "unsubscribe",
        size: 50_000,
        rule: "permission-denied",
        findings_each: 0,
        prepare: |_| {},
        storm: |noisy, size| {
            noisy.exchange(&each(0..size, |n| format!("SUB dev.*.{n} {n}\r\n")), 0);
            noisy.exchange(&each(0..size, |n| format!("UNSUB {n}\r\n")), 0);
        },
    },
    Load {
        name: "denied",
        size: 100_000,
        rule: "permission-denied",
        findings_each: 1,
        prepare: |_| {},
        storm: |noisy, size| {
            noisy.exchange(&each(0..size, |n| format!("SUB denied.{n} {n}\r\n")), size)
        },
    },
    Load {
        name: "hang-up",
        size: 100_000,
        rule: "no-responders",
        findings_each: 0,
        prepare: |_| {},
        storm: |noisy, size| {
            noisy.exchange(&each(0..size, |n| format!("SUB dev.{n} {n}\r\n")), 0);
            noisy.exchange(&each(0..size, |n| format!("PUB dev.{n} {INBOX}.{n} 0\r\n\r\n")), size);
            noisy.hang_up();
        },
    },
];

fn each(numbers: Range<u64>, operation: impl Fn(u64) -> String) -> String {
    numbers.map(operation).collect()
}

/// Publishes to a stream, a window at a time.
fn store(noisy: &mut Noisy, count: u64, answers_each: u64, publish: impl Fn(u64) -> String) {
    for first in (0..count).step_by(WINDOW as usize) {
        let end = count.min(first + WINDOW);
        noisy.exchange(&each(first..end, &publish), (end - first) * answers_each);
    }
}

fn create_key(number: u64) -> String {
    const HEADERS: &str = "NATS/1.0\r\nNats-Expected-Last-Subject-Sequence: 0\r\n\r\n";
    let (key, size) = (number % KEYS, HEADERS.len());
    format!("HPUB $KV.locks.{key} {INBOX}.{number} {size} {}\r\n{HEADERS}x\r\n", size + 1)
}

fn create_consumers(noisy: &mut Noisy) {
    noisy.api(
        "STREAM.CREATE.JOBS",
        json!({"name": "JOBS", "subjects": ["jobs"], "storage": "memory"}),
    );
    for name in (0..CONSUMERS).map(|n| format!("worker{n}")) {
        noisy.exchange(&format!("SUB {name} {name}\r\n"), 0);
        let config = json!({
            "durable_name": name, "deliver_subject": name, "ack_policy": "explicit",
            "ack_wait": ACK_WAIT.as_nanos() as u64, "max_deliver": 1, "max_ack_pending": -1,
        });
        noisy.api(
            &format!("CONSUMER.CREATE.JOBS.{name}"),
            json!({"stream_name": "JOBS", "config": config}),
        );
    }
}

fn ask_nobody(noisy: &mut Noisy, size: u64, subject: impl Fn(u64) -> String) {
    noisy.exchange(&each(0..size, |n| format!("PUB {} {INBOX}.{n} 0\r\n\r\n", subject(n))), size);
}

/// Each misses the requests' subjects by little.
fn subscribe_alike(noisy: &mut Noisy) {
    noisy.exchange(&each(0..300, |n| format!("SUB prices.quotes.region{n} {n}\r\n")), 0);
}
