use serde_json::json;

use super::{PUB_ACK, clustered, exchange};
use crate::analyzer::simulation::{Diagnoses, Header, Simulation};
use crate::analyzer::{ConnectionId, Side};
use crate::rules::finding::Severity;

const NO_STREAM: &str = "no-responders/no-stream-for-subject";
const NO_SERVICE: &str = "no-responders/no-service";

fn bounce(
    sim: &mut Simulation,
    id: ConnectionId,
    subject: &str,
    headers: &[Header<'_>],
) -> Diagnoses {
    let inbox = sim.request(id, subject, headers, "");
    sim.status(id, &format!("{inbox} 0"), "503", &[]);
    sim.wait_ms(1100);
    sim.take()
}

#[test]
fn a_publish_is_told_from_a_call_by_its_signs() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    bounce(&mut sim, app, "audit.login", &[])
        .assert_only(NO_SERVICE, json!({"subject": "audit.login"}));
    bounce(&mut sim, app, "audit.login", &[("Nats-Msg-Id", "1")]).assert_only(NO_STREAM, json!({}));
    exchange(&mut sim, app, "orders.new", &[PUB_ACK]);

    bounce(&mut sim, app, "audit.login", &[]).assert_only(NO_SERVICE, json!({}));
}

#[test]
fn a_mirror_bucket_is_not_called_missing() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(app, "KV_edge", json!({"mirror": {"name": "KV_locks"}}));
    let found = bounce(&mut sim, app, "$KV.edge.a", &[]);
    let summary = &found.assert_only(NO_STREAM, json!({"bucket": "edge"})).finding.summary;
    assert_eq!(summary, "no stream takes $KV.edge.a: bucket edge is a mirror of locks");
}

#[test]
fn a_near_miss_is_named() {
    let mut sim = Simulation::new();
    let (app, pricing) = (sim.connect("app"), sim.connect("pricing"));
    sim.create_stream(app, "ORDERS", json!({"subjects": ["orders.*"]}));
    sim.send(pricing, Side::Client, "SUB price.quote 1\r\n");
    let found = bounce(&mut sim, app, "order.new", &[]);
    let summary =
        &found.assert_only(NO_STREAM, json!({"nearest_stream": "ORDERS"})).finding.summary;
    assert_eq!(summary, "no stream takes order.new; ORDERS takes orders.*");
    bounce(&mut sim, app, "prices.quote", &[])
        .assert_only(NO_SERVICE, json!({"nearest_subject": "price.quote"}));
}

#[test]
fn a_service_that_left_outweighs_the_callers_publishes() {
    let mut sim = Simulation::new();
    let (app, pricing) = (sim.connect("app"), sim.connect("pricing"));
    exchange(&mut sim, app, "orders.new", &[PUB_ACK]);
    sim.send(pricing, Side::Client, "SUB price.* workers 1\r\nUNSUB 1\r\n");
    bounce(&mut sim, app, "price.quote", &[])
        .assert_only(NO_SERVICE, json!({"responder": "pricing"}));
}

#[test]
fn a_known_stream_in_a_cluster_is_electing_a_leader() {
    let mut sim = Simulation::new();
    let (owner, publisher) = (clustered(&mut sim, "owner"), clustered(&mut sim, "publisher"));
    exchange(&mut sim, publisher, "orders.new", &[PUB_ACK]);
    sim.create_stream(owner, "AUDIT", json!({"subjects": ["audit.>"], "num_replicas": 3}));
    for (subject, stream) in [("orders.new", "ORDERS"), ("audit.login", "AUDIT")] {
        let found = bounce(&mut sim, publisher, subject, &[]);
        let finding = &found
            .assert_only("no-responders/stream-unavailable", json!({"stream": stream}))
            .finding;
        assert_eq!(finding.severity, Severity::Warning);
        assert!(finding.evidence.iter().any(|it| it.text.contains("did nothing wrong")));
    }
}

#[test]
fn a_deleted_stream_is_not_taken_for_an_election() {
    let mut sim = Simulation::new();
    let app = clustered(&mut sim, "app");
    sim.create_stream(app, "ORDERS", json!({"subjects": ["orders.*"]}));
    exchange(&mut sim, app, "orders.new", &[PUB_ACK]);
    sim.api(app, "$JS.API.STREAM.DELETE.ORDERS", json!({}), "stream_delete", json!({}));
    sim.wait_ms(600_000);
    bounce(&mut sim, app, "orders.new", &[]).assert_only(NO_STREAM, json!({"stream": "ORDERS"}));
}

