use serde_json::json;

use crate::analyzer::simulation::{Diagnoses, Simulation};
use crate::analyzer::{Analyzer, Premises, Settings};
use crate::analyzer::{ConnectionId, Ending, Input, Side};
use crate::catalog::PROTOCOL_ERRORS;
use crate::rules::finding::Severity;

const SLOW: &str = "slow-consumer/client-not-reading";
const BLOCKED: Input<'_> = Input::Blocked { reader: Side::Client };
const UNBLOCKED: Input<'_> = Input::Unblocked { reader: Side::Client };

fn connected() -> (Simulation, ConnectionId) {
    let mut sim = Simulation::new();
    let id = sim.connect_with(json!({"name": "app"}), json!({"max_payload": 100}));
    (sim, id)
}

fn complain(sim: &mut Simulation, id: ConnectionId, text: &str) {
    sim.send(id, Side::Server, format!("-ERR '{text}'\r\n"));
}

fn deny_subscription(sim: &mut Simulation, id: ConnectionId, subject: &str) {
    sim.send(id, Side::Client, format!("SUB {subject} 9\r\n"));
    complain(sim, id, &format!("Permissions Violation for Subscription to \"{subject}\""));
}

#[test]
fn every_error_text_gives_one_diagnosis_of_its_rule() {
    for error in PROTOCOL_ERRORS.iter() {
        let (mut sim, app) = connected();
        complain(&mut sim, app, &error.text);
        sim.close(app, Side::Server);
        let found = sim.finish();
        let [diagnosis] = &found.0[..] else { panic!("{}: {found:#?}", error.text) };
        assert_eq!(diagnosis.rule, error.explanation.rule.as_deref().unwrap_or("server-error"));
        assert!(!diagnosis.finding.fixes.is_empty(), "{diagnosis:#?}");
    }
}

#[test]
fn an_unknown_error_text_is_still_reported() {
    let (mut sim, app) = connected();
    complain(&mut sim, app, "Out Of Cheese");
    sim.finish().assert_only("server-error/unknown-error", json!({"client_name": "app"}));
}

