use serde_json::json;

use super::{PUB_ACK, clustered, exchange};
use crate::analyzer::simulation::{Diagnoses, Header, Simulation};
use crate::analyzer::{ConnectionId, Input, Side};
use crate::rules::finding::Severity;

const SILENT: &str = "request-unanswered/responder-silent";

struct Scene {
    sim: Simulation,
    caller: ConnectionId,
    service: ConnectionId,
}

impl Scene {
    fn new() -> Self {
        let mut sim = Simulation::new();
        let (caller, service) = (sim.connect("basket"), sim.connect("stock"));
        sim.send(service, Side::Client, "SUB stock.* 1\r\n");
        Self { sim, caller, service }
    }

    /// A message that reaches the service.
    fn send(&mut self, reply: &str, headers: &[Header<'_>]) {
        self.sim.publish(self.caller, "stock.check", reply, headers, "?");
        self.sim.deliver(self.service, &format!("stock.check 1 {reply}"), headers, "?");
    }

    fn ask(&mut self, token: &str, headers: &[Header<'_>]) -> String {
        let inbox = format!("_INBOX.{}.{token}", self.caller);
        self.send(&inbox, headers);
        inbox
    }

    fn answer(&mut self, inbox: &str) {
        self.sim.publish(self.service, inbox, "", &[], "7");
        self.sim.reply(self.caller, inbox, "7");
    }

    fn end(mut self) -> Diagnoses {
        self.sim.wait_ms(60_000);
        self.sim.finish()
    }
}

#[test]
fn a_silent_responder_is_named_after_the_timeout_and_a_last_chance() {
    let mut scene = Scene::new();
    scene.ask("a", &[]);
    scene.sim.wait_ms(7990);
    scene.sim.take().assert_silent();
    scene.sim.wait_ms(20);
    scene.sim.take().assert_only(SILENT, json!({"subject": "stock.check", "responder": "stock"}));
}

#[test]
fn a_slow_reply_within_the_timeout_is_silent() {
    let mut scene = Scene::new();
    let inbox = scene.ask("a", &[]);
    scene.sim.wait_ms(4900);
    scene.answer(&inbox);
    scene.end().assert_silent();
}

#[test]
fn one_reply_from_anybody_is_enough() {
    let mut scene = Scene::new();
    let inbox = scene.ask("a", &[]);
    scene.sim.reply(scene.caller, &inbox, "from a responder that is out of sight");
    scene.end().assert_silent();
}

#[test]
fn a_queue_member_that_did_not_get_the_request_is_not_blamed() {
    let mut scene = Scene::new();
    scene.sim.request(scene.caller, "stock.check", &[], "?");
    let found = scene.end();
    let unseen =
        found.assert_only("request-unanswered/responder-unseen", json!({"responder": null}));
    assert_eq!(unseen.finding.severity, Severity::Info);
}

#[test]
fn a_service_is_blamed_rather_than_a_listener() {
    let mut scene = Scene::new();
    let listener = scene.sim.connect("wiretap");
    let inbox = scene.ask("a", &[]);
    scene.answer(&inbox);
    let inbox = scene.ask("b", &[]);
    scene.sim.deliver(listener, &format!("stock.check 1 {inbox}"), &[], "?");
    scene.end().assert_only(SILENT, json!({"responder": "stock"}));
}

#[test]
fn a_responder_that_dies_holding_the_request_is_said_to() {
    let mut scene = Scene::new();
    scene.ask("a", &[]);
    scene.sim.close(scene.service, Side::Client);
    let found = scene.end();
    assert!(found.assert_only(SILENT, json!({})).finding.summary.contains("disconnected"));
}

#[test]
fn a_sender_that_is_not_waiting_is_silent() {
    let mut scene = Scene::new();
    scene.send("results.for.somebody.else", &[]);
    scene.sim.send(scene.caller, Side::Client, "SUB _INBOX.gather 5\r\n");
    scene.send("_INBOX.gather", &[]);
    scene.sim.wait_ms(500);
    scene.sim.send(scene.caller, Side::Client, "UNSUB 5\r\n");
    scene.end().assert_silent();
}

#[test]
fn a_lasting_reply_subject_is_only_a_notice() {
    for subject in ["basket.complaints", "basket.delivery_failure_reports"] {
        let mut scene = Scene::new();
        scene.sim.send(scene.caller, Side::Client, format!("SUB {subject} 5\r\n"));
        scene.send(subject, &[]);
        assert_eq!(scene.end().assert_only(SILENT, json!({})).finding.severity, Severity::Info);
    }
}

#[test]
fn an_old_style_request_that_timed_out_is_reported() {
    for unsubscribe in ["UNSUB 5\r\n", "UNSUB 5 0\r\n"] {
        let mut scene = Scene::new();
        scene.sim.send(scene.caller, Side::Client, "SUB _INBOX.once 5\r\nUNSUB 5 1\r\n");
        scene.send("_INBOX.once", &[]);
        scene.sim.wait_ms(1000);
        scene.sim.send(scene.caller, Side::Client, unsubscribe);
        assert_eq!(
            scene.end().assert_only(SILENT, json!({"waited_ms": 1000})).finding.severity,
            Severity::Warning
        );
    }
}

#[test]
fn a_caller_that_left_at_once_or_was_not_wholly_seen_is_silent() {
    let mut scene = Scene::new();
    scene.ask("a", &[]);
    scene.sim.input(scene.caller, Input::Gap { from: Side::Server, length: None });
    scene.end().assert_silent();

    let mut scene = Scene::new();
    scene.ask("a", &[]);
    scene.sim.wait_ms(300);
    scene.sim.close(scene.caller, Side::Client);
    scene.end().assert_silent();
}

#[test]
fn a_subscriber_hides_that_no_stream_takes_a_publish() {
    let mut scene = Scene::new();
    scene.sim.create_stream(scene.caller, "STOCK", json!({"subjects": ["stocks.>"]}));
    scene.ask("a", &[("Nats-Msg-Id", "1")]);
    let facts = json!({"subject": "stock.check", "nearest_stream": "STOCK"});
    scene.end().assert_only("request-unanswered/no-stream-only-subscriber", facts);
}

#[test]
fn a_stream_that_falls_silent_is_not_the_fault_of_its_subscribers() {
    let mut sim = Simulation::new();
    let (app, listener) = (clustered(&mut sim, "app"), clustered(&mut sim, "wiretap"));
    exchange(&mut sim, app, "orders.new", &[PUB_ACK]);
    let inbox = sim.request(app, "orders.new", &[("Nats-Msg-Id", "2")], "");
    sim.deliver(listener, &format!("orders.new 1 {inbox}"), &[], "");
    sim.wait_ms(6000);
    sim.finish().assert_only("request-unanswered/jetstream-silent", json!({"stream": "ORDERS"}));
}

#[test]
fn a_stream_without_acks_is_named() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(app, "LOGS", json!({"subjects": ["logs.>"], "no_ack": true}));
    sim.request(app, "logs.web", &[], "");
    sim.wait_ms(6000);
    sim.finish().assert_only("request-unanswered/stream-without-acks", json!({"stream": "LOGS"}));
}

#[test]
fn pulls_acks_and_discovery_are_owed_no_reply() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    for subject in ["$JS.API.CONSUMER.MSG.NEXT.S.c", "$JS.ACK.S.c.1.1.1.1.0", "$SRV.PING"] {
        sim.request(app, subject, &[], "");
    }
    sim.wait_ms(60_000);
    sim.finish().assert_silent();
}

