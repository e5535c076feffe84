//! Who shares what, as findings show it.

use serde_json::{Value, json};

use crate::analyzer::simulation::{Diagnoses, Simulation};
use crate::analyzer::{Analyzer, Confidence, ConnectionId, Kind, Premises, Settings, Side};

const PURGE_DENIED: &str = "rollup-rejected/purge-denied";
const UNSEEN: &str = "rollup-rejected/config-unseen";
const INBOX: &str = "_INBOX.Zr4kT0qWm1xYb7Lc9sVd2e.1";

fn with_premises(premises: Premises) -> Simulation {
    Simulation::with(|sink| Analyzer::new(Settings { premises, ..Settings::default() }, sink))
}

/// A connection that is older than the capture.
fn old(sim: &mut Simulation) -> ConnectionId {
    let id = sim.open(false);
    sim.send(id, Side::Server, "PING\r\n");
    sim.send(id, Side::Client, "PONG\r\n");
    id
}

fn in_account(sim: &mut Simulation, account: &str) -> ConnectionId {
    sim.connect_with(json!({"name": account}), json!({"remote_account": account}))
}

/// On a server that names no account.
fn as_user(sim: &mut Simulation, user: &str) -> ConnectionId {
    sim.connect_with(json!({"user": user, "pass": "secret"}), json!({"version": "2.10.27"}))
}

fn on_server(sim: &mut Simulation, port: u16, info: Value) -> ConnectionId {
    sim.server_port = port;
    sim.connect_with(json!({}), info)
}

fn describe(sim: &mut Simulation, client: ConnectionId, created: &str, deny_purge: bool) {
    let info = json!({"config": {"name": "S", "deny_purge": deny_purge}, "created": created});
    sim.api(client, "$JS.API.STREAM.INFO.S", json!({}), "stream_info", info);
}

fn learn_deny_purge(sim: &mut Simulation, client: ConnectionId) {
    describe(sim, client, "2026-01-01T00:00:00.000000001Z", true);
}

/// Its cause shows whether the client's account knows the stream's configuration.
fn refuse_rollup(sim: &mut Simulation, client: ConnectionId) -> Diagnoses {
    sim.take();
    let inbox = sim.request(client, "s.1", &[("Nats-Rollup", "sub")], "");
    let error = json!({"code": 500, "err_code": 10111, "description": "rollup not permitted"});
    sim.reply(client, &inbox, json!({"error": error, "stream": "S", "seq": 0}));
    sim.wait_ms(200);
    sim.take()
}

/// How sure it is of what another client was told. `None` if it does not know of that.
fn shares(sim: &mut Simulation, client: ConnectionId) -> Option<Confidence> {
    let found = refuse_rollup(sim, client);
    (found.ids() != [UNSEEN]).then(|| found.assert_only(PURGE_DENIED, json!({})).finding.confidence)
}

fn pass_request(sim: &mut Simulation, from: ConnectionId, to: ConnectionId, reply: &str) {
    sim.publish(from, "quote", reply, &[], "");
    sim.deliver(to, &format!("quote 1 {reply}"), &[], "");
    sim.publish(to, reply, "", &[], "1");
    sim.deliver(from, &format!("{reply} 0"), &[], "1");
}

fn ack_subject(count: u64, sequence: u64, number: u64, stored_at: u64) -> String {
    format!("$JS.ACK.S.c.{count}.{sequence}.{number}.{stored_at}.0")
}

fn work(sim: &mut Simulation, worker: ConnectionId, sequence: u64, stored_at: u64) {
    let subject = ack_subject(1, sequence, sequence, stored_at);
    sim.deliver(worker, &format!("jobs 1 {subject}"), &[], "");
    sim.publish(worker, &subject, "", &[], "+ACK");
}

fn consumers(sim: &Simulation) -> usize {
    sim.analyzer.stats().consumers.listed.len()
}

#[test]
fn an_old_connection_is_presumed_in_the_only_account_whichever_comes_first() {
    for is_old_first in [true, false] {
        let mut sim = Simulation::new();
        let mut clients = [old(&mut sim), in_account(&mut sim, "A")];
        clients.rotate_left(usize::from(!is_old_first));
        learn_deny_purge(&mut sim, clients[0]);
        assert_eq!(shares(&mut sim, clients[1]), Some(Confidence::Likely));
        assert_eq!(shares(&mut sim, clients[0]), Some(Confidence::Certain));
    }
}

