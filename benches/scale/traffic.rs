//! A made-up capture of a healthy system. The same shape always gives the same file.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use crate::network::{Network, Sender, Written};

/// Each connection's subscriptions. One for each of its consumers follows.
const REPLIES: usize = 1;
const EVENTS: usize = 2;
const CALLS: usize = 3;
const FIRST_PULL: usize = 4;
const LARGEST_BATCH: usize = 16;

#[derive(Clone, Copy)]
pub struct Shape {
    pub bytes: u64,
    pub connections: usize,
    pub consumers: usize,
}

pub struct Contents {
    pub written: Written,
    pub operations: u64,
}

pub fn write(path: &Path, shape: Shape) -> Contents {
    let mut random = Rng::with_seed(4222);
    let network = Network::new(File::create(path).unwrap(), random.fork());
    let mut system =
        System { network, random, shape, consumers: Vec::new(), stored: 0, ids: 0, operations: 0 };
    (0..shape.connections).for_each(|_| system.connect());
    (0..shape.consumers).for_each(|_| system.create_consumer());
    // In turn, because by chance one of many workers would outwait its ack deadline.
    let mut turns = (0..shape.consumers).cycle();
    while system.network.written.file_bytes < shape.bytes {
        match system.random.u8(..100) {
            0..35 => system.announce(),
            35..60 => system.call(),
            60..92 => system.store(),
            _ => system.pull(turns.next().unwrap()),
        }
    }
    (0..shape.consumers).for_each(|consumer| system.acknowledge(consumer));
    Contents { written: system.network.finish(), operations: system.operations }
}

struct System {
    network: Network,
    random: Rng,
    shape: Shape,
    /// Consumer `n` has the subject `orders.n` of one stream to itself.
    consumers: Vec<Consumer>,
    stored: u64,
    ids: u64,
    operations: u64,
}

#[derive(Default)]
struct Consumer {
    worker: usize,
    backlog: Vec<Stored>,
    delivered: u64,
    /// The reply subjects of the batch that its worker is busy with.
    unacknowledged: Vec<String>,
}

struct Stored {
    sequence: u64,
    time: Duration,
    headers: String,
    body: String,
}

impl System {
    fn connect(&mut self) {
        let client = self.network.open();
        let info = json!({
            "server_id": "N".repeat(56), "server_name": "n1", "version": "2.12.0", "proto": 1,
            "headers": true, "max_payload": 1 << 20, "jetstream": true, "client_id": client + 1,
        });
        let connect = json!({
            "verbose": false, "protocol": 1, "headers": true, "no_responders": true,
            "name": format!("service-{client}"), "lang": "go", "version": "1.45.0",
        });
        self.receive(client, &[format!("INFO {info}\r\n")]);
        self.send(client, &[format!("CONNECT {connect}\r\n"), "PING\r\n".into()]);
        self.receive(client, &["PONG\r\n".into()]);
        let subscriptions = [
            format!("SUB {}.* {REPLIES}\r\n", inbox(client)),
            format!("SUB events.{client}.> {EVENTS}\r\n"),
            format!("SUB prices.{client} pricing {CALLS}\r\n"),
        ];
        self.send(client, &subscriptions);
    }

    fn create_consumer(&mut self) {
        let number = self.consumers.len();
        let (worker, name) = (number % self.shape.connections, format!("worker-{number}"));
        let config = json!({
            "durable_name": name, "name": name, "filter_subject": format!("orders.{number}"),
            "deliver_policy": "all", "ack_policy": "explicit", "ack_wait": 30_000_000_000_u64,
            "max_deliver": -1, "replay_policy": "instant", "max_waiting": 512, "max_ack_pending": 1000,
        });
        let request = json!({"stream_name": "ORDERS", "config": config}).to_string();
        let none = json!({"consumer_seq": 0, "stream_seq": 0});
        let created = json!({
            "type": "io.nats.jetstream.api.v1.consumer_create_response",
            "stream_name": "ORDERS", "name": name, "config": config, "delivered": none, "ack_floor": none,
            "created": jiff::Timestamp::UNIX_EPOCH.checked_add(self.network.now).unwrap().to_string(),
            "num_ack_pending": 0, "num_redelivered": 0, "num_waiting": 0, "num_pending": 0,
        });
        let reply = self.reply_subject(worker);
        let route = format!("$JS.API.CONSUMER.CREATE.ORDERS.{name}.orders.{number} {reply}");
        self.send(worker, &[message("PUB", &route, "", &request)]);
        self.answer(worker, &reply, &created.to_string());
        self.send(worker, &[format!("SUB {}.* {}\r\n", pull_inbox(number), FIRST_PULL + number)]);
        self.consumers.push(Consumer { worker, ..Consumer::default() });
    }

    /// Core messages: mostly one to a write, and sometimes a burst.
    fn announce(&mut self) {
        let (publisher, subscriber) = (self.any_client(), self.any_client());
        let count = if self.random.u8(..10) == 0 { self.random.usize(2..20) } else { 1 };
        let (published, delivered): (Vec<_>, Vec<_>) = (0..count)
            .map(|_| {
                let subject = format!("events.{subscriber}.device.{}", self.random.u16(..));
                let (route, body) = (format!("{subject} {EVENTS}"), self.body());
                (message("PUB", &subject, "", &body), message("MSG", &route, "", &body))
            })
            .unzip();
        self.send(publisher, &published);
        self.receive(subscriber, &delivered);
    }

