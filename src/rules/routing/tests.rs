//! What may be said from part of the traffic. `tests/routing.rs` has the causes, on a real server.

use serde_json::{Value, json};

use crate::analyzer::simulation::{Diagnoses, Simulation};
use crate::analyzer::{ConnectionId, Severity, Side};

const SECOND: u64 = 1_000_000_000;

/// Stream `S` on `s.>`, with the durable `c`, which `worker` has created.
struct System {
    sim: Simulation,
    worker: ConnectionId,
    last: u64,
}

impl System {
    fn new(mut stream: Value, filter: &str) -> Self {
        let mut sim = Simulation::new();
        let worker = sim.connect("worker");
        stream["subjects"] = json!(["s.>"]);
        sim.create_stream(worker, "S", stream);
        let consumer =
            json!({"ack_policy": "explicit", "ack_wait": 3600 * SECOND, "filter_subject": filter});
        sim.create_consumer(worker, "S", "c", consumer);
        Self { sim, worker, last: 0 }
    }

    fn publish(&mut self, subject: &str, count: u64) {
        for _ in 0..count {
            self.last += 1;
            let inbox = self.sim.request(self.worker, subject, &[], "m");
            self.sim.reply(self.worker, &inbox, format!(r#"{{"stream":"S","seq":{}}}"#, self.last));
        }
    }

    /// Delivers and acks a message, as the consumer's delivery of that number.
    fn handle(&mut self, sequence: u64, number: u64, pending: u64) {
        let ack = format!("$JS.ACK.S.c.1.{sequence}.{number}.{sequence}000.{pending}");
        self.sim.deliver(self.worker, &format!("s.a 1 {ack}"), &[], "m");
        self.sim.publish(self.worker, &ack, "", &[], "+ACK");
    }

    fn after(&mut self, seconds: u64) -> Diagnoses {
        self.sim.wait_ms(1000 * seconds);
        self.sim.take()
    }
}

#[test]
fn a_jump_is_a_loss_only_if_no_delivery_is_missing() {
    for (number, is_lost) in [(2, true), (6, false)] {
        let mut system = System::new(json!({"max_msgs": 3}), "");
        system.publish("s.a", 1);
        system.handle(1, 1, 0);
        system.publish("s.a", 7);
        system.handle(6, number, 2);
        let found = system.after(5);
        if is_lost {
            found.assert_only(
                "message-discarded/limit-before-read",
                json!({"messages": 4, "sequence": 2}),
            );
        } else {
            found.assert_silent();
        }
    }
}

#[test]
fn what_a_filter_passes_over_is_no_loss() {
    let mut system = System::new(json!({"max_msgs": 3}), "s.a");
    system.publish("s.a", 1);
    system.handle(1, 1, 0);
    system.publish("s.b", 7);
    system.publish("s.a", 1);
    system.handle(9, 2, 0);
    system.after(30).assert_silent();
}

#[test]
fn unseen_publishes_expire_by_what_the_ack_subjects_showed() {
    let mut system = System::new(json!({"max_age": 3600 * SECOND}), "");
    system.handle(1, 1, 3);
    system.after(3590).assert_silent();
    let found = system.after(20);
    let loss = found.assert_only("message-discarded/expired-unread", json!({"messages": 3}));
    assert_eq!(loss.finding.severity, Severity::Warning);
}

#[test]
fn a_loss_is_only_a_notice_once_the_reader_has_left() {
    let mut system = System::new(json!({"max_age": 60 * SECOND}), "");
    system.handle(1, 1, 3);
    system.sim.close(system.worker, Side::Client);
    let found = system.after(70);
    let loss = found.assert_only("message-discarded/expired-unread", json!({"messages": 3}));
    assert_eq!(loss.finding.severity, Severity::Info);
}

#[test]
fn a_consumer_with_readers_out_of_sight_is_not_judged() {
    let mut system = System::new(json!({"max_age": 60 * SECOND}), "");
    system.handle(1, 1, 5);
    system.handle(3, 3, 3);
    system.after(120).assert_silent();
}

#[test]
fn the_same_sequence_of_a_namesake_stream_is_no_duplicate() {
    for (stamp, is_repeated) in [(1000, true), (u64::MAX / 2, false)] {
        let mut system = System::new(json!({}), "");
        system.handle(1, 1, 0);
        let (sim, worker) = (&mut system.sim, system.worker);
        sim.create_consumer(
            worker,
            "S",
            "c",
            json!({"ack_policy": "explicit", "ack_wait": 30 * SECOND}),
        );
        sim.deliver(worker, &format!("s.a 1 $JS.ACK.S.c.1.1.1.{stamp}.0"), &[], "m");
        let found = system.after(1).ids();
        assert_eq!(found == ["duplicate-delivery/durable-recreated"], is_repeated, "{found:?}");
    }
}

#[test]
fn a_worker_that_stops_pulling_is_noticed_once() {
    let mut system = System::new(json!({}), "");
    system.publish("s.a", 1);
    system.sim.request(system.worker, "$JS.API.CONSUMER.MSG.NEXT.S.c", &[], "1");
    system.handle(1, 1, 0);
    system.after(60).assert_silent();
    system.publish("s.a", 2);
    system.after(11).assert_only("messages-waiting/stopped-pulling", json!({"messages": 2}));
    system.publish("s.a", 2);
    system.after(60).assert_silent();
}

#[test]
fn a_notice_in_one_account_does_not_silence_its_like_in_another() {
    let mut sim = Simulation::new();
    for account in ["A", "B"] {
        let info = json!({"version": "2.15.1", "remote_account": account});
        let worker = sim.connect_with(json!({"name": "worker"}), info);
        sim.create_stream(worker, "S", json!({"subjects": ["s.>"]}));
        sim.create_consumer(worker, "S", "c", json!({"ack_policy": "explicit"}));
        let mut system = System { sim, worker, last: 0 };
        system.publish("s.a", 2);
        system.after(60).assert_only("messages-waiting/nobody-pulls", json!({"messages": 2}));
        sim = system.sim;
    }
}
