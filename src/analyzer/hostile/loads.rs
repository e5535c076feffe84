//! What is shed when there is too much, and that it is counted.

use serde_json::json;

use crate::memory::limits;

use crate::analyzer::Side::{Client, Server};
use crate::analyzer::simulation::Simulation;

fn evicted(sim: &Simulation, table: &str) -> u64 {
    sim.analyzer.stats().totals.evicted.get(table).copied().unwrap_or(0)
}

#[test]
fn a_batch_opener_is_owed_a_reply_and_later_messages_are_not() {
    let mut sim = Simulation::new();
    let client = sim.connect("checkout");
    for (subject, sequence) in [("orders.first", "1"), ("orders.second", "2")] {
        let headers = [("Nats-Batch-Id", "tx"), ("Nats-Batch-Sequence", sequence)];
        sim.request(client, subject, &headers, "");
    }
    sim.wait_ms(6000);
    let facts = json!({"subject": "orders.first"});
    sim.finish().assert_only("request-unanswered/no-stream-only-subscriber", facts);
}

#[test]
fn ten_thousand_ordinary_clients_lose_no_request_or_subscription() {
    let mut sim = Simulation::new();
    for number in 0..10_000 {
        let client = sim.connect("device");
        sim.send(client, Client, format!("SUB commands.{number} 1\r\n"));
        let inboxes = [(); 3].map(|()| sim.request(client, "readings", &[], ""));
        inboxes.iter().for_each(|inbox| sim.reply(client, inbox, "ok"));
    }
    assert_eq!(sim.analyzer.stats().totals.evicted, [].into());
}

#[test]
fn only_so_many_requests_are_judged_in_one_tick() {
    let mut sim = Simulation::new();
    let client = sim.connect("burst");
    let burst: String = (0..5000).map(|n| format!("PUB a _INBOX.{client}.{n} 0\r\n\r\n")).collect();
    sim.send(client, Client, burst);
    sim.wait_ms(6000);
    assert_eq!((sim.take().0.len(), evicted(&sim, "overdue_requests")), (4096, 904));
}

#[test]
fn large_bodies_in_progress_share_a_budget_and_give_it_back() {
    const SIZE: usize = 8_000_000;
    let mut sim = Simulation::new();
    let begin = |sim: &mut Simulation| {
        let client = sim.connect("lister");
        let inbox = sim.request(client, "$JS.API.STREAM.LIST", &[], "");
        sim.send(client, Server, format!("MSG {inbox} 0 {SIZE}\r\n"));
        client
    };
    let first = begin(&mut sim);
    let fitting = (1..32).take_while(|_| {
        begin(&mut sim);
        evicted(&sim, "large_bodies") == 0
    });
    assert!((2..16).contains(&fitting.count()));
    sim.send(first, Server, " ".repeat(SIZE) + "\r\n");
    begin(&mut sim);
    assert_eq!(evicted(&sim, "large_bodies"), 1);
}

#[test]
fn a_stream_is_found_by_the_subjects_that_it_has_now() {
    let mut sim = Simulation::new();
    let client = sim.connect("admin");
    for round in 0..20 {
        for name in ["A", "B"] {
            let subjects = [format!("{name}.{round}.>")];
            sim.create_stream(client, name, json!({"subjects": subjects, "no_ack": true}));
        }
    }
    for subject in ["A.19.x", "B.18.x"] {
        sim.request(client, subject, &[], "");
    }
    sim.wait_ms(6000);
    let expected = ["stream-without-acks", "responder-unseen"];
    assert_eq!(sim.take().ids(), expected.map(|cause| format!("request-unanswered/{cause}")));
}

#[test]
fn deep_or_huge_json_is_skipped_and_the_connection_is_still_analysed() {
    let mut sim = Simulation::new();
    let client = sim.connect("odd");
    let deep = "[".repeat(20_000) + &"]".repeat(20_000);
    sim.send(client, Server, format!("INFO {{\"a\":{deep}}}\r\n"));
    sim.send(client, Server, format!("INFO {}\r\n", json!({"cluster": "c".repeat(70_000)})));
    let inbox = sim.request(client, "$JS.API.STREAM.UPDATE.S", &[], &deep);
    let error = r#"{"code":500,"err_code":10052,"description":"invalid"}"#;
    let kind = "io.nats.jetstream.api.v1.stream_update_response";
    sim.reply(client, &inbox, format!(r#"{{"type":"{kind}","error":{error},"a":{deep}}}"#));
    assert_eq!(sim.analyzer.stats().totals.skipped["info"], 2);
    assert_eq!(sim.finish().0[0].finding.server_error.as_ref().unwrap().err_code, Some(10052));
}

#[test]
fn any_number_of_subjects_fits_the_map_and_adds_up() {
    const SUBJECTS: u64 = 100_000;
    let word =
        |n: u64| n.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let mut sim = Simulation::new();
    let client = sim.connect("flood");
    for start in (0..SUBJECTS).step_by(500) {
        let publish = |n| format!("PUB {}.{} 0\r\n\r\n", word(n / 50), word(n));
        sim.send(client, Client, String::from_iter((start..start + 500).map(publish)));
        sim.wait_ms(600);
    }
    let account = sim.analyzer.0.accounts.all()[0].lock();
    let counts = Vec::from_iter(account.interest.flows.all().map(|(_, it)| it.publishers.messages));
    assert_eq!((counts.len(), counts.iter().sum()), (limits::FLOWS.capacity, SUBJECTS));
}
