use serde_json::{Value, json};

use crate::analyzer::simulation::{Diagnoses, Simulation};
use crate::analyzer::{ConnectionId, DialFailure, FailedDial, Input, Severity, Side};

const ALL: [u16; 3] = [1, 2, 3];
const INBOX: &str = "_INBOX.9W1uEqnGUnCkgGl9P8ND75";
const OTHER_INBOX: &str = "_INBOX.G4FMb9qXAfKgCM9p78uGly";

/// The INFO of node `n`, in its run `run`. With no nodes listed it is a lone server.
fn info(n: u16, run: u32, listed: &[u16]) -> Value {
    let urls = Vec::from_iter(listed.iter().map(|n| format!("127.0.0.1:{}", 4220 + n)));
    json!({
        "server_id": format!("N{n}R{run}"), "server_name": format!("n{n}"), "version": "2.15.1",
        "jetstream": true, "cluster": (!listed.is_empty()).then_some("east"), "connect_urls": urls,
    })
}

fn connect(sim: &mut Simulation, inbox: &str, n: u16, run: u32, listed: &[u16]) -> ConnectionId {
    sim.server_port = 4220 + n;
    let id = sim.connect_with(json!({"name": "app"}), info(n, run, listed));
    sim.send(id, Side::Client, format!("SUB {inbox}.* 9\r\n"));
    id
}

fn relist(sim: &mut Simulation, id: ConnectionId, n: u16, listed: &[u16]) {
    sim.send(id, Side::Server, format!("INFO {}\r\n", info(n, 1, listed)));
}

fn enter_lame_duck(sim: &mut Simulation, id: ConnectionId, n: u16, listed: &[u16]) {
    let mut farewell = info(n, 1, listed);
    farewell["ldm"] = true.into();
    sim.send(id, Side::Server, format!("INFO {farewell}\r\n"));
}

fn store(sim: &mut Simulation, id: ConnectionId, subject: &str, sequence: u64) {
    let inbox = sim.request(id, subject, &[], "x");
    sim.reply(id, &inbox, json!({"stream": "ORDERS", "seq": sequence}));
}

fn bounce(sim: &mut Simulation, id: ConnectionId, subject: &str) {
    let inbox = sim.request(id, subject, &[], "x");
    sim.status(id, &format!("{inbox} {}", Simulation::INBOX_SID), "503", &[]);
}

fn bounce_for(sim: &mut Simulation, id: ConnectionId, seconds: u32) {
    for _ in 0..seconds {
        bounce(sim, id, "orders.new");
        sim.wait_ms(1000);
    }
}

fn refuse(sim: &Simulation, n: u16) {
    let address = |port| ([127, 0, 0, 1], port).into();
    let dial = FailedDial::captured(address(9), address(4220 + n), DialFailure::Refused);
    sim.analyzer.dial_failed(sim.now, &dial);
}

fn alarms(found: &Diagnoses) -> Vec<String> {
    let ids = found.ids().into_iter().zip(&found.0);
    let mut ids =
        Vec::from_iter(ids.filter(|(_, it)| it.finding.severity > Severity::Info).map(|it| it.0));
    ids.dedup();
    ids
}

fn assert_no_incident(mut sim: Simulation) {
    sim.wait_ms(60_000);
    let found = sim.finish();
    assert!(found.0.iter().all(|it| it.finding.incident.is_none()), "{found:#?}");
}

/// A client on n1 that has stored a message, just after n2 was killed under another.
fn cluster_without_n2() -> (Simulation, ConnectionId) {
    let mut sim = Simulation::new();
    let survivor = connect(&mut sim, INBOX, 1, 1, &ALL);
    let victim = connect(&mut sim, OTHER_INBOX, 2, 1, &ALL);
    store(&mut sim, survivor, "orders.new", 1);
    sim.wait_ms(3000);
    sim.close(victim, Side::Server);
    relist(&mut sim, survivor, 1, &[1, 3]);
    (sim, survivor)
}

