mod jetstream;
mod limits;
mod partial;
mod pools;
mod pulls;
mod stan;
mod timing;
mod verdicts;
mod wire;

use std::time::Duration;

use prost::Message;
use prost::encoding::{bytes, uint64};
use serde_json::{Value, json};

use crate::analyzer::simulation::{Diagnoses, Simulation};
use crate::analyzer::{ConnectionId, Side};
use crate::wire::stan::{ConnectRequest, MsgProto, SubscriptionRequest, SubscriptionResponse};

const SECOND: Duration = Duration::from_secs(1);
const UNDECIDED: &str = "redelivery/undecided";
const SLOW: &str = "redelivery/handler-slower-than-ack-wait";
const EARLY: &str = "redelivery/ack-before-work";
const NEVER: &str = "redelivery/never-acked";
const QUEUED: &str = "redelivery/queued-in-client";
const LEFT: &str = "redelivery/holder-disconnected";

/// JetStream consumer `c` of stream `S`, as its server numbers deliveries.
struct Jobs {
    sim: Simulation,
    worker: ConnectionId,
    number: u64,
    waiting: u64,
}

impl Jobs {
    /// The consumer was made out of sight.
    fn unseen() -> Self {
        Self::on(Simulation::new())
    }

    fn on(mut sim: Simulation) -> Self {
        let worker = sim.connect("worker");
        Self { sim, worker, number: 0, waiting: 0 }
    }

    /// AckWait is 1 s unless the settings say otherwise.
    fn new(mut settings: Value) -> Self {
        let mut jobs = Self::unseen();
        let fields = settings.as_object_mut().unwrap();
        fields.entry("ack_policy").or_insert(json!("explicit"));
        fields.entry("ack_wait").or_insert(json!(SECOND.as_nanos()));
        jobs.sim.create_consumer(jobs.worker, "S", "c", settings);
        jobs
    }

    fn next_subject(&mut self, sequence: u64, count: u64) -> String {
        self.number += 1;
        format!(
            "$JS.ACK.S.c.{count}.{sequence}.{}.1767607200000000000.{}",
            self.number, self.waiting
        )
    }

    /// Returns the ack subject.
    fn deliver_to(&mut self, client: ConnectionId, sequence: u64, count: u64) -> String {
        let subject = self.next_subject(sequence, count);
        self.sim.deliver(client, &format!("jobs 1 {subject}"), &[], "job");
        subject
    }

    fn deliver(&mut self, sequence: u64, count: u64) -> String {
        self.deliver_to(self.worker, sequence, count)
    }

    fn answer(&mut self, subject: &str, verb: &str) {
        self.sim.publish(self.worker, subject, "", &[], verb);
    }

    fn handle(&mut self, sequence: u64, count: u64, verb: &str) {
        let subject = self.deliver(sequence, count);
        self.answer(&subject, verb);
    }

    fn pull(&mut self, request: Value) -> String {
        self.sim.request(self.worker, "$JS.API.CONSUMER.MSG.NEXT.S.c", &[], request.to_string())
    }

    fn end_pull(&mut self, inbox: &str, status: &str) {
        self.sim.status(self.worker, &format!("{inbox} 0"), status, &[]);
    }

    fn after(&mut self, millis: u64) -> Diagnoses {
        self.sim.wait_ms(millis);
        self.sim.take()
    }
}

/// A member of a NATS Streaming durable queue group on channel `jobs`.
#[derive(Clone, Copy)]
struct Member(ConnectionId);

impl Member {
    fn join(sim: &mut Simulation, name: &str, ack_wait: Duration, max_in_flight: u64) -> Self {
        let id = sim.connect(name);
        let connect =
            ConnectRequest { client_id: name.into(), heartbeat_inbox: b"_INBOX.hb".into() };
        let inbox = sim.request(id, "_STAN.discover.main", &[], connect.encode_to_vec());
        sim.reply(id, &inbox, "");
        let request = SubscriptionRequest {
            client_id: name.into(),
            channel: "jobs".into(),
            queue: "workers".into(),
            inbox: format!("_INBOX.in{id}").into(),
            max_in_flight: max_in_flight as i32,
            ack_wait_seconds: ack_wait.as_secs() as i32,
            durable: "durable".into(),
        };
        let inbox = sim.request(id, "_STAN.sub.main", &[], request.encode_to_vec());
        let reply = SubscriptionResponse {
            ack_inbox: format!("_INBOX.ack{id}").into(),
            error: String::new(),
        };
        sim.deliver(id, &format!("{inbox} 0"), &[], reply.encode_to_vec());
        Self(id)
    }

    /// A connection that was open before the capture began.
    fn midway(sim: &mut Simulation) -> Self {
        let id = sim.open(false);
        sim.send(id, Side::Server, "PING\r\n");
        sim.send(id, Side::Client, "PONG\r\n");
        Self(id)
    }

    fn deliver_sized(self, sim: &mut Simulation, sequence: u64, copies: u64, size: usize) {
        let mut body = Vec::new();
        uint64::encode(1, &sequence, &mut body);
        bytes::encode(2, &b"jobs".to_vec(), &mut body);
        bytes::encode(4, &vec![b'x'; size], &mut body);
        let (stored_at, redelivery_count) = (1_767_607_200_000_000_000, copies as u32);
        let rest = MsgProto { sequence: 0, stored_at, redelivered: copies > 0, redelivery_count };
        body.extend(rest.encode_to_vec());
        sim.deliver(self.0, &format!("_INBOX.in{} 5", self.0), &[], body);
    }

    fn deliver(self, sim: &mut Simulation, sequence: u64, copies: u64) {
        self.deliver_sized(sim, sequence, copies, 3);
    }

    fn ack(self, sim: &mut Simulation, sequence: u64) {
        let mut body = b"\x0a\x04jobs".to_vec();
        uint64::encode(2, &sequence, &mut body);
        sim.publish(self.0, &format!("_INBOX.ack{}", self.0), "", &[], body);
    }
}
