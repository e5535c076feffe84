use std::sync::Arc;

use serde_json::json;

use crate::analyzer::Side::{Client, Server};
use crate::analyzer::simulation::Simulation;
use crate::analyzer::{Analyzer, ConnectionId, Input, Lookup, LookupRequest, Lookups, Settings};
use crate::track::base::lookup::{Overheard, Survey};
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::reply::ApiError;

const CONNECT: &[u8] = b"\x10\x14\0\x04MQTT\x04\x02\0\x3c\0\x08sensor-1";
const ACCEPTED: &[u8] = b"\x20\x02\0\0";
const PUBLISH_QOS_1: &[u8] = b"\x32\x07\0\x03a/b\0\x07";
const PUBLISH_QOS_1_AGAIN: &[u8] = b"\x3a\x07\0\x03a/b\0\x07";
const PUBACK: &[u8] = b"\x40\x02\0\x07";
/// PUBLISH, PUBREC, PUBREL and PUBCOMP.
const QOS_2: [&[u8]; 4] =
    [b"\x34\x07\0\x03a/b\0\x07", b"\x50\x02\0\x07", b"\x62\x02\0\x07", b"\x70\x02\0\x07"];

fn connecting(sim: &mut Simulation) -> ConnectionId {
    let id = sim.open(true);
    sim.send(id, Client, CONNECT);
    id
}

fn connected(sim: &mut Simulation) -> ConnectionId {
    let id = connecting(sim);
    sim.send(id, Server, ACCEPTED);
    id
}

fn dropped_after(sim: &mut Simulation, millis: u64) {
    let id = connecting(sim);
    sim.wait_ms(millis);
    sim.close(id, Server);
}

#[test]
fn a_close_that_the_client_began_is_silent() {
    let mut sim = Simulation::new();
    let id = connecting(&mut sim);
    sim.close(id, Client);
    sim.finish().assert_silent();
}

#[test]
fn a_connack_that_may_have_been_missed_is_not_called_absent() {
    let mut sim = Simulation::new();
    let id = connecting(&mut sim);
    sim.input(id, Input::Gap { from: Server, length: Some(4) });
    sim.close(id, Server);
    sim.finish().assert_silent();
}

#[test]
fn forbidden_connect_flags_are_not_blamed_on_jetstream() {
    let without_will = |flags| [&CONNECT[..9], &[flags], &CONNECT[10..]].concat();
    let will_qos_3 = b"\x10\x12\0\x04MQTT\x04\x1e\0\x3c\0\x01a\0\x01t\0\0".to_vec();
    for connect in [0x0a, 0x12, 0x22, 0x03].map(without_will).into_iter().chain([will_qos_3]) {
        let mut sim = Simulation::new();
        let id = sim.open(true);
        sim.send(id, Client, connect);
        sim.close(id, Server);
        sim.finish().assert_only("mqtt-connect-refused/malformed-connect", json!({}));
    }
}

#[test]
fn a_refused_client_id_is_suspected_when_its_connack_is_lost() {
    let dropped = |connect: &[u8]| {
        let mut sim = Simulation::new();
        let id = sim.open(true);
        sim.send(id, Client, connect);
        sim.close(id, Server);
        sim.finish()
    };
    dropped(b"\x10\x0c\0\x04MQTT\x04\0\0\x3c\0\0")
        .assert_only("mqtt-connect-refused/client-id-rejected", json!({}));
    let dotted = dropped(b"\x10\x0f\0\x04MQTT\x04\x02\0\x3c\0\x03a.b");
    let dotted = dotted.assert_only("mqtt-setup-failed/closed-before-connack", json!({}));
    assert_eq!(dotted.finding.confidence, crate::analyzer::Confidence::Possible);
}

#[test]
fn the_wait_tells_a_timeout_from_a_refusal() {
    for (millis, cause) in
        [(5, "closed-before-connack"), (1001, "closed-before-connack"), (4001, "jetstream-timeout")]
    {
        let mut sim = Simulation::new();
        dropped_after(&mut sim, millis);
        sim.finish()
            .assert_only(&format!("mqtt-setup-failed/{cause}"), json!({"client_id": "sensor-1"}));
    }
}

#[test]
fn a_takeover_out_of_sight_shows_in_the_evicted_clients_retry() {
    for (pause, id) in [
        (10, "mqtt-connect-refused/duplicate-client-id"),
        (2000, "mqtt-setup-failed/closed-before-connack"),
    ] {
        let mut sim = Simulation::new();
        let evicted = connected(&mut sim);
        sim.wait_ms(60_000);
        sim.close(evicted, Server);
        sim.wait_ms(pause);
        dropped_after(&mut sim, 1001);
        sim.finish().assert_only(id, json!({}));
    }
}