#[test]
fn a_second_account_ends_the_presumption_and_each_keeps_what_it_learned() {
    let mut sim = Simulation::new();
    let (reader, other) = (old(&mut sim), old(&mut sim));
    learn_deny_purge(&mut sim, reader);
    assert!(shares(&mut sim, other).is_some());
    for client in [in_account(&mut sim, "A"), in_account(&mut sim, "B"), other] {
        assert_eq!(shares(&mut sim, client), None);
    }
    assert_eq!(shares(&mut sim, reader), Some(Confidence::Certain));
}

#[test]
fn neither_the_system_account_nor_a_refused_login_is_a_second_account() {
    let mut sim = Simulation::new();
    let reader = old(&mut sim);
    learn_deny_purge(&mut sim, reader);
    let admin = sim.connect_with(json!({}), json!({"remote_account": "SYS", "acc_is_sys": true}));
    let stranger = sim.open(true);
    sim.send(stranger, Side::Server, "INFO {\"server_id\":\"N\"}\r\n");
    sim.send(stranger, Side::Client, "CONNECT {\"user\":\"x\",\"pass\":\"y\"}\r\n");
    sim.send(stranger, Side::Server, "-ERR 'Authorization Violation'\r\n");
    sim.close(stranger, Side::Server);
    let app = in_account(&mut sim, "A");
    assert_eq!(shares(&mut sim, app), Some(Confidence::Likely));
    assert_eq!(shares(&mut sim, admin), None);
}

#[test]
fn another_stream_of_the_same_name_contradicts_the_presumption() {
    for is_old_first in [true, false] {
        let mut sim = Simulation::new();
        let mut clients = [old(&mut sim), in_account(&mut sim, "A")];
        clients.rotate_left(usize::from(!is_old_first));
        learn_deny_purge(&mut sim, clients[0]);
        describe(&mut sim, clients[1], "2026-01-01T00:00:00.000000002Z", false);
        assert_eq!(shares(&mut sim, clients[0]), Some(Confidence::Certain));
        refuse_rollup(&mut sim, clients[1])
            .assert_only("rollup-rejected/rollups-not-allowed", json!({}));
    }
}

#[test]
fn timestamps_that_run_against_the_sequence_show_two_consumers() {
    for (stored_at, expected) in [(2000, 1), (500, 2)] {
        let mut sim = Simulation::new();
        let (one, other) = (old(&mut sim), old(&mut sim));
        work(&mut sim, one, 10, 1000);
        work(&mut sim, other, 20, stored_at);
        assert_eq!(consumers(&sim), expected);
    }
}

#[test]
fn a_message_that_passes_joins_an_old_connection_to_one_of_several_accounts() {
    let mut sim = Simulation::new();
    let (a, _, unknown) = (in_account(&mut sim, "A"), in_account(&mut sim, "B"), old(&mut sim));
    learn_deny_purge(&mut sim, a);
    assert_eq!(shares(&mut sim, unknown), None);
    pass_request(&mut sim, unknown, a, INBOX);
    assert_eq!(shares(&mut sim, unknown), Some(Confidence::Likely));
}

#[test]
fn an_export_does_not_join_accounts_that_have_names() {
    let mut sim = Simulation::new();
    let (a, b) = (in_account(&mut sim, "A"), in_account(&mut sim, "B"));
    learn_deny_purge(&mut sim, a);
    pass_request(&mut sim, a, b, INBOX);
    assert_eq!(shares(&mut sim, b), None);
}

#[test]
fn two_users_are_joined_by_a_message_but_not_by_one_that_both_send() {
    for (both_send, expected) in [(false, Some(Confidence::Likely)), (true, None)] {
        let mut sim = Simulation::new();
        let (ann, bob) = (as_user(&mut sim, "ann"), as_user(&mut sim, "bob"));
        learn_deny_purge(&mut sim, ann);
        if both_send {
            sim.publish(bob, "ticks", "", &[], "the same everywhere");
        }
        sim.publish(ann, "ticks", "", &[], "the same everywhere");
        sim.deliver(bob, "ticks 1", &[], "the same everywhere");
        assert_eq!(shares(&mut sim, bob), expected);
    }
}

#[test]
fn a_copy_joins_two_users_in_time_to_be_explained() {
    let mut sim = Simulation::new();
    let (ann, bob) = (as_user(&mut sim, "ann"), as_user(&mut sim, "bob"));
    sim.deliver(ann, &format!("jobs 1 {}", ack_subject(1, 7, 7, 1000)), &[], "");
    sim.close(ann, Side::Client);
    sim.wait_ms(30_000);
    sim.deliver(bob, &format!("jobs 1 {}", ack_subject(2, 7, 8, 1000)), &[], "");
    sim.finish().assert_only("redelivery/holder-disconnected", json!({"sequence": 7}));
}