#[test]
fn a_clients_own_mistake_during_an_incident_is_reported_in_full() {
    let (mut sim, app) = cluster_without_n2();
    bounce(&mut sim, app, "orders.new");
    bounce(&mut sim, app, "invoices.new");
    bounce(&mut sim, app, "$JS.API.CONSUMER.MSG.NEXT.ORDERS.never");
    sim.wait_ms(3000);
    let found = sim.finish();
    let symptom = found.assert_has("no-responders/stream-unavailable", json!({"stream": "ORDERS"}));
    assert_eq!((symptom.finding.incident, symptom.finding.severity), (Some(1), Severity::Info));
    let own =
        ["server-incident/node-lost", "no-responders/no-service", "no-responders/no-consumer"];
    assert_eq!(alarms(&found), own);
}

#[test]
fn it_is_over_only_when_the_node_is_back_and_what_failed_has_worked() {
    let (mut sim, app) = cluster_without_n2();
    bounce_for(&mut sim, app, 3);
    relist(&mut sim, app, 1, &ALL);
    sim.wait_ms(10_000);
    assert!(!sim.take().ids().contains(&"server-incident/recovered".into()));
    store(&mut sim, app, "orders.new", 2);
    sim.wait_ms(1000);
    let facts = json!({"failed": 3, "disconnected": 1, "streams": ["ORDERS"], "duration_ms": 3000});
    sim.take().assert_only("server-incident/recovered", facts);
}

#[test]
fn a_node_that_stays_away_does_not_excuse_what_has_long_worked_without_it() {
    let (mut sim, app) = cluster_without_n2();
    sim.wait_ms(60_000);
    store(&mut sim, app, "orders.new", 2);
    sim.wait_ms(1000);
    bounce_for(&mut sim, app, 3);
    assert!(sim.analyzer.stats().incidents[0].ended.is_none());
    assert_eq!(
        alarms(&sim.finish()),
        ["server-incident/node-lost", "no-responders/stream-unavailable"]
    );
}

#[test]
fn a_stream_that_fails_for_longer_than_an_election_is_not_part_of_the_plan() {
    let mut sim = Simulation::new();
    let [app, leaving] = [1, 2].map(|n| connect(&mut sim, INBOX, n, 1, &ALL));
    store(&mut sim, app, "orders.new", 1);
    (0..2).for_each(|_| enter_lame_duck(&mut sim, leaving, 2, &[1, 3]));
    relist(&mut sim, app, 1, &[1, 3]);
    bounce_for(&mut sim, app, 8);
    let found = sim.take();
    assert_eq!(found.ids().iter().filter(|id| id.starts_with("lame-duck")).count(), 1);
    assert_eq!(alarms(&found), [""; 0]);
    bounce_for(&mut sim, app, 8);
    assert_eq!(alarms(&sim.finish()), ["no-responders/stream-unavailable"]);
}

#[test]
fn a_server_for_each_test_is_no_incident() {
    let mut sim = Simulation::new();
    for (run, inbox) in (1..).zip([INBOX, OTHER_INBOX, "_INBOX.8TbpkX4q8jlJrxs5cwMOBs"]) {
        // The test waits for the port, and stops the server without closing its client.
        for _ in 0..30 {
            refuse(&sim, 1);
            sim.wait_ms(50);
        }
        let id = connect(&mut sim, inbox, 1, run, &[]);
        bounce(&mut sim, id, "orders.new");
        store(&mut sim, id, "orders.new", 1);
        sim.wait_ms(300);
        sim.close(id, Side::Server);
        refuse(&sim, 1);
        sim.wait_ms(200);
    }
    assert_no_incident(sim);
}

#[test]
fn a_load_balancer_that_cuts_every_connection_is_no_incident() {
    let mut sim = Simulation::new();
    let clients = [(INBOX, 1), (OTHER_INBOX, 2)];
    let ids = clients.map(|(inbox, n)| connect(&mut sim, inbox, n, 1, &ALL));
    sim.wait_ms(30_000);
    ids.into_iter().for_each(|id| sim.close(id, Side::Server));
    sim.wait_ms(2000);
    clients.into_iter().for_each(|(inbox, _)| _ = connect(&mut sim, inbox, 1, 1, &ALL));
    assert_no_incident(sim);
}

