use serde_json::{Value, json};

use crate::analyzer::ConnectionId;
use crate::analyzer::simulation::Simulation;

const START_AT_2: fn() -> Value =
    || json!({"deliver_policy": "by_start_sequence", "opt_start_seq": 2});

fn refuse(
    sim: &mut Simulation,
    client: ConnectionId,
    prefix: &str,
    config: Value,
    description: &str,
) {
    let error = json!({"error": {"code": 500, "err_code": 10012, "description": description}});
    sim.api(
        client,
        &format!("{prefix}.CONSUMER.CREATE.S.c"),
        json!({"config": config}),
        "consumer_create",
        error,
    );
}

fn refuse_start_at_5(sim: &mut Simulation, client: ConnectionId, prefix: &str) {
    let config =
        json!({"durable_name": "c", "deliver_policy": "by_start_sequence", "opt_start_seq": 5});
    refuse(sim, client, prefix, config, "start sequence can not be updated");
}

const MOVED: &str = "immutable-consumer-field/start-position-changed";

#[test]
fn the_stored_value_is_the_one_at_the_time_of_the_error() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_consumer(app, "S", "c", START_AT_2());
    refuse_start_at_5(&mut sim, app, "$JS.API");
    sim.api(
        app,
        "$JS.API.CONSUMER.DELETE.S.c",
        json!({}),
        "consumer_delete",
        json!({"success": true}),
    );
    sim.create_consumer(
        app,
        "S",
        "c",
        json!({"deliver_policy": "by_start_sequence", "opt_start_seq": 9}),
    );
    sim.finish().assert_only(MOVED, json!({"current": 2, "requested": 5}));
}

#[test]
fn a_stored_value_that_the_error_contradicts_is_not_shown() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_consumer(
        app,
        "S",
        "c",
        json!({"deliver_policy": "by_start_sequence", "opt_start_seq": 5}),
    );
    refuse_start_at_5(&mut sim, app, "$JS.API");
    sim.finish().assert_only(MOVED, json!({"current": null, "requested": 5}));
}

#[test]
fn the_same_name_behind_another_prefix_is_another_consumer() {
    for prefix in ["$JS.edge.API", "JS.partner.API"] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        sim.create_consumer(app, "S", "c", START_AT_2());
        refuse_start_at_5(&mut sim, app, prefix);
        let found = sim.finish();
        let fixes = &found.assert_only(MOVED, json!({"current": null})).finding.fixes;
        assert!(
            fixes[0].contains("--js-domain edge")
                || fixes[0].contains("--js-api-prefix JS.partner.API")
        );
    }
}

#[test]
fn an_action_goes_to_the_jetstream_that_the_client_addressed() {
    for (prefix, kept, flag) in [
        ("$JS.API", None, "consumer"),
        ("$JS.edge.API", Some("$JS.edge.API"), "--js-domain"),
        ("JS.partner.API", Some("JS.partner.API"), "--js-api-prefix"),
    ] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        refuse_start_at_5(&mut sim, app, prefix);
        let found = sim.finish();
        let action = &found.assert_only(MOVED, json!({})).finding.actions[0];
        assert_eq!((action.api_prefix.as_deref(), &*action.command[1]), (kept, flag));
    }
}

#[test]
fn users_share_nothing_when_the_server_does_not_name_their_account() {
    let mut sim = Simulation::new();
    let [ann, bob] = ["ann", "bob"].map(|user| {
        sim.connect_with(json!({"user": user, "pass": "p"}), json!({"version": "2.10.27"}))
    });
    sim.create_consumer(ann, "S", "c", START_AT_2());
    refuse_start_at_5(&mut sim, bob, "$JS.API");
    sim.finish().assert_only(MOVED, json!({"current": null}));
}

#[test]
fn the_same_instant_in_another_zone_is_no_difference() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    let config = |time, policy| json!({"durable_name": "c", "deliver_policy": "by_start_time", "opt_start_time": time, "ack_policy": policy});
    sim.create_consumer(app, "S", "c", config("2024-01-01T00:00:00Z", "explicit"));
    refuse(
        &mut sim,
        app,
        "$JS.API",
        config("2024-01-01T01:00:00+01:00", "all"),
        "ack policy can not be updated",
    );
    sim.finish()
        .assert_only("immutable-consumer-field/fixed-setting-changed", json!({"also_changed": []}));
}

