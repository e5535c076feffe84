use serde_json::{Value, json};

use crate::analyzer::ConnectionId;
use crate::analyzer::simulation::Simulation;
use crate::catalog::JETSTREAM_ERRORS;
use crate::rules::finding::Severity;

fn refuse(sim: &mut Simulation, id: ConnectionId, operation: &str, request: Value, code: u32) {
    let error = json!({"error": {"code": 400, "err_code": code, "description": "refused"}});
    sim.api(id, &format!("$JS.API.{operation}"), request, "any", error);
}

fn connected() -> (Simulation, ConnectionId) {
    let mut sim = Simulation::new();
    let id = sim.connect("app");
    (sim, id)
}

#[test]
fn a_probe_that_a_create_follows_is_silent() {
    let (mut sim, app) = connected();
    for probe in ["STREAM.INFO", "STREAM.UPDATE", "STREAM.DELETE"] {
        refuse(&mut sim, app, &format!("{probe}.ORDERS"), json!({}), 10059);
    }
    sim.wait_ms(1400);
    sim.create_stream(app, "ORDERS", json!({}));
    refuse(&mut sim, app, "CONSUMER.INFO.ORDERS.worker", json!({}), 10014);
    refuse(&mut sim, app, "CONSUMER.CREATE.ORDERS.worker", json!({"action": "update"}), 10149);
    sim.create_consumer(app, "ORDERS", "worker", json!({}));
    sim.api(app, "$JS.API.STREAM.DELETE.ORDERS", json!({}), "stream_delete", json!({}));
    sim.wait_ms(5000);
    sim.finish().assert_silent();
}

#[test]
fn a_create_that_fails_is_reported_without_its_probe() {
    let (mut sim, app) = connected();
    refuse(&mut sim, app, "STREAM.INFO.ORDERS", json!({}), 10059);
    refuse(&mut sim, app, "STREAM.CREATE.ORDERS", json!({"num_replicas": 3}), 10074);
    let facts = json!({"operation": "STREAM.CREATE", "field": "num_replicas", "value": 3});
    sim.finish().assert_only("api-error/stream-replicas-not-supported", facts);
}

#[test]
fn a_missing_stream_is_a_notice_when_read_and_an_error_when_used() {
    let (mut sim, app) = connected();
    sim.create_stream(app, "ORDERS", json!({}));
    for (operation, severity) in
        [("STREAM.INFO", Severity::Info), ("STREAM.PURGE", Severity::Error)]
    {
        refuse(&mut sim, app, &format!("{operation}.orders"), json!({}), 10059);
        sim.wait_ms(1500);
        let (found, facts) = (sim.take(), json!({"stream": "orders", "nearest_stream": "ORDERS"}));
        assert_eq!(
            found.assert_only("api-error/stream-not-found", facts).finding.severity,
            severity
        );
    }
}

#[test]
fn deleting_a_consumer_that_has_expired_is_silent() {
    let (mut sim, app) = connected();
    sim.create_consumer(app, "ORDERS", "ordered_1", json!({}));
    refuse(&mut sim, app, "CONSUMER.DELETE.ORDERS.ordered_1", json!({}), 10014);
    sim.finish().assert_silent();
}

#[test]
fn a_queue_subscriber_may_lose_the_race_to_create_its_consumer() {
    let (mut sim, app) = connected();
    let request = json!({"config": {"deliver_group": "workers"}});
    for name in ["joined", "given-up"] {
        refuse(&mut sim, app, &format!("CONSUMER.CREATE.S.{name}"), request.clone(), 10013);
    }
    let info = json!({"stream_name": "S", "name": "joined", "config": {}});
    sim.api(app, "$JS.API.CONSUMER.INFO.S.joined", json!({}), "consumer_info", info);
    sim.finish().assert_only("api-error/consumer-name-exist", json!({"consumer": "given-up"}));
}

#[test]
fn another_consumers_create_does_not_excuse_a_missing_one() {
    let (mut sim, app) = connected();
    refuse(&mut sim, app, "CONSUMER.INFO.ORDERS.billing", json!({}), 10014);
    refuse(&mut sim, app, "CONSUMER.DELETE.ORDERS.ordered_1", json!({}), 10014);
    sim.create_consumer(app, "ORDERS", "ordered_2", json!({}));
    sim.finish().assert_only("api-error/consumer-not-found", json!({"consumer": "billing"}));
}

#[test]
fn a_miss_is_silent_in_a_bucket_and_a_notice_elsewhere() {
    let (mut sim, app) = connected();
    for stream in ["KV_flags", "OBJ_files", "ORDERS"] {
        refuse(&mut sim, app, &format!("STREAM.MSG.GET.{stream}"), json!({"seq": 9}), 10037);
    }
    let found = sim.finish();
    let miss =
        found.assert_only("api-error/no-message-found", json!({"stream": "ORDERS", "value": 9}));
    assert_eq!(miss.finding.severity, Severity::Info);
}

