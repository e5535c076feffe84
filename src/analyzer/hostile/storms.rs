//! That the work for one read or one step is bounded, and that a storm's cost grows with its size.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::analyzer::Side::{Client, Server};
use crate::analyzer::simulation::{Diagnoses, Simulation};
use crate::analyzer::{Analyzer, ConnectionId, Diagnosis, Settings, Sink};

struct Folding(Arc<dyn Sink>);

impl Sink for Folding {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        self.0.diagnosis(diagnosis);
    }

    fn folds_repeats(&self) -> bool {
        true
    }
}

fn folding() -> Simulation {
    Simulation::with(|sink| Analyzer::new(Settings::default(), Arc::new(Folding(sink))))
}

/// How many findings with that fact there were, and in how many diagnoses.
fn counted(found: &Diagnoses, key: &str, value: &str) -> (u64, usize) {
    let with_fact = found.0.iter().filter(|it| it.finding.facts.get(key) == Some(&json!(value)));
    (with_fact.clone().map(|it| it.count).sum(), with_fact.count())
}

fn each(count: u64, line: impl Fn(u64) -> String) -> String {
    (1..=count).map(line).collect()
}

fn deliver_last_attempts(sim: &mut Simulation, consumer: &str, count: u64) {
    let client = sim.connect("worker");
    let config = json!({"ack_policy": "explicit", "ack_wait": 1_000_000_000, "max_deliver": 1, "deliver_subject": consumer});
    sim.create_consumer(client, "JOBS", consumer, config);
    sim.send(client, Client, format!("SUB {consumer} 1\r\n"));
    let delivery = |n| format!("MSG jobs 1 $JS.ACK.JOBS.{consumer}.1.{n}.{n}.1.0 0\r\n\r\n");
    sim.send(client, Server, each(count, delivery));
}

/// Each is in a trace of its own, and all replies come in one read.
fn refuse_creates(sim: &mut Simulation, count: u64, key: impl Fn(u64) -> u64) {
    let client = sim.connect("creator");
    let mut replies = String::new();
    for number in 1..=count {
        let (key, traceparent) = (key(number), format!("00-{number:032x}-{number:016x}-01"));
        let create = [("Nats-Expected-Last-Subject-Sequence", "0"), ("traceparent", &traceparent)];
        let subject = format!("$KV.locks.{key}");
        let inbox = sim.request(client, &subject, &create, "");
        let description = format!("wrong last sequence: {key}");
        let error = json!({"code": 400, "err_code": 10071, "description": description});
        let body = json!({"error": error, "stream": "KV_locks", "seq": 0}).to_string();
        replies += &format!("MSG {inbox} 0 {}\r\n{body}\r\n", body.len());
    }
    sim.send(client, Server, replies);
}

/// All statuses come in one read.
fn find_nobody(
    sim: &mut Simulation,
    client: ConnectionId,
    count: u64,
    subject: impl Fn(u64) -> String,
) {
    sim.send(
        client,
        Client,
        each(count, |n| format!("PUB {} _INBOX.{client}.{n} 0\r\n\r\n", subject(n))),
    );
    let status = |n| format!("HMSG _INBOX.{client}.{n} 0 16 16\r\nNATS/1.0 503\r\n\r\n\r\n");
    sim.send(client, Server, each(count, status));
}

fn deny_subscriptions(sim: &mut Simulation, count: u64) {
    let client = sim.connect("fleet");
    sim.send(client, Client, each(count, |n| format!("SUB dev.*.{n} {n}\r\n")));
    let denial = |n| format!("-ERR 'Permissions Violation for Subscription to \"dev.*.{n}\"'\r\n");
    sim.send(client, Server, each(count, denial));
}

#[test]
fn expired_messages_are_given_up_a_slice_at_a_time() {
    let mut sim = Simulation::new();
    deliver_last_attempts(&mut sim, "mailer", 5000);
    let later = sim.now + Duration::from_secs(2);
    let mut slices = Vec::new();
    while sim.analyzer.step(later) {
        slices.push(sim.take().0.len());
    }
    assert_eq!(slices.iter().sum::<usize>(), 5000);
    assert!(slices.iter().all(|slice| *slice <= 1024), "{slices:?}");
}