#[test]
fn a_denied_request_is_not_also_unanswered() {
    let (mut sim, app) = connected();
    sim.request(app, "$JS.API.STREAM.INFO.ORDERS", &[], "");
    complain(&mut sim, app, r#"Permissions Violation for Publish to "$JS.API.STREAM.INFO.ORDERS""#);
    sim.wait_ms(10_000);
    sim.finish().assert_only("permission-denied/publish", json!({"stream": "ORDERS"}));
}

#[test]
fn the_fix_for_a_denied_ack_fits_the_long_form() {
    let (mut sim, app) = connected();
    complain(
        &mut sim,
        app,
        r#"Permissions Violation for Publish to "$JS.ACK._.hash.S.c.1.7.1.1.0""#,
    );
    let found = sim.finish();
    let denied =
        found.assert_only("permission-denied/ack", json!({"consumer": "c", "sequence": 7}));
    assert!(denied.finding.fixes[0].contains("$JS.ACK.*.*.S.c.>"));
}

#[test]
fn an_inbox_is_known_by_its_use_whatever_its_prefix() {
    let (mut sim, app) = connected();
    deny_subscription(&mut sim, app, "replies.abc.*");
    sim.publish(app, "$JS.API.INFO", "replies.abc.1", &[], "");
    sim.wait_ms(10_000);
    sim.finish().assert_only("permission-denied/inbox", json!({"subject": "replies.abc.*"}));
}

#[test]
fn a_denied_wildcard_beside_a_working_inbox_is_not_the_inbox() {
    for subject in [">", "_INBOX.>"] {
        let (mut sim, app) = connected();
        let inbox = sim.request(app, "price.quote", &[], "");
        sim.reply(app, &inbox, "42");
        deny_subscription(&mut sim, app, subject);
        sim.wait_ms(600);
        sim.take().assert_only("permission-denied/subscribe", json!({"subject": subject}));
    }
}

#[test]
fn a_message_is_measured_by_its_control_line() {
    let (mut sim, app) = connected();
    sim.send(app, Side::Client, "PUB blobs 5000\r\nthe beginning");
    complain(&mut sim, app, "Maximum Payload Violation");
    sim.close(app, Side::Server);
    let facts = json!({"subject": "blobs", "size": 5000, "max_payload": 100});
    sim.finish().assert_only("max-payload/body-too-large", facts);
}

#[test]
fn a_reset_may_overtake_the_size_error() {
    let (mut sim, app) = connected();
    sim.publish(app, "blobs", "", &[("A", "b")], [b'x'; 100]);
    sim.input(app, Input::Closed { by: Side::Server, how: Ending::Reset });
    sim.finish().assert_only("max-payload/headers-push-over", json!({"subject": "blobs"}));
}

#[test]
fn a_size_that_the_server_takes_is_silent() {
    let (mut sim, app) = connected();
    sim.create_stream(app, "BLOBS", json!({"subjects": ["blobs"]}));
    // A reload can raise the limit without a new INFO.
    sim.publish(app, "blobs", "", &[], [b'x'; 101]);
    sim.wait_ms(5000);
    sim.publish(app, "blobs", "", &[], [b'x'; 100]);
    sim.close(app, Side::Server);
    sim.finish().assert_silent();
}

/// The client stalls, reads on, and after a pause one side closes.
fn stall_then_close(stall_ms: u64, pause_ms: u64, by: Side) -> Diagnoses {
    let (mut sim, app) = connected();
    sim.input(app, BLOCKED);
    sim.wait_ms(stall_ms);
    sim.input(app, UNBLOCKED);
    for _ in 0..20 {
        sim.deliver(app, "frames 1", &[], "backlog");
        sim.input(app, BLOCKED);
        sim.wait_ms(700);
        sim.input(app, UNBLOCKED);
    }
    sim.wait_ms(pause_ms);
    sim.close(app, by);
    sim.finish()
}

#[test]
fn a_close_behind_the_backlog_of_a_stall_is_a_slow_consumer() {
    stall_then_close(1000, 0, Side::Server).assert_only(SLOW, json!({"blocked_ms": 1000}));
}

#[test]
fn a_stall_that_is_short_or_over_explains_no_close() {
    stall_then_close(990, 200, Side::Server).assert_silent();
    stall_then_close(3000, 1000, Side::Server).assert_silent();
    stall_then_close(3000, 0, Side::Client).assert_silent();
}

#[test]
fn a_client_that_never_reads_again_is_warned_of_once() {
    let (mut sim, app) = connected();
    sim.input(app, BLOCKED);
    sim.wait_ms(9990);
    sim.take().assert_silent();
    sim.wait_ms(60_000);
    assert_eq!(sim.finish().assert_only(SLOW, json!({})).finding.severity, Severity::Warning);
}

#[test]
fn a_stale_connection_is_not_also_a_slow_consumer() {
    let (mut sim, app) = connected();
    sim.send(app, Side::Server, "PING\r\n");
    sim.send(app, Side::Client, "PONG\r\n");
    sim.send(app, Side::Server, "PING\r\nPING\r\n");
    sim.input(app, BLOCKED);
    sim.wait_ms(3000);
    sim.input(app, UNBLOCKED);
    complain(&mut sim, app, "Stale Connection");
    sim.close(app, Side::Server);
    sim.finish().assert_only("stale-connection/pings-unanswered", json!({"pings": 2}));
}

#[test]
fn a_token_in_the_users_place_is_not_shown() {
    let mut sim = Simulation::new();
    let id = sim.open(true);
    sim.send(id, Side::Server, "INFO {\"auth_required\":true}\r\n");
    sim.send(id, Side::Client, "CONNECT {\"user\":\"s3cret\"}\r\n");
    complain(&mut sim, id, "Authorization Violation");
    let found = sim.finish();
    let refused = found.assert_only("auth-failed/credentials-rejected", json!({"method": "user"}));
    assert!(!serde_json::to_string(refused).unwrap().contains("s3cret"));
}

fn connect_often(count: u32, name: impl Fn(u32) -> String, life_ms: u64, by: Side) -> Diagnoses {
    let mut sim = Simulation::new();
    let ids: Vec<_> = (0..count).map(|turn| sim.connect(&name(turn))).collect();
    sim.wait_ms(life_ms);
    ids.into_iter().for_each(|id| sim.close(id, by));
    sim.finish()
}

#[test]
fn the_twentieth_short_connection_of_one_client_is_churn() {
    let hook = |_| "hook".to_owned();
    connect_often(20, hook, 900, Side::Client)
        .assert_only("connection-churn/connect-per-operation", json!({"client_name": "hook"}));
    connect_often(19, hook, 900, Side::Client).assert_silent();
    connect_often(20, hook, 1100, Side::Client).assert_silent();
    connect_often(20, hook, 0, Side::Server).assert_silent();
    connect_often(20, |turn| format!("worker-{turn}"), 0, Side::Client).assert_silent();
}

#[test]
fn churn_is_timed_from_the_first_connect_even_if_all_close_at_once() {
    let mut sim = Simulation::new();
    let pool = [(); 20].map(|()| sim.connect("hook"));
    sim.wait_ms(500);
    pool.into_iter().for_each(|id| sim.close(id, Side::Client));
    sim.finish().assert_only("connection-churn/connect-per-operation", json!({"period_ms": 500}));
}

#[test]
fn advertised_addresses_are_warned_of_once_and_do_not_hide_lame_duck_mode() {
    let mut sim = proxied();
    let info = json!({"connect_urls": ["10.0.0.2:4222"]});
    let ids = [(); 3].map(|()| sim.connect_with(json!({}), info.clone()));
    sim.take().assert_only("cluster-bypass/advertised-urls", info);
    let leaving = json!({"server_name": "n1", "ldm": true, "connect_urls": ["10.0.0.3:4222"]});
    sim.send(ids[0], Side::Server, format!("INFO {leaving}\r\n"));
    sim.finish().assert_has("lame-duck/server-shutting-down", json!({"server": "n1"}));
}

#[test]
fn a_failed_handshake_names_its_side_and_a_fitting_fix() {
    let mut sim = Simulation::new();
    let id = sim.open(true);
    let reason = "the server's certificate is not signed by a trusted authority (--upstream-ca)";
    sim.input(id, Input::TlsFailed { with: Side::Server, reason });
    let found = sim.finish();
    let failed = found.assert_only("tls-failed/server", json!({"reason": reason}));
    assert!(failed.finding.fixes[0].contains("--upstream-ca"));
}

#[test]
fn a_client_that_reads_steadily_but_too_slowly_is_a_slow_consumer() {
    for (blocked_ms, free_ms, is_slow) in [(300, 1, true), (300, 200, false), (30, 90, false)] {
        let (mut sim, app) = connected();
        for _ in 0..50 {
            sim.wait_ms(free_ms);
            sim.input(app, BLOCKED);
            sim.wait_ms(blocked_ms);
            sim.input(app, UNBLOCKED);
        }
        sim.close(app, Side::Server);
        assert_eq!(sim.finish().ids(), Vec::from_iter(is_slow.then_some(SLOW)));
    }
}

#[test]
fn a_permission_to_add_does_not_hold_a_made_up_name() {
    for (verb, subject, allowed) in [
        ("Publish", "$O.files.C.xWgcfJ5MLJ5tlvL2AY2T5E", "\"$O.files.C.>\""),
        ("Publish", "acme.replies.AaQz0E0HOv0M0wLs2LTGli.1", "allow_responses"),
        (
            "Publish",
            "$JS.API.CONSUMER.CREATE.KV_a.Xy3fJq9a.$KV.a.>",
            "\"$JS.API.CONSUMER.CREATE.KV_a.>\"",
        ),
        ("Subscription", "_INBOX.alice.5Wc5sAVGMdUT03t042vIok.*", "\"_INBOX.alice.>\""),
    ] {
        let (mut sim, app) = connected();
        complain(&mut sim, app, &format!("Permissions Violation for {verb} to \"{subject}\""));
        let fixes = sim.finish().0[0].finding.fixes.join("\n");
        assert!(fixes.contains(allowed), "{fixes}");
    }
}

#[test]
fn a_script_that_runs_the_nats_command_is_only_a_notice() {
    let found = connect_often(20, |_| "NATS CLI Version 0.2.3".into(), 50, Side::Client);
    let churn = found.assert_only("connection-churn/connect-per-operation", json!({}));
    assert_eq!(churn.finding.severity, Severity::Info);
}

#[test]
fn one_address_for_all_nodes_may_be_the_proxys_own() {
    let mut sim = proxied();
    for (urls, severity) in [
        (["gate:14222", "gate:14222"], Severity::Info),
        (["a:14222", "b:14222"], Severity::Warning),
    ] {
        sim.connect_with(json!({}), json!({"connect_urls": urls}));
        let found = sim.take();
        assert_eq!(
            found.assert_only("cluster-bypass/advertised-urls", json!({})).finding.severity,
            severity
        );
    }
}

fn proxied() -> Simulation {
    let premises = Premises { one_upstream_list: true, ..Premises::default() };
    Simulation::with(|sink| Analyzer::new(Settings { premises, ..Settings::default() }, sink))
}

#[test]
fn a_capture_has_no_proxy_to_leave() {
    let mut sim = Simulation::new();
    sim.connect_with(json!({}), json!({"connect_urls": ["10.0.0.2:4222"]}));
    sim.finish().assert_silent();
}

#[test]
fn only_pings_on_a_beat_show_that_a_client_gave_up() {
    for (pauses, has_given_up) in
        [(&[300, 300][..], true), (&[900], false), (&[900, 1], false), (&[20, 20], false)]
    {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        for pause in pauses {
            sim.send(app, Side::Client, "PING\r\n");
            sim.wait_ms(*pause);
        }
        sim.close(app, Side::Client);
        let expected = Vec::from_iter(has_given_up.then_some("stale-connection/server-silent"));
        assert_eq!(sim.finish().ids(), expected, "{pauses:?}");
    }
}

#[test]
fn short_connections_are_a_warning_only_if_they_seem_to_be_one_program() {
    for (name, subjects, severity) in [
        ("hook", 1, Severity::Warning),
        ("hook", 20, Severity::Info),
        ("kit-0.6.3", 1, Severity::Info),
    ] {
        let mut sim = Simulation::new();
        for turn in 0..20 {
            let id = sim.connect(name);
            sim.send(id, Side::Client, format!("SUB case{} 1\r\n", turn % subjects));
            sim.close(id, Side::Client);
        }
        let found = sim.finish();
        assert_eq!(
            found.assert_has("connection-churn/connect-per-operation", json!({})).finding.severity,
            severity
        );
    }
}
