use serde_json::{Value, json};

use super::{PUB_ACK, exchange};
use crate::analyzer::simulation::Simulation;
use crate::analyzer::{ConnectionId, Input, Side};
use crate::rules::finding::Severity::{self, Error, Info, Warning};

const PULL: &str = "$JS.API.CONSUMER.MSG.NEXT.S.c";

fn bounce(sim: &mut Simulation, id: ConnectionId, subject: &str, body: &str) {
    let inbox = sim.request(id, subject, &[], body);
    sim.status(id, &format!("{inbox} 0"), "503", &[]);
}

fn severities(sim: Simulation) -> Vec<Severity> {
    sim.finish().0.iter().map(|it| it.finding.severity).collect()
}

#[test]
fn only_the_same_client_succeeding_at_the_same_thing_in_time_is_a_recovery() {
    for (by_itself, body, pause, severity) in [
        (true, "a", 250, Info),
        (true, "b", 250, Error),
        (true, "a", 1100, Error),
        (false, "a", 250, Error),
    ] {
        let mut sim = Simulation::new();
        let (app, other) = (sim.connect("app"), sim.connect("other"));
        bounce(&mut sim, app, "orders.new", "a");
        sim.wait_ms(pause);
        let id = if by_itself { app } else { other };
        let inbox = sim.request(id, "orders.new", &[], body);
        sim.reply(id, &inbox, PUB_ACK);
        assert_eq!(severities(sim), [severity], "{by_itself} {body} {pause}");
    }
}

#[test]
fn a_pull_that_bounces_again_is_no_recovery() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    for _ in 0..2 {
        bounce(&mut sim, app, PULL, "1");
        sim.wait_ms(300);
    }
    assert_eq!(severities(sim), [Error, Error]);
}

#[test]
fn only_an_ordered_reader_is_given_two_heartbeats_to_make_a_successor() {
    for (policy, severity) in [("none", Info), ("explicit", Error)] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        let config = json!({"durable_name": null, "ack_policy": policy});
        sim.create_consumer(app, "S", "c", config.clone());
        bounce(&mut sim, app, PULL, "1");
        sim.wait_ms(10_100);
        sim.create_consumer(app, "S", "d", config);
        assert_eq!(severities(sim), [severity]);
    }
}

#[test]
fn an_update_excuses_a_create_only_with_the_same_configuration() {
    for (max_msgs, severity) in [(5, Info), (6, Error)] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        let config = |max_msgs| json!({"name": "S", "max_msgs": max_msgs});
        let error = json!({"error": {"code": 400, "err_code": 10058, "description": "in use"}});
        sim.api(app, "$JS.API.STREAM.CREATE.S", config(5), "stream_create", error);
        let updated = json!({"config": config(max_msgs)});
        sim.api(app, "$JS.API.STREAM.UPDATE.S", config(max_msgs), "stream_update", updated);
        assert_eq!(severities(sim), [severity]);
    }
}

#[test]
fn a_misspelt_domain_is_matched_with_one_that_has_answered() {
    let mut sim = Simulation::new();
    let app = sim.connect_with(json!({}), json!({"version": "2.15.1", "domain": "edge"}));
    sim.api(app, "$JS.hub.API.INFO", json!({}), "account_info", json!({}));
    bounce(&mut sim, app, "$JS.hbu.API.INFO", "");
    let found = sim.finish();
    let wrong = found.assert_only("no-responders/wrong-domain", json!({"nearest_domain": "hub"}));
    assert!(wrong.finding.fixes.iter().all(|fix| !fix.contains("edge")));
}

#[test]
fn a_denied_reply_is_the_whole_story() {
    let mut sim = Simulation::new();
    let (app, service) = (sim.connect("app"), sim.connect("service"));
    sim.send(service, Side::Client, "SUB price 1\r\n");
    let inbox = sim.request(app, "price", &[], "?");
    sim.deliver(service, &format!("price 1 {inbox}"), &[], "?");
    sim.publish(service, &inbox, "", &[], "42");
    sim.send(
        service,
        Side::Server,
        format!("-ERR 'Permissions Violation for Publish to \"{inbox}\"'\r\n"),
    );
    sim.wait_ms(6000);
    sim.finish().assert_only("permission-denied/publish", json!({}));
}

