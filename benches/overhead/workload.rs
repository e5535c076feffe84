//! The traffic. Each run keeps a window of messages in flight, so that the server never drops a
//! slow consumer, and checks that exactly what was sent arrived.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::client::{Client, Outbox, Security};
use crate::measure::{Sample, Stopwatch, quantiles};
use crate::path::Path;
use crate::support::{Server, wait_until};

const SMALL: usize = 128;
const LARGE: usize = 64 * 1024;
const STREAM: &str = "ORDERS";
const SUBJECT: &str = "orders.created";

pub struct Workload {
    pub name: &'static str,
    pub tls: bool,
    traffic: Traffic,
}

#[derive(Clone, Copy)]
enum Traffic {
    /// A requester and a responder, one request at a time.
    RoundTrip,
    /// A publisher and a subscriber.
    Core { size: usize, window: u64 },
    /// Publishes to a memory stream, each acknowledged.
    Publish,
    /// Workers on one consumer, each with two pulls open, acking every message.
    Pull { workers: usize, batch: u64 },
}

const CORE_SMALL: Traffic = Traffic::Core { size: SMALL, window: 8192 };
const CORE_LARGE: Traffic = Traffic::Core { size: LARGE, window: 32 };

pub const WORKLOADS: [Workload; 8] = [
    Workload { name: "round-trip", tls: false, traffic: Traffic::RoundTrip },
    Workload { name: "core-128B", tls: false, traffic: CORE_SMALL },
    Workload { name: "core-64KiB", tls: false, traffic: CORE_LARGE },
    Workload { name: "jetstream-publish", tls: false, traffic: Traffic::Publish },
    Workload {
        name: "pull-and-ack",
        tls: false,
        traffic: Traffic::Pull { workers: 1, batch: 256 },
    },
    Workload { name: "100-workers", tls: false, traffic: Traffic::Pull { workers: 100, batch: 8 } },
    Workload { name: "tls-128B", tls: true, traffic: CORE_SMALL },
    Workload { name: "tls-64KiB", tls: true, traffic: CORE_LARGE },
];

impl Workload {
    /// The unit of each figure in its samples.
    pub fn measures(&self) -> &'static [&'static str] {
        match self.traffic {
            Traffic::RoundTrip => &["µs p50", "µs p99"],
            _ => &["msg/s"],
        }
    }

    /// A server that holds what runs of this length need.
    pub fn start_server(&self, length: Duration) -> Server {
        let server = Server::start();
        if let Traffic::Publish | Traffic::Pull { .. } = self.traffic {
            // More than a run can pull. If one does get to the end, it stops there.
            let capacity = (length.as_secs_f64() * 600_000.0).clamp(5_000.0, 2_000_000.0) as u64;
            let stream = json!({"name": STREAM, "subjects": [SUBJECT], "storage": "memory", "max_msgs": capacity});
            let mut client = Client::connect(server.addr(), &Security::Plain);
            client.api(&format!("STREAM.CREATE.{STREAM}"), &stream.to_string());
            store(&mut client, |sent| sent < capacity);
        }
        server
    }

    pub fn run(&self, path: &Path, length: Duration) -> Sample {
        match self.traffic {
            Traffic::RoundTrip => round_trips(path, length),
            Traffic::Core { size, window } => core(path, length, size, window),
            Traffic::Publish => publish(path, length),
            Traffic::Pull { workers, batch } => pull(path, length, workers, batch),
        }
    }
}

/// Bodies differ, as real ones do. Equal ones would have equal hashes, which compress to nothing.
fn body<const SIZE: usize>(number: u64) -> [u8; SIZE] {
    let mut body = [b'x'; SIZE];
    body[..size_of::<u64>()].copy_from_slice(&number.to_le_bytes());
    body
}

/// Gives each request a reply subject of its own, as client libraries do.
fn request(client: &mut Client, subject: &str, number: u64, payload: &[u8]) {
    let mut reply = [0; 64];
    let mut unused = &mut reply[..];
    write!(unused, "{}.{number}", client.inbox).unwrap();
    let unused = unused.len();
    client.outbox.publish(subject, &reply[..reply.len() - unused], payload);
}

/// A subscriber, and a subject that no earlier run's subscriber can still be on.
fn subscriber(path: &Path) -> (Client, String) {
    let (mut client, subject) = (path.connect(), format!("bench.{:08x}", fastrand::u32(..)));
    client.subscribe(&subject);
    (client, subject)
}