#[test]
fn a_storm_of_expiries_is_counted_for_each_consumer_with_few_verdicts() {
    let mut sim = folding();
    deliver_last_attempts(&mut sim, "mailer", 5000);
    deliver_last_attempts(&mut sim, "printer", 3);
    sim.wait_ms(2000);
    let found = sim.take();
    assert_eq!(counted(&found, "consumer", "mailer"), (5000, 17));
    assert_eq!(counted(&found, "consumer", "printer"), (3, 3));
}

#[test]
fn a_storm_hides_no_other_subject_and_is_counted_though_the_input_ends() {
    let mut sim = folding();
    let client = sim.connect("caller");
    find_nobody(&mut sim, client, 2000, |n| if n == 1500 { "rare" } else { "common" }.into());
    refuse_creates(&mut sim, 1000, |n| if n == 700 { 2 } else { 1 });
    let found = sim.finish();
    assert_eq!(counted(&found, "subject", "common"), (1999, 17));
    assert_eq!(counted(&found, "subject", "rare"), (1, 1));
    assert_eq!(counted(&found, "key", "1"), (999, 17));
    assert_eq!(counted(&found, "key", "2"), (1, 1));
    let mut ids = found.0.iter().filter_map(|it| it.finding.trace_id);
    assert!(ids.any(|id| id.to_string() == format!("{:032x}", 700)));
}

#[test]
fn repeats_that_come_slowly_are_each_judged() {
    let mut sim = folding();
    let client = sim.connect("caller");
    for _ in 0..100 {
        find_nobody(&mut sim, client, 1, |_| "quote".into());
        sim.wait_ms(20);
    }
    assert_eq!(counted(&sim.finish(), "subject", "quote"), (100, 100));
}

#[test]
fn one_read_is_judged_in_part_and_the_rest_follows() {
    let mut sim = folding();
    deny_subscriptions(&mut sim, 1000);
    assert_eq!(sim.take().0.len(), 128);
    assert_eq!(sim.finish().0.len(), 872);
}

#[test]
fn what_cannot_be_deferred_is_judged_at_once() {
    const DENIED: usize = 30_000;
    let mut sim = folding();
    deny_subscriptions(&mut sim, DENIED as u64);
    let at_once = sim.take().0.len();
    assert!((1000..DENIED - 1000).contains(&at_once), "{at_once}");
    assert_eq!(at_once + sim.finish().0.len(), DENIED);
}

#[test]
fn a_close_ends_the_last_of_many_subscriptions_too() {
    let mut sim = folding();
    let (service, caller) = (sim.connect("service"), sim.connect("caller"));
    sim.send(service, Client, each(999, |n| format!("SUB quote.{n} {n}\r\n")));
    sim.close(service, Client);
    find_nobody(&mut sim, caller, 1, |_| "quote.999".into());
    sim.finish().assert_has("no-responders/no-service", json!({"responder": "service"}));
}

#[test]
fn ten_times_the_load_takes_at_most_about_ten_times_the_allocations() {
    let loads: [fn(&mut Simulation, u64); 4] = [
        |sim, count| deliver_last_attempts(sim, "mailer", count),
        |sim, count| refuse_creates(sim, count, |n| n),
        |sim, count| {
            let client = sim.connect("caller");
            sim.send(client, Client, each(300, |n| format!("SUB quotes.{n} {n}\r\n")));
            find_nobody(sim, client, count, |n| format!("quote.{n}"));
        },
        deny_subscriptions,
    ];
    for (number, load) in loads.into_iter().enumerate() {
        let [small, large] = [50, 500].map(|count| {
            let mut sim = folding();
            let work = allocation_counter::measure(|| {
                load(&mut sim, count);
                sim.wait_ms(3000);
            });
            assert_eq!(sim.take().0.iter().map(|it| it.count).sum::<u64>(), count, "load {number}");
            work.count_total
        });
        assert!(large < 12 * small, "load {number}: {small} and {large}");
    }
}