    fn call(&mut self) {
        let (caller, service) = (self.any_client(), self.any_client());
        let (reply, question, answer) = (self.reply_subject(caller), self.body(), self.body());
        self.send(caller, &[message("PUB", &format!("prices.{service} {reply}"), "", &question)]);
        let route = format!("prices.{service} {CALLS} {reply}");
        self.receive(service, &[message("MSG", &route, "", &question)]);
        self.send(service, &[message("PUB", &reply, "", &answer)]);
        self.answer(caller, &reply, &answer);
    }

    fn store(&mut self) {
        let (publisher, consumer) = (self.any_client(), self.random.usize(..self.shape.consumers));
        self.stored += 1;
        let (sequence, reply, body) = (self.stored, self.reply_subject(publisher), self.body());
        let headers = format!("NATS/1.0\r\nNats-Msg-Id: order-{sequence}\r\n\r\n");
        let route = format!("orders.{consumer} {reply}");
        self.send(publisher, &[message("PUB", &route, &headers, &body)]);
        let time = self.network.now;
        self.answer(publisher, &reply, &format!(r#"{{"stream":"ORDERS","seq":{sequence}}}"#));
        self.consumers[consumer].backlog.push(Stored { sequence, time, headers, body });
    }

    /// A worker acknowledges its last batch and fetches the next.
    fn pull(&mut self, number: usize) {
        self.acknowledge(number);
        let consumer = &mut self.consumers[number];
        let (worker, waiting) = (consumer.worker, consumer.backlog.len());
        let mut deliveries = Vec::new();
        for stored in consumer.backlog.drain(..waiting.min(LARGEST_BATCH)) {
            consumer.delivered += 1;
            let Stored { sequence, time, headers, body } = stored;
            let (nth, left) = (consumer.delivered, waiting - deliveries.len() - 1);
            let stamp = time.as_nanos();
            let reply = format!("$JS.ACK.ORDERS.worker-{number}.1.{sequence}.{nth}.{stamp}.{left}");
            let route = format!("orders.{number} {} {reply}", FIRST_PULL + number);
            deliveries.push(message("MSG", &route, &headers, &body));
            consumer.unacknowledged.push(reply);
        }
        if !deliveries.is_empty() {
            let reply = format!("{}.{}", pull_inbox(number), consumer.delivered);
            let route = format!("$JS.API.CONSUMER.MSG.NEXT.ORDERS.worker-{number} {reply}");
            let pull = format!(r#"{{"batch":{},"expires":5000000000}}"#, deliveries.len());
            self.send(worker, &[message("PUB", &route, "", &pull)]);
            self.receive(worker, &deliveries);
        }
    }

    fn acknowledge(&mut self, consumer: usize) {
        for reply in std::mem::take(&mut self.consumers[consumer].unacknowledged) {
            self.send(self.consumers[consumer].worker, &[message("PUB", &reply, "", "+ACK")]);
        }
    }

    fn any_client(&mut self) -> usize {
        self.random.usize(..self.shape.connections)
    }

    fn reply_subject(&mut self, client: usize) -> String {
        self.ids += 1;
        format!("{}.{:08x}", inbox(client), self.ids)
    }

    /// Most are small, and a few span many segments.
    fn body(&mut self) -> String {
        let length = match self.random.u8(..100) {
            0..70 => self.random.usize(16..256),
            70..97 => self.random.usize(256..2048),
            _ => self.random.usize(2048..32_768),
        };
        self.ids += 1;
        format!(r#"{{"id":{},"data":"{}"}}"#, self.ids, "x".repeat(length))
    }

    fn answer(&mut self, client: usize, reply: &str, body: &str) {
        self.receive(client, &[message("MSG", &format!("{reply} {REPLIES}"), "", body)]);
    }

    fn send(&mut self, client: usize, operations: &[String]) {
        self.transmit(client, Sender::Client, operations);
    }

    fn receive(&mut self, client: usize, operations: &[String]) {
        self.transmit(client, Sender::Server, operations);
    }

    fn transmit(&mut self, client: usize, sender: Sender, operations: &[String]) {
        self.operations += operations.len() as u64;
        self.network.send(client, sender, operations.concat().as_bytes());
    }
}

fn inbox(client: usize) -> String {
    format!("_INBOX.c{client:021}")
}

fn pull_inbox(consumer: usize) -> String {
    format!("_INBOX.p{consumer:021}")
}

/// `route` is what stands between the verb and the sizes.
fn message(verb: &str, route: &str, headers: &str, body: &str) -> String {
    let size = headers.len() + body.len();
    if headers.is_empty() {
        format!("{verb} {route} {size}\r\n{body}\r\n")
    } else {
        format!("H{verb} {route} {} {size}\r\n{headers}{body}\r\n", headers.len())
    }
}