#[test]
fn a_buckets_ttl_is_named_before_the_window_that_follows_from_it() {
    const MINUTE: u64 = 60_000_000_000;
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(
        app,
        "KV_k",
        json!({"subjects": ["$KV.k.>"], "duplicate_window": 2 * MINUTE}),
    );
    let request = json!({"name": "KV_k", "subjects": ["$KV.k.>"], "duplicate_window": MINUTE, "max_age": MINUTE});
    let error = json!({"error": {"code": 400, "err_code": 10058, "description": "in use"}});
    sim.api(app, "$JS.API.STREAM.CREATE.KV_k", request, "stream_create", error);
    sim.finish()
        .assert_only("immutable-stream-field/create-on-existing", json!({"field": "max_age"}));
}

#[test]
fn an_overlap_is_blamed_on_a_stream_that_existed_at_the_time() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(app, "OLD", json!({"subjects": ["s.a"]}));
    let error = json!({"error": {"code": 400, "err_code": 10065, "description": "overlap"}});
    let request = json!({"name": "ALL", "subjects": ["s.>"]});
    sim.api(app, "$JS.API.STREAM.CREATE.ALL", request, "stream_create", error);
    sim.api(app, "$JS.API.STREAM.DELETE.OLD", json!({}), "stream_delete", json!({"success": true}));
    sim.create_stream(app, "NEW", json!({"subjects": ["s.b"]}));
    let facts = json!({"conflicting_stream": "OLD"});
    sim.finish().assert_only("immutable-stream-field/subject-overlap", facts);
}

#[test]
fn on_2_9_a_stream_with_sources_differs_even_from_itself() {
    let mut sim = Simulation::new();
    let app = sim.connect_with(json!({}), json!({"version": "2.9.25"}));
    let config = json!({"name": "S", "sources": [{"name": "T"}]});
    sim.create_stream(app, "S", config.clone());
    let error = json!({"error": {"code": 400, "err_code": 10058, "description": "in use"}});
    sim.api(app, "$JS.API.STREAM.CREATE.S", config, "stream_create", error);
    let found = sim.finish();
    let finding =
        &found.assert_only("immutable-stream-field/create-on-existing", json!({})).finding;
    assert!(
        finding.evidence[0].text.contains("2.9 has a bug") && finding.actions.is_empty(),
        "{finding:#?}"
    );
}

#[test]
fn pedantic_is_no_setting_of_the_stream() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(app, "S", json!({"max_msgs": 5}));
    let error = json!({"error": {"code": 400, "err_code": 10058, "description": "in use"}});
    let request = json!({"name": "S", "pedantic": true});
    sim.api(app, "$JS.API.STREAM.CREATE.S", request, "stream_create", error);
    sim.finish()
        .assert_only("immutable-stream-field/create-on-existing", json!({"field": "max_msgs"}));
}

#[test]
fn what_a_consumer_inherits_from_its_stream_is_no_difference() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(app, "S", json!({"consumer_limits": {"inactive_threshold": 60}}));
    sim.create_consumer(app, "S", "c", json!({"inactive_threshold": 60, "max_deliver": 5}));
    let error = json!({"error": {"code": 400, "err_code": 10148, "description": "exists"}});
    let request = json!({"config": {"durable_name": "c"}, "action": "create"});
    sim.api(app, "$JS.API.CONSUMER.CREATE.S.c", request, "consumer_create", error);
    let facts = json!({"field": "max_deliver"});
    sim.finish().assert_only("immutable-consumer-field/create-on-existing", facts);
}

#[test]
fn heartbeats_that_go_with_the_deliver_subject_are_a_switch_to_pull() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_consumer(app, "S", "c", json!({"deliver_subject": "d", "idle_heartbeat": 5}));
    let config = json!({"durable_name": "c"});
    refuse(&mut sim, app, "$JS.API", config, "heart beats can not be updated");
    sim.finish().assert_only("immutable-consumer-field/push-pull-switch", json!({}));
}

#[test]
fn how_to_recreate_a_consumer_depends_on_the_streams_retention() {
    for (retention, advice) in [
        ("limits", "read the ack floor"),
        ("workqueue", "deliver_policy all"),
        ("interest", "deletes the messages"),
    ] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        sim.create_stream(app, "S", json!({"retention": retention}));
        let config = json!({"durable_name": "c", "max_waiting": 5});
        refuse(&mut sim, app, "$JS.API", config, "max waiting can not be updated");
        let found = sim.finish();
        let changed =
            found.assert_only("immutable-consumer-field/fixed-setting-changed", json!({}));
        assert!(changed.finding.fixes[1].contains(advice), "{changed:#?}");
    }
}