#[test]
fn an_empty_list_of_streams_is_silent_if_a_create_follows() {
    for (subject, expected) in [("orders.>", &[][..]), ("audit.>", &[Warning])] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        let (question, list) =
            (json!({"subject": "orders.new"}), json!({"total": 0, "streams": Value::Null}));
        sim.api(app, "$JS.API.STREAM.NAMES", question, "stream_names", list);
        sim.create_stream(app, "S", json!({"subjects": [subject]}));
        assert_eq!(severities(sim), expected);
    }
}

#[test]
fn only_the_servers_close_cuts_publishes_off() {
    for (by, expected) in
        [(Side::Server, &["request-unanswered/connection-lost"][..]), (Side::Client, &[])]
    {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        exchange(&mut sim, app, "orders.new", &[PUB_ACK]);
        ["orders.new", "orders.new", "price"]
            .into_iter()
            .for_each(|subject| exchange(&mut sim, app, subject, &[]));
        sim.close(app, by);
        let found = sim.finish();
        assert_eq!(found.ids(), expected);
        assert!(found.0.iter().all(|it| it.finding.facts["publishes"] == 2));
    }
}

#[test]
fn a_pull_is_deaf_only_while_its_inbox_is_closed() {
    for (then, expected) in [("", &[Warning][..]), ("SUB _INBOX.pulls 8\r\n", &[])] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        sim.send(app, Side::Client, format!("SUB _INBOX.pulls 7\r\nUNSUB 7\r\n{then}"));
        sim.publish(app, PULL, "_INBOX.pulls", &[], "1");
        sim.wait_ms(1000);
        assert_eq!(severities(sim), expected);
    }
}

#[test]
fn no_silence_is_judged_while_a_connection_is_dark() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.send(app, Side::Client, "SUB pushed 1\r\n");
    sim.create_consumer(
        app,
        "S",
        "c",
        json!({"deliver_subject": "pushed", "idle_heartbeat": 1_000_000_000}),
    );
    let since = sim.now;
    sim.request(app, "$JS.API.STREAM.INFO.S", &[], "");
    sim.wait_ms(1000);
    sim.input(app, Input::WentDark { since });
    sim.wait_ms(60_000);
    sim.take().assert_silent();

    sim.input(app, Input::CameBack);
    sim.request(app, "$JS.API.STREAM.INFO.S", &[], "");
    sim.wait_ms(6000);
    let expected = ["consumer-vanished/heartbeats-stopped", "request-unanswered/jetstream-silent"];
    assert_eq!(sim.finish().ids(), expected);
}

#[test]
fn unacked_messages_put_off_expiry_from_2_11_7() {
    const EXPIRED: &str = "consumer-vanished/inactive-threshold";
    for (version, pause, id) in [
        ("2.11.6", 3, EXPIRED),
        ("2.11.7", 3, "no-responders/no-consumer"),
        ("2.11.7", 32, EXPIRED),
    ] {
        let mut sim = Simulation::new();
        let app = sim.connect_with(json!({}), json!({"version": version}));
        sim.create_consumer(
            app,
            "S",
            "c",
            json!({"ack_policy": "explicit", "inactive_threshold": 1_000_000_000}),
        );
        sim.request(app, PULL, &[], "1");
        sim.deliver(app, "job 0 $JS.ACK.S.c.1.1.1.1.0", &[], "");
        sim.wait_ms(pause * 1000);
        bounce(&mut sim, app, PULL, "1");
        sim.finish().assert_has(id, json!({"consumer": "c"}));
    }
}

#[test]
fn max_waiting_is_quoted_as_it_was_seen() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_consumer(app, "S", "c", json!({"max_waiting": 2}));
    let inbox = sim.request(app, PULL, &[], "1");
    sim.status(app, &format!("{inbox} 0"), "409 Exceeded MaxWaiting", &[]);
    let found = sim.finish();
    assert!(
        !found
            .assert_only("pull-rejected/max-waiting", json!({"limit": 2}))
            .finding
            .summary
            .contains("512")
    );
}