#[test]
fn a_qos_2_exchange_names_the_missing_packet_and_who_owes_it() {
    for publisher in [Client, Server] {
        let sender = |step: usize| [publisher, publisher.opposite()][step % 2];
        for (sent, missing) in
            [(1, Some("pubrec")), (2, Some("pubrel")), (3, Some("pubcomp")), (4, None)]
        {
            let mut sim = Simulation::new();
            let id = connected(&mut sim);
            for (step, packet) in QOS_2.iter().enumerate().take(sent) {
                sim.send(id, sender(step), packet);
                sim.wait_ms(9_000);
            }
            sim.take().assert_silent();
            sim.wait_ms(60_000);
            let Some(missing) = missing else {
                sim.finish().assert_silent();
                continue;
            };
            let facts = json!({"owed_by": sender(sent), "topic": "a/b", "packet_id": 7});
            sim.finish().assert_only(&format!("mqtt-qos-stalled/{missing}-missing"), facts);
        }
    }
}

#[test]
fn each_side_has_its_own_packet_ids_and_a_resend_does_not_restart_the_wait() {
    let mut sim = Simulation::new();
    let id = connected(&mut sim);
    sim.send(id, Server, PUBLISH_QOS_1);
    sim.send(id, Client, PUBLISH_QOS_1);
    sim.send(id, Server, PUBACK);
    sim.wait_ms(6_000);
    sim.send(id, Server, PUBLISH_QOS_1_AGAIN);
    sim.wait_ms(6_000);
    sim.finish().assert_only("mqtt-qos-stalled/puback-missing", json!({"owed_by": "client"}));
}

#[test]
fn an_ack_that_could_not_have_been_seen_is_not_missed() {
    for input in [Input::Blocked { reader: Client }, Input::Gap { from: Server, length: None }] {
        let mut sim = Simulation::new();
        let id = connected(&mut sim);
        sim.send(id, Client, PUBLISH_QOS_1);
        sim.input(id, input);
        sim.wait_ms(60_000);
        let ids = sim.finish().ids();
        assert!(!ids.iter().any(|id| id.starts_with("mqtt-")), "{ids:?}");
    }
}

#[test]
fn the_refused_filter_is_picked_out_of_several() {
    let mut sim = Simulation::new();
    let id = connected(&mut sim);
    sim.send(id, Client, b"\x82\x0a\0\x01\0\x01a\0\0\x01b\x01");
    sim.send(id, Server, b"\x90\x04\0\x01\0\x80");
    sim.finish()
        .assert_only("mqtt-subscribe-refused/undecided", json!({"topic_filter": "b", "qos": 1}));
}

#[derive(Default)]
struct Asked(parking_lot::Mutex<Vec<u64>>);

impl Lookups for Asked {
    fn ask(&self, request: LookupRequest) {
        self.0.lock().push(request.id);
    }
}

/// A simulation in which a device was dropped, and the id of the request that followed.
fn asking() -> (Simulation, u64) {
    let asked = Arc::new(Asked::default());
    let settings = Settings { lookups: Some(asked.clone()), ..Settings::default() };
    let mut sim = Simulation::with(|sink| Analyzer::new(settings, sink));
    dropped_after(&mut sim, 5);
    let id = asked.0.lock()[0];
    (sim, id)
}

#[test]
fn a_silent_lookup_delays_the_diagnosis_by_less_than_two_seconds() {
    let (mut sim, _) = asking();
    sim.wait_ms(1_900);
    sim.take().assert_only("mqtt-setup-failed/closed-before-connack", json!({}));
}

#[test]
fn an_error_for_a_subscriptions_consumer_is_not_taken_for_a_failed_setup() {
    for (err_code, cause) in
        [(10026, "max-consumers"), (10005, "server-error"), (10047, "server-error")]
    {
        let asked = Arc::new(Asked::default());
        let settings = Settings { lookups: Some(asked.clone()), ..Settings::default() };
        let mut sim = Simulation::with(|sink| Analyzer::new(settings, sink));
        let id = connected(&mut sim);
        sim.send(id, Client, b"\x82\x06\0\x01\0\x01b\x01");
        sim.send(id, Server, b"\x90\x03\0\x01\x80");
        let overheard = vec![Overheard {
            at: sim.now,
            operation: Operation::ConsumerCreate,
            stream: "$MQTT_msgs".into(),
            replicas: None,
            error: ApiError { code: 400, err_code, description: "refused".into() },
        }];
        let survey = Some(Survey { overheard, ..Survey::default() });
        let request = asked.0.lock()[0];
        sim.analyzer.answer(sim.now, request, Lookup { survey, ..Lookup::default() });
        let found = sim.finish();
        let found = found.assert_only(&format!("mqtt-subscribe-refused/{cause}"), json!({}));
        assert!(!found.finding.summary.contains("cannot be created"), "{err_code}");
    }
}