#[test]
fn a_node_that_is_retired_without_harm_is_no_incident() {
    let mut sim = Simulation::new();
    let app = connect(&mut sim, INBOX, 1, 1, &ALL);
    store(&mut sim, app, "orders.new", 1);
    relist(&mut sim, app, 1, &[1, 2]);
    bounce(&mut sim, app, "orders.new");
    store(&mut sim, app, "orders.new", 2);
    // Nor is it to blame when the stream is deleted an hour later.
    sim.wait_ms(3_600_000);
    bounce_for(&mut sim, app, 10);
    assert_no_incident(sim);
}

#[test]
fn a_lone_server_is_lost_until_it_is_back_without_its_stream() {
    let mut sim = Simulation::new();
    let app = connect(&mut sim, INBOX, 1, 1, &[]);
    (1..=3).for_each(|n| store(&mut sim, app, &format!("orders.{n}"), n));
    sim.close(app, Side::Server);
    for _ in 0..30 {
        refuse(&sim, 1);
        sim.wait_ms(2000);
    }
    assert_eq!(alarms(&sim.take()), ["server-incident/node-lost"]);
    let app = connect(&mut sim, INBOX, 1, 2, &[]);
    bounce(&mut sim, app, "orders.4");
    sim.wait_ms(60_000);
    let found = sim.finish();
    assert_eq!(alarms(&found), ["server-incident/restarted", "server-incident/state-lost"]);
    assert!(!found.ids().contains(&"server-incident/recovered".into()));
}

#[test]
fn silence_is_a_freeze_only_while_the_server_owes_something_and_could_be_heard() {
    let outcome = |script: fn(&mut Simulation, ConnectionId)| {
        let mut sim = Simulation::new();
        let app = connect(&mut sim, INBOX, 1, 1, &[]);
        sim.wait_ms(1000);
        script(&mut sim, app);
        sim.wait_ms(30_000);
        sim.finish().ids().contains(&"server-incident/node-frozen".into())
    };
    assert!(outcome(|sim, app| sim.send(app, Side::Client, "PING\r\n")));
    assert!(outcome(|sim, _| _ = sim.open(true)));
    assert!(!outcome(|sim, app| sim.publish(app, "news", "", &[], "x")));
    assert!(!outcome(|sim, app| ["a.b", "c.d"]
        .iter()
        .for_each(|it| _ = sim.request(app, it, &[], ""))));
    assert!(!outcome(|sim, app| {
        sim.request(
            app,
            "$JS.API.CONSUMER.MSG.NEXT.ORDERS.billing",
            &[],
            r#"{"expires":1000000000}"#,
        );
        sim.send(app, Side::Client, "UNSUB 9\r\n");
        sim.request(app, "slow.service", &[], "");
    }));
    assert!(!outcome(|sim, app| {
        sim.input(app, Input::Blocked { reader: Side::Client });
        sim.send(app, Side::Client, "PING\r\n");
    }));
    assert!(!outcome(|sim, app| {
        sim.send(app, Side::Client, "PING\r\n");
        sim.input(app, Input::WentDark { since: sim.now });
    }));
    assert!(!outcome(|sim, app| {
        sim.send(app, Side::Client, "PING\r\n");
        let other = connect(sim, OTHER_INBOX, 1, 1, &[]);
        for _ in 0..15 {
            sim.wait_ms(2000);
            sim.send(other, Side::Server, "PING\r\n");
        }
    }));
}

