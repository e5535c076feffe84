use serde_json::{Value, json};

use crate::analyzer::simulation::Simulation;
use crate::analyzer::{ConnectionId, Side};
use crate::rules::finding::Severity;

const CHURN: &str = "consumer-churn/create-per-operation";

fn poll(sim: &mut Simulation, id: ConnectionId, stream: &str) {
    let info = json!({"config": {"name": stream}});
    sim.api(id, &format!("$JS.API.STREAM.INFO.{stream}"), json!({}), "stream_info", info);
}

fn create_ephemeral(sim: &mut Simulation, id: ConnectionId, stream: &str, config: Value) {
    let subject = format!("$JS.API.CONSUMER.CREATE.{stream}");
    sim.api(id, &subject, json!({"config": config}), "consumer_create", json!({}));
}

#[test]
fn the_fiftieth_request_in_ten_seconds_is_polling() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    for _ in 0..49 {
        poll(&mut sim, app, "ORDERS");
        sim.wait_ms(200);
    }
    sim.take().assert_silent();
    poll(&mut sim, app, "ORDERS");
    sim.take().assert_only("api-polling/stream-info", json!({"stream": "ORDERS", "requests": 50}));
}

#[test]
fn a_slower_pace_and_many_objects_are_not_polling() {
    let mut sim = Simulation::new();
    let (monitor, survey) = (sim.connect("monitor"), sim.connect("survey"));
    for turn in 0..200 {
        poll(&mut sim, monitor, "ORDERS");
        (0..10)
            .for_each(|stream| poll(&mut sim, survey, &format!("S{}", (turn * 10 + stream) % 100)));
        sim.wait_ms(210);
    }
    sim.finish().assert_silent();
}

#[test]
fn the_twentieth_consumer_for_one_purpose_is_churn() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    (0..19).for_each(|_| create_ephemeral(&mut sim, app, "ORDERS", json!({})));
    sim.take().assert_silent();
    create_ephemeral(&mut sim, app, "ORDERS", json!({}));
    let found = sim.finish();
    assert_eq!(
        found.assert_only(CHURN, json!({"stream": "ORDERS"})).finding.severity,
        Severity::Warning
    );
}

#[test]
fn different_consumers_are_churn_only_if_they_are_dropped() {
    for (is_dropped, severity) in [(false, Severity::Info), (true, Severity::Warning)] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        for partition in 0..20 {
            sim.create_consumer(app, "ORDERS", &format!("p{partition}"), json!({}));
            if is_dropped {
                let subject = format!("$JS.API.CONSUMER.DELETE.ORDERS.p{partition}");
                sim.api(app, &subject, json!({}), "consumer_delete", json!({}));
            }
        }
        assert_eq!(sim.finish().assert_only(CHURN, json!({})).finding.severity, severity);
    }
}

#[test]
fn reading_objects_is_not_churn() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    for _ in 0..50 {
        create_ephemeral(&mut sim, app, "OBJ_files", json!({"filter_subject": "$O.files.C.abc"}));
    }
    sim.finish().assert_silent();
}

#[test]
fn only_nats_go_is_told_that_its_ordered_consumers_churn() {
    for (lang, is_told) in [("go", true), ("nats.js", false)] {
        let mut sim = Simulation::new();
        let app = sim.connect_with(json!({"lang": lang, "version": "1.0.0"}), json!({}));
        (0..20).for_each(|_| create_ephemeral(&mut sim, app, "ORDERS", json!({})));
        let found = sim.finish();
        assert_eq!(
            found.assert_only(CHURN, json!({})).finding.fixes[0].contains("ordered"),
            is_told
        );
    }
}

#[test]
fn an_unsubscribe_drops_only_an_ephemeral_consumer_that_it_belongs_to() {
    for (config, severity) in [
        (json!({"deliver_subject": "_INBOX.own"}), Severity::Warning),
        (json!({}), Severity::Warning),
        (json!({"deliver_subject": "_INBOX.other"}), Severity::Info),
        (json!({"durable_name": "p"}), Severity::Info),
    ] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        for turn in 0..20 {
            let mut config = config.clone();
            config["filter_subject"] = json!(format!("orders.{turn}"));
            if let Some(durable) = config.get_mut("durable_name") {
                *durable = json!(format!("p{turn}"));
            }
            create_ephemeral(&mut sim, app, "ORDERS", config);
            sim.send(app, Side::Client, "SUB _INBOX.own 7\r\nUNSUB 7\r\n");
        }
        assert_eq!(
            sim.finish().assert_only(CHURN, json!({})).finding.severity,
            severity,
            "{config}"
        );
    }
}