#[test]
fn a_stream_created_just_too_late_is_not_taken_for_an_election() {
    let mut sim = Simulation::new();
    let app = clustered(&mut sim, "app");
    let inbox = sim.request(app, "orders.new", &[], "");
    sim.status(app, &format!("{inbox} 0"), "503", &[]);
    sim.create_stream(app, "ORDERS", json!({"subjects": ["orders.*"]}));
    sim.finish().assert_only(NO_STREAM, json!({"stream": "ORDERS"}));
}

#[test]
fn a_domain_is_wrong_only_if_it_has_never_answered() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    let subject = "$JS.edge.API.STREAM.INFO.A";
    bounce(&mut sim, app, subject, &[]).assert_only(
        "no-responders/wrong-domain",
        json!({"domain": "edge", "server_domain": null}),
    );
    sim.api(app, subject, json!({}), "stream_info", json!({"config": {"name": "A"}}));
    bounce(&mut sim, app, subject, &[])
        .assert_only("no-responders/jetstream-unavailable", json!({"domain": "edge"}));
}

#[test]
fn a_direct_get_does_not_blame_the_server() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    bounce(&mut sim, app, "$JS.API.DIRECT.GET.KV_a.$KV.a.b", &[])
        .assert_only("no-responders/direct-get-unavailable", json!({"stream": "KV_a"}));
}

#[test]
fn a_pull_from_a_missing_consumer_is_an_error_unless_it_is_replaced() {
    for (is_replaced, severity) in [(false, Severity::Error), (true, Severity::Info)] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        bounce(&mut sim, app, "$JS.API.CONSUMER.MSG.NEXT.ORDERS.a_1", &[]).assert_silent();
        if is_replaced {
            sim.create_consumer(app, "ORDERS", "a_2", json!({}));
        }
        let (found, facts) = (sim.finish(), json!({"stream": "ORDERS", "consumer": "a_1"}));
        assert_eq!(
            found.assert_only("no-responders/no-consumer", facts).finding.severity,
            severity
        );
    }
}

#[test]
fn a_durable_consumer_in_a_cluster_is_electing_a_leader() {
    let mut sim = Simulation::new();
    let app = clustered(&mut sim, "app");
    sim.create_consumer(app, "ORDERS", "billing", json!({}));
    bounce(&mut sim, app, "$JS.API.CONSUMER.MSG.NEXT.ORDERS.billing", &[]).assert_silent();
    sim.finish().assert_only("no-responders/stream-unavailable", json!({"consumer": "billing"}));
}

#[test]
fn discovery_that_finds_nothing_is_a_notice() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    let found = bounce(&mut sim, app, "$SRV.PING", &[]);
    assert_eq!(found.assert_only(NO_SERVICE, json!({})).finding.severity, Severity::Info);
}

#[test]
fn a_write_to_a_missing_bucket_names_the_bucket() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(app, "KV_setting", json!({"subjects": ["$KV.setting.>"]}));
    for (subject, list) in [("$KV.settings.a", "nats kv ls"), ("$O.settings.C.1", "nats object ls")]
    {
        let found = bounce(&mut sim, app, subject, &[]);
        let finding = &found.assert_only(NO_STREAM, json!({"bucket": "settings"})).finding;
        assert!(finding.fixes[0].contains(list), "{:?}", finding.fixes);
    }
}

#[test]
fn a_pull_that_meets_a_stopping_server_does_not_blame_the_consumer() {
    for (by, id, severity) in [
        (Side::Server, "no-responders/stream-unavailable", Severity::Info),
        (Side::Client, "no-responders/no-consumer", Severity::Error),
    ] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        bounce(&mut sim, app, "$JS.API.CONSUMER.MSG.NEXT.ORDERS.billing", &[]).assert_silent();
        sim.close(app, by);
        let found = sim.finish();
        assert_eq!(
            found.assert_only(id, json!({"consumer": "billing"})).finding.severity,
            severity
        );
    }
}

#[test]
fn a_subject_that_a_service_has_answered_is_not_taken_for_a_streams() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(app, "ORDERS", json!({"subjects": ["orders.*"]}));
    exchange(&mut sim, app, "orders.status.get", &["paid"]);
    bounce(&mut sim, app, "orders.status.get", &[("Nats-Msg-Id", "1")])
        .assert_only(NO_SERVICE, json!({}));
}

#[test]
fn a_write_to_a_missing_bucket_through_a_domain_does_not_blame_the_server() {
    let mut sim = Simulation::new();
    let app = sim.connect_with(json!({}), json!({"version": "2.15.1", "domain": "hub"}));
    bounce(&mut sim, app, "$JS.hub.API.$KV.settings.a", &[])
        .assert_only(NO_STREAM, json!({"bucket": "settings"}));
    bounce(&mut sim, app, "$JS.edge.API.$KV.settings.a", &[])
        .assert_only("no-responders/wrong-domain", json!({}));
}