#[test]
fn the_accounts_limit_is_named_once_seen() {
    let (mut sim, app) = connected();
    for limit in [Value::Null, json!(3)] {
        refuse(&mut sim, app, "STREAM.CREATE.D", json!({}), 10027);
        sim.take().assert_only("api-error/maximum-streams-limit", json!({"limit": limit}));
        sim.api(
            app,
            "$JS.API.INFO",
            json!({}),
            "account_info",
            json!({"limits": {"max_streams": 3}}),
        );
    }
}

#[test]
fn a_passing_state_of_the_cluster_does_not_blame_the_client() {
    let (mut sim, app) = connected();
    refuse(&mut sim, app, "STREAM.INFO.ORDERS", json!({}), 10008);
    let found = sim.finish();
    let finding = &found.assert_only("api-error/cluster-not-avail", json!({})).finding;
    assert_eq!(finding.severity, Severity::Warning);
    assert!(finding.evidence.iter().any(|it| it.text.contains("did nothing wrong")));
}

#[test]
fn an_unknown_code_keeps_the_servers_words() {
    let (mut sim, app) = connected();
    refuse(&mut sim, app, "STREAM.PURGE.ORDERS", json!({}), 19999);
    let found = sim.finish();
    let finding = &found.assert_only("api-error/unknown-code", json!({"stream": "ORDERS"})).finding;
    assert_eq!(finding.summary, "purging stream ORDERS failed: refused");
    assert_eq!(finding.fixes.len(), 1);
}

#[test]
fn commands_in_fixes_reach_the_domain_that_was_addressed() {
    let (mut sim, app) = connected();
    let error =
        json!({"error": {"code": 404, "err_code": 10014, "description": "consumer not found"}});
    sim.api(app, "$JS.hub.API.CONSUMER.PAUSE.ORDERS.worker", json!({}), "consumer_pause", error);
    let found = sim.finish();
    let fix = &found.assert_only("api-error/consumer-not-found", json!({})).finding.fixes[0];
    assert!(fix.contains("`nats --js-domain hub consumer ls ORDERS`"), "{fix}");
}

#[test]
fn a_direct_get_is_reported_only_when_it_is_malformed() {
    let (mut sim, app) = connected();
    for status in ["404 Message Not Found", "408 Malformed Request"] {
        let inbox = sim.request(app, "$JS.API.DIRECT.GET.ORDERS", &[], "{");
        sim.status(app, &format!("{inbox} 0"), status, &[]);
    }
    sim.finish().assert_only("api-error/direct-get-malformed", json!({"stream": "ORDERS"}));
}

#[test]
fn every_code_is_reported_with_a_fix_and_no_placeholder() {
    for error in JETSTREAM_ERRORS.iter() {
        let (mut sim, app) = connected();
        refuse(&mut sim, app, "CONSUMER.RESET.ORDERS.worker", json!({}), error.code);
        let found = sim.finish();
        let [diagnosis] = &found.0[..] else { panic!("{}: {found:#?}", error.code) };
        let fixes = diagnosis.finding.fixes.join(" ");
        assert!(
            !fixes.is_empty() && !fixes.contains("<stream>") && !fixes.contains("<consumer>"),
            "{fixes}"
        );
    }
}

#[test]
fn an_ordered_consumer_that_is_found_missing_and_replaced_is_silent() {
    let (mut sim, app) = connected();
    for (missing, created) in
        [("oF54bTcc6Nl0WkZYKoX0tY_9", "oF54bTcc6Nl0WkZYKoX0tY_10"), ("worker_1", "worker_2")]
    {
        refuse(&mut sim, app, &format!("CONSUMER.INFO.S.{missing}"), json!({}), 10014);
        sim.wait_ms(10);
        sim.create_consumer(app, "S", created, json!({}));
    }
    sim.finish().assert_only("api-error/consumer-not-found", json!({"consumer": "worker_1"}));
}

#[test]
fn a_loop_of_failing_consumer_requests_is_reported_while_it_lasts() {
    for (code, id) in
        [(10059, "api-error/stream-not-found"), (10149, "api-error/consumer-does-not-exist")]
    {
        let (mut sim, app) = connected();
        for _ in 0..2 {
            refuse(&mut sim, app, "CONSUMER.CREATE.ORDERS.worker", json!({}), code);
            sim.wait_ms(1000);
        }
        sim.take().assert_only(id, json!({"consumer": "worker"}));
    }
}