#[test]
fn a_connection_that_could_be_in_any_account_has_no_finding_of_absence() {
    for (accounts, expected) in [(&["A"][..], 1), (&["A", "B"], 0)] {
        let mut sim = Simulation::new();
        accounts.iter().for_each(|account| _ = in_account(&mut sim, account));
        let worker = old(&mut sim);
        let config = json!({"ack_policy": "explicit", "ack_wait": 1_000_000_000, "max_deliver": 1});
        sim.create_consumer(worker, "S", "c", config);
        sim.deliver(worker, &format!("jobs 1 {}", ack_subject(1, 1, 1, 1000)), &[], "");
        sim.wait_ms(3000);
        let found = sim.finish().ids();
        assert_eq!(found.iter().filter(|id| id.starts_with("max-deliver")).count(), expected);
    }
}

#[test]
fn one_account_settles_it() {
    let mut sim = with_premises(Premises { one_account: true, ..Premises::default() });
    let (ann, bob, unknown) = (as_user(&mut sim, "ann"), as_user(&mut sim, "bob"), old(&mut sim));
    learn_deny_purge(&mut sim, ann);
    assert_eq!([bob, unknown].map(|it| shares(&mut sim, it)), [Some(Confidence::Certain); 2]);
    let elsewhere = on_server(&mut sim, 5222, json!({"server_id": "other"}));
    assert_eq!(shares(&mut sim, elsewhere), None);
}

#[test]
fn servers_are_one_system_only_on_evidence() {
    let node = |id: &str, cluster: &str, ports: [u16; 2]| {
        let urls = ports.map(|port| format!("10.0.0.1:{port}"));
        json!({"server_id": id, "server_name": format!("n{id}"), "cluster": cluster, "connect_urls": urls})
    };
    let named = |id: &str, name: &str| json!({"server_id": id, "server_name": name});
    let (certain, possible) = (Some(Confidence::Certain), Some(Confidence::Possible));
    for (what, first, port, second, expected) in [
        ("two servers", named("1", "a"), 5222, named("2", "a"), None),
        ("two ports of one", named("1", "a"), 5222, named("1", "a"), certain),
        ("another name at the address", named("1", "a"), 4222, named("2", "b"), None),
        ("a restart", named("1", "a"), 4222, named("2", "a"), possible),
        ("a restart without a name", named("1", "1"), 4222, named("2", "2"), possible),
        ("one cluster", node("1", "c", [1, 2]), 5222, node("2", "c", [2, 1]), certain),
        ("behind a balancer", node("1", "c", [1, 2]), 4222, node("2", "c", [2, 1]), certain),
        ("two clusters", node("1", "c", [1, 2]), 5222, node("2", "d", [1, 2]), None),
        ("two of one name", node("1", "c", [1, 2]), 5222, node("2", "c", [3, 4]), None),
    ] {
        let mut sim = Simulation::new();
        let reader = on_server(&mut sim, 4222, first);
        learn_deny_purge(&mut sim, reader);
        let other = on_server(&mut sim, port, second);
        assert_eq!(shares(&mut sim, other), expected, "{what}");
    }
}

#[test]
fn a_node_that_restarts_beside_a_running_one_loses_nothing() {
    let mut sim = Simulation::new();
    let node = |id: &str, name: &str| json!({"server_id": id, "server_name": name, "cluster": "c"});
    let reader = on_server(&mut sim, 4222, node("1", "a"));
    learn_deny_purge(&mut sim, reader);
    on_server(&mut sim, 5222, node("2", "b"));
    let other = on_server(&mut sim, 5222, node("3", "b"));
    assert_eq!(shares(&mut sim, other), Some(Confidence::Certain));
}

#[test]
fn the_servers_of_one_upstream_list_are_one_system_until_one_is_displaced() {
    let mut sim = with_premises(Premises { one_upstream_list: true, ..Premises::default() });
    let reader = on_server(&mut sim, 4222, json!({"server_id": "1", "server_name": "a"}));
    learn_deny_purge(&mut sim, reader);
    let listed = on_server(&mut sim, 5222, json!({"server_id": "2", "server_name": "b"}));
    assert_eq!(shares(&mut sim, listed), Some(Confidence::Certain));
    let successor = on_server(&mut sim, 4222, json!({"server_id": "3", "server_name": "c"}));
    assert_eq!(shares(&mut sim, successor), None);
}

#[test]
fn old_connections_to_two_addresses_are_joined_only_by_something_unique() {
    for (reply, expected) in [("replies", None), (INBOX, Some(Confidence::Likely))] {
        let mut sim = Simulation::new();
        let one = old(&mut sim);
        sim.server_port = 5222;
        let other = old(&mut sim);
        learn_deny_purge(&mut sim, one);
        pass_request(&mut sim, one, other, reply);
        assert_eq!(shares(&mut sim, other), expected);
    }
}