#[test]
fn a_consumer_that_has_delivered_is_not_to_be_created_on_a_503_alone() {
    for (listed, id) in [(&ALL[..], "stream-unavailable"), (&[], "no-consumer")] {
        let mut sim = Simulation::new();
        let app = connect(&mut sim, INBOX, 1, 1, listed);
        sim.deliver(app, "orders.new 9 $JS.ACK.ORDERS.billing.1.1.1.1.0", &[], "x");
        bounce(&mut sim, app, "$JS.API.CONSUMER.MSG.NEXT.ORDERS.billing");
        let found = sim.finish();
        let fixes = &found.assert_only(&format!("no-responders/{id}"), json!({})).finding.fixes;
        assert!(fixes.iter().all(|fix| !fix.contains("create")), "{fixes:?}");
    }
}

#[test]
fn a_scale_down_ends_and_does_not_revive_an_old_idle_timeout() {
    let mut sim = Simulation::new();
    let idle = connect(&mut sim, INBOX, 1, 1, &ALL);
    sim.close(idle, Side::Server);
    let [app, leaving] =
        [(INBOX, 2), (OTHER_INBOX, 3)].map(|(inbox, n)| connect(&mut sim, inbox, n, 1, &ALL));
    sim.wait_ms(3_600_000);
    enter_lame_duck(&mut sim, leaving, 3, &[1, 2]);
    relist(&mut sim, app, 2, &[1, 2]);
    sim.close(leaving, Side::Server);
    sim.wait_ms(3_600_000);
    let told = [
        "server-incident/planned-restart",
        "lame-duck/server-shutting-down",
        "server-incident/recovered",
    ];
    assert_eq!(sim.take().ids(), told);
}

#[test]
fn a_lone_server_may_come_back_under_another_name() {
    let mut sim = Simulation::new();
    let app = connect(&mut sim, INBOX, 1, 1, &[]);
    sim.close(app, Side::Server);
    sim.wait_ms(2000);
    let app = sim.connect_with(json!({}), info(7, 1, &[]));
    sim.send(app, Side::Client, format!("SUB {INBOX}.* 9\r\n"));
    sim.wait_ms(10_000);
    assert_eq!(sim.take().ids(), ["server-incident/restarted", "server-incident/recovered"]);
}

#[test]
fn a_restart_is_not_blamed_for_a_stream_that_was_there_after_it() {
    for was_lost in [true, false] {
        let mut sim = Simulation::new();
        let app = connect(&mut sim, INBOX, 1, 1, &[]);
        store(&mut sim, app, "orders.new", 5);
        sim.close(app, Side::Server);
        let app = connect(&mut sim, INBOX, 1, 2, &[]);
        match was_lost {
            true => store(&mut sim, app, "orders.new", 1),
            false => sim.create_stream(app, "ORDERS", json!({"subjects": ["orders.>"]})),
        }
        sim.wait_ms(3_600_000);
        assert_eq!(sim.take().ids().contains(&"server-incident/state-lost".into()), was_lost);
        bounce_for(&mut sim, app, 3);
        assert_eq!(alarms(&sim.finish()), ["no-responders/no-stream-for-subject"]);
    }
}

#[test]
fn with_hidden_urls_the_clusters_announcements_end_an_incident() {
    for (victims, summary) in
        [(2..3, "recovered after 30 s"), (2..4, "n2 and n3 may still be away")]
    {
        let mut sim = Simulation::new();
        let hidden = |n| {
            let mut info = info(n, 1, &ALL);
            info["connect_urls"] = json!([]);
            info
        };
        let ids = ALL.map(|n| {
            sim.server_port = 4220 + n;
            sim.connect_with(json!({}), hidden(n))
        });
        let announce = |sim: &mut Simulation| {
            sim.send(ids[0], Side::Server, format!("INFO {}\r\n", hidden(1)))
        };
        victims.for_each(|n| sim.close(ids[n - 1], Side::Server));
        announce(&mut sim);
        sim.wait_ms(30_000);
        assert_eq!(sim.take().ids().last().unwrap(), "server-incident/node-lost");
        announce(&mut sim);
        sim.wait_ms(30_000);
        let found = sim.take();
        let recovered = found.assert_only("server-incident/recovered", json!({}));
        assert!(recovered.finding.summary.contains(summary), "{recovered:?}");
    }
}