fn round_trips(path: &Path, length: Duration) -> Sample {
    let (mut responder, subject) = subscriber(path);
    let mut requester = path.connect();
    let mut micros = Vec::new();
    let watch = Stopwatch::start(path, length);
    while micros.is_empty() || watch.running() {
        request(&mut requester, &subject, micros.len() as u64, &body::<SMALL>(micros.len() as u64));
        let sent = Instant::now();
        requester.send();
        responder
            .receive_some(|message, outbox| outbox.publish(message.reply, "", message.payload));
        responder.send();
        let replies = requester.receive_some(|reply, _| assert_eq!(reply.payload.len(), SMALL));
        micros.push(sent.elapsed().as_secs_f64() * 1e6);
        assert_eq!(replies, 1);
    }
    // A round trip is two messages.
    let sample = watch.stop(2 * micros.len() as u64);
    Sample { figures: quantiles(micros, [0.5, 0.99]).into(), ..sample }
}

fn core(path: &Path, length: Duration, size: usize, window: u64) -> Sample {
    let (mut subscriber, subject) = subscriber(path);
    let mut publisher = path.connect();
    let (mut burst, burst_size) = (Outbox::default(), window / 8);
    (0..burst_size).for_each(|number| burst.publish(&subject, "", &body::<LARGE>(number)[..size]));

    let (mut sent, mut received) = (0, 0);
    let watch = Stopwatch::start(path, length);
    loop {
        while sent - received + burst_size <= window && (sent == 0 || watch.running()) {
            publisher.outbox.append(&burst);
            publisher.send();
            sent += burst_size;
        }
        if received == sent {
            break;
        }
        received += subscriber.receive_some(|message, _| assert_eq!(message.payload.len(), size));
        subscriber.send();
    }
    let sample = watch.stop(received);
    subscriber.settle();
    sample
}

/// Asks through the path, so that natsleuth knows the stream as it would in real use.
fn last_sequence(client: &mut Client) -> u64 {
    client.api(&format!("STREAM.INFO.{STREAM}"), "")["state"]["last_seq"].as_u64().unwrap()
}

fn publish(path: &Path, length: Duration) -> Sample {
    let mut client = path.connect();
    let before = last_sequence(&mut client);
    let watch = Stopwatch::start(path, length);
    let count = store(&mut client, |sent| sent == 0 || watch.running());
    let sample = watch.stop(count);
    assert_eq!(last_sequence(&mut client) - before, count, "not every publish was stored");
    sample
}

/// Publishes while `more` says so, waits for every ack, and returns how many there were.
fn store(client: &mut Client, more: impl Fn(u64) -> bool) -> u64 {
    const WINDOW: u64 = 512;
    let (mut sent, mut acked) = (0, 0);
    loop {
        if more(sent) {
            (sent..acked + WINDOW)
                .for_each(|number| request(client, SUBJECT, number, &body::<SMALL>(number)));
            sent = acked + WINDOW;
        }
        if acked == sent {
            return acked;
        }
        client.send();
        acked += client.receive_some(|_, _| {});
    }
}

fn pull(path: &Path, length: Duration, workers: usize, batch: u64) -> Sample {
    let mut admin = path.connect();
    let name = format!("worker-{:08x}", fastrand::u32(..));
    let consumer = format!("{STREAM}.{name}");
    let config = json!({"durable_name": name, "ack_policy": "explicit", "max_ack_pending": 4096});
    let create = json!({"stream_name": STREAM, "config": config}).to_string();
    let created = admin.api(&format!("CONSUMER.CREATE.{consumer}"), &create);
    let stored = created["num_pending"].as_u64().unwrap();

    let next = format!("$JS.API.CONSUMER.MSG.NEXT.{consumer}");
    let pull = json!({"batch": batch, "expires": 30_000_000_000_u64}).to_string();
    // Each worker, with the number of messages that it is owed.
    let mut workers: Vec<_> = (0..workers).map(|_| (path.connect(), 0)).collect();
    let (mut asked, mut received) = (0, 0);
    let watch = Stopwatch::start(path, length);
    while asked == 0 || received < asked {
        for (worker, owed) in &mut workers {
            if *owed > 0 {
                let count = worker
                    .receive_some(|message, outbox| outbox.publish(message.reply, "", b"+ACK"));
                (*owed, received) = (*owed - count, received + count);
            }
            while *owed <= batch && asked + batch <= stored && (asked == 0 || watch.running()) {
                request(worker, &next, asked, pull.as_bytes());
                (*owed, asked) = (*owed + batch, asked + batch);
            }
            worker.send();
        }
    }
    let sample = watch.stop(received);
    assert_all_acked(&mut admin, &consumer, received);
    admin.api(&format!("CONSUMER.DELETE.{consumer}"), "");
    sample
}

fn assert_all_acked(admin: &mut Client, consumer: &str, count: u64) {
    let settled = wait_until(|| {
        let info = admin.api(&format!("CONSUMER.INFO.{consumer}"), "");
        (info["num_ack_pending"] == 0).then_some(info)
    });
    assert_eq!(settled.expect("an ack was lost")["delivered"]["consumer_seq"], count);
}