#[test]
fn old_workers_on_two_nodes_are_joined_by_the_numbers_of_their_deliveries() {
    let mut sim = Simulation::new();
    let one = old(&mut sim);
    sim.server_port = 5222;
    let other = old(&mut sim);
    for sequence in 10..20 {
        work(&mut sim, [one, other][sequence as usize % 2], sequence, sequence);
    }
    let listed = sim.analyzer.stats().consumers.listed;
    assert_eq!(Vec::from_iter(listed.iter().map(|it| (it.delivered, it.share))), [(10, None)]);
}

#[test]
fn connect_urls_bring_in_an_old_connection_to_another_node() {
    let mut sim = Simulation::new();
    let reader = old(&mut sim);
    learn_deny_purge(&mut sim, reader);
    let urls = ["127.0.0.1:4222", "127.0.0.1:5222"];
    let other = on_server(&mut sim, 5222, json!({"cluster": "c", "connect_urls": urls}));
    assert_eq!(shares(&mut sim, other), Some(Confidence::Likely));
}

#[test]
fn an_mqtt_port_goes_with_the_nats_server_on_its_host_whichever_is_seen_first() {
    for ports in [[1883, 4222], [4222, 1883]] {
        let mut sim = Simulation::new();
        for port in ports {
            if port == 4222 {
                on_server(&mut sim, port, json!({}));
            } else {
                sim.server_port = port;
                let device = sim.open(true);
                sim.send(device, Side::Client, b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01d");
            }
        }
        // The next input of each brings it up to date.
        (1..=2).for_each(|client| sim.send(client, Side::Client, ""));
        let clients = sim.analyzer.stats().clients.listed;
        assert!(clients[0].client.system.is_some());
        assert_eq!(clients[0].client.system, clients[1].client.system);
    }
}

#[test]
fn a_request_is_followed_across_a_service_import() {
    let mut sim = Simulation::new();
    let (shop, bank) = (in_account(&mut sim, "SHOP"), in_account(&mut sim, "BANK"));
    let info = [("Nats-Request-Info", r#"{"acc":"SHOP"}"#)];
    let inbox = sim.request(shop, "billing.charge", &[], "order 1");
    sim.deliver(bank, "pay.charge 1 _R_.a.1", &info, "order 1");
    sim.wait_ms(30);
    sim.publish(bank, "_R_.a.1", "", &[], "paid");
    sim.reply(shop, &inbox, "paid");
    let series = sim.analyzer.stats().latency.series;
    let responder = series.iter().find(|series| series.kind == Kind::Responder).unwrap();
    assert_eq!((responder.name.as_str(), responder.max_ns / 1_000_000), ("billing.charge", 30));

    // The same body from another account is not this caller's request.
    for (caller, cause) in [("SHOP", "responder-silent"), ("MALL", "responder-unseen")] {
        sim.request(shop, "billing.charge", &[], "order 2");
        let info = json!({"acc": caller}).to_string();
        sim.deliver(bank, "pay.charge 1 _R_.a.2", &[("Nats-Request-Info", &info)], "order 2");
        sim.wait_ms(6000);
        let responder = (caller == "SHOP").then_some("BANK");
        sim.take()
            .assert_only(&format!("request-unanswered/{cause}"), json!({"responder": responder}));
    }
}

#[test]
fn no_sequence_of_clients_and_evidence_makes_the_analysis_fail() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sim = Simulation::new();
        let mut clients = vec![old(&mut sim)];
        for step in 0..60 {
            let [one, other] = [(); 2].map(|()| *random.choice(&clients).unwrap());
            let name = random.choice(["a", "b", "c"]).unwrap();
            sim.server_port = 4222 + random.u16(..3);
            match random.u8(..8) {
                0 => clients.push(old(&mut sim)),
                1 => clients.push(as_user(&mut sim, name)),
                2 => {
                    let cluster = random.choice([None, Some("c")]).unwrap();
                    let info = json!({"server_id": random.u8(..4).to_string(), "server_name": name, "cluster": cluster, "remote_account": random.choice(["A", "B"])});
                    clients.push(sim.connect_with(json!({}), info));
                }
                3 => describe(&mut sim, one, name, random.bool()),
                4 => pass_request(&mut sim, one, other, &format!("{INBOX}{step}")),
                5 => sim.wait_ms(random.u64(..20_000)),
                _ => work(&mut sim, one, random.u64(1..9), random.u64(..9)),
            }
        }
        let found = sim.finish().ids();
        assert!(found.iter().all(|id| !id.starts_with("traffic-unreadable")), "seed {seed}");
    }
}