#[test]
fn an_overheard_error_counts_only_if_it_is_recent_and_about_the_setup() {
    for (age, operation, stream, cause) in [
        (0, Operation::StreamCreate, "$MQTT_out", "server-error"),
        (60, Operation::StreamCreate, "$MQTT_out", "closed-before-connack"),
        (0, Operation::ConsumerCreate, "$MQTT_msgs", "closed-before-connack"),
    ] {
        let (sim, id) = asking();
        let error =
            ApiError { code: 503, err_code: 10023, description: "insufficient resources".into() };
        let at = sim.now - std::time::Duration::from_secs(age);
        let overheard =
            vec![Overheard { at, operation, stream: stream.into(), replicas: None, error }];
        let survey = Some(Survey { overheard, ..Survey::default() });
        sim.analyzer.answer(sim.now, id, Lookup { survey, ..Lookup::default() });
        sim.finish().assert_only(&format!("mqtt-setup-failed/{cause}"), json!({}));
    }
}

#[test]
fn a_device_that_stops_reading_gets_advice_that_mqtt_can_follow() {
    let mut sim = Simulation::new();
    let id = connected(&mut sim);
    sim.input(id, Input::Blocked { reader: Client });
    sim.wait_ms(2000);
    sim.input(id, Input::Unblocked { reader: Client });
    sim.close(id, Server);
    let found = sim.finish();
    let slow = found.assert_only("slow-consumer/client-not-reading", json!({"blocked_ms": 2000}));
    let said = serde_json::to_string(slow).unwrap();
    assert!(said.contains("at QoS 1") && said.contains("persistent session"), "{said}");
    assert!(!said.contains("queue group") && !said.contains("pull consumer"), "{said}");
}

#[test]
fn a_backlog_that_is_acked_in_order_has_not_stalled() {
    for (skipped, is_stalled) in [(None, false), (Some(3), true)] {
        let mut sim = Simulation::new();
        let id = connected(&mut sim);
        (1..=25).for_each(|packet| {
            sim.send(id, Server, [b"\x32\x07\0\x03a/b\0", &[packet][..]].concat())
        });
        for packet in (1..=25).filter(|packet| Some(*packet) != skipped) {
            sim.wait_ms(1000);
            sim.send(id, Client, [0x40, 2, 0, packet]);
        }
        assert_eq!(
            sim.finish().ids(),
            Vec::from_iter(is_stalled.then_some("mqtt-qos-stalled/puback-missing"))
        );
    }
}

#[test]
fn the_fallback_to_3_1_after_a_failure_is_not_a_second_fault() {
    let mut sim = Simulation::new();
    let id = connecting(&mut sim);
    sim.send(id, Server, b"\x20\x02\0\x05");
    sim.close(id, Server);
    let id = sim.open(true);
    sim.send(id, Client, b"\x10\x16\0\x06MQIsdp\x03\x02\0\x3c\0\x08sensor-1");
    sim.close(id, Server);
    sim.finish().assert_only("mqtt-connect-refused/not-authorized", json!({}));
}

#[test]
fn the_third_eviction_in_a_row_is_a_duplicate_id() {
    for (pause, is_contest) in [(1050, true), (60_000, false)] {
        let mut sim = Simulation::new();
        let mut holder = connected(&mut sim);
        for _ in 0..3 {
            sim.take().assert_silent();
            sim.wait_ms(pause);
            let newcomer = connected(&mut sim);
            sim.close(std::mem::replace(&mut holder, newcomer), Server);
        }
        assert_eq!(
            sim.finish().ids(),
            Vec::from_iter(is_contest.then_some("mqtt-connect-refused/duplicate-client-id"))
        );
    }
}

#[test]
fn the_streams_are_not_blamed_while_other_devices_are_connected() {
    for has_left in [false, true] {
        let mut sim = Simulation::new();
        let other = connected(&mut sim);
        if has_left {
            sim.close(other, Client);
        }
        dropped_after(&mut sim, 5);
        let found = sim.finish();
        let dropped = found.assert_only("mqtt-setup-failed/closed-before-connack", json!({}));
        assert_eq!(dropped.finding.summary.contains("MQTT streams"), has_left);
    }
}