#[test]
fn a_caller_that_times_out_and_exits_is_reported() {
    for drains in [false, true] {
        let mut scene = Scene::new();
        scene.ask("a", &[]);
        scene.sim.wait_ms(1000);
        if drains {
            scene.sim.send(scene.caller, Side::Client, "UNSUB 0\r\n");
        }
        scene.sim.close(scene.caller, Side::Client);
        let (found, facts) = (scene.end(), json!({"responder": "stock", "waited_ms": 1000}));
        assert_eq!(found.assert_only(SILENT, facts).finding.severity, Severity::Warning);
    }
}

#[test]
fn a_responder_that_replies_after_the_caller_left_is_late_and_not_silent() {
    let mut scene = Scene::new();
    let inbox = scene.ask("a", &[]);
    scene.sim.wait_ms(1000);
    scene.sim.close(scene.caller, Side::Client);
    scene.sim.wait_ms(500);
    scene.sim.publish(scene.service, &inbox, "", &[], "7");
    let found = scene.end().0.into_iter().filter(|it| it.finding.severity > Severity::Info);
    assert_eq!(Vec::from_iter(found.map(|it| it.finding.cause)), ["reply-too-late"]);
}

#[test]
fn a_load_of_equal_requests_that_queue_up_is_no_retrying() {
    let mut scene = Scene::new();
    let mut waiting = std::collections::VecDeque::new();
    for step in 0..300 {
        if step < 150 {
            waiting.push_back(scene.ask(&step.to_string(), &[]));
        }
        scene.sim.wait_ms(10);
        if step % 2 == 1 {
            scene.answer(&waiting.pop_front().unwrap());
        }
    }
    scene.end().assert_silent();
}

#[test]
fn a_client_that_gathers_replies_and_exits_is_silent() {
    let mut scene = Scene::new();
    scene.sim.send(scene.caller, Side::Client, "SUB _INBOX.gather 5\r\n");
    scene.send("_INBOX.gather", &[]);
    scene.sim.wait_ms(1000);
    scene.sim.close(scene.caller, Side::Client);
    scene.end().assert_silent();
}

#[test]
fn a_deleted_stream_behind_a_subscriber_is_not_electing_a_leader() {
    let mut scene = Scene::new();
    scene.sim.create_stream(scene.caller, "ORDERS", json!({"subjects": ["stock.*"]}));
    exchange(&mut scene.sim, scene.caller, "stock.check", &[PUB_ACK]);
    scene.sim.api(
        scene.caller,
        "$JS.API.STREAM.DELETE.ORDERS",
        json!({}),
        "stream_delete",
        json!({}),
    );
    scene.ask("a", &[]);
    scene.end().assert_only("request-unanswered/no-stream-only-subscriber", json!({}));
}

#[test]
fn a_request_that_jetstream_ignores_is_not_put_down_to_load() {
    for (version, subject, cause) in [
        ("2.15.1", "STREAM.INFO.my.stream", "unknown-api-subject"),
        ("2.15.1", "CONSUMER.INFO.S.a.b", "unknown-api-subject"),
        ("2.10.27", "CONSUMER.PAUSE.S.c", "unknown-api-subject"),
        ("2.15.1", "CONSUMER.PAUSE.S.c", "jetstream-silent"),
        ("2.15.1", "CONSUMER.CREATE.S.c.orders.new", "jetstream-silent"),
    ] {
        let mut sim = Simulation::new();
        let app = sim.connect_with(json!({}), json!({"version": version}));
        sim.request(app, &format!("$JS.API.{subject}"), &[], "");
        sim.wait_ms(6000);
        sim.finish().assert_only(&format!("request-unanswered/{cause}"), json!({}));
    }
}
