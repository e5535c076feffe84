use std::fmt::Write;

use super::*;
use crate::report::consumers;

const MIB: u64 = 1 << 20;

/// Feeds numbered deliveries in large reads, and returns the most memory that was in use.
fn flood(jobs: &mut Jobs, count: u64, ack_subject: impl Fn(u64) -> String) -> u64 {
    let usage = allocation_counter::measure(|| {
        for start in (1..=count).step_by(1000) {
            let mut read = String::new();
            for number in start..start + 1000 {
                write!(read, "MSG j 1 {} 0\r\n\r\n", ack_subject(number)).unwrap();
            }
            jobs.sim.send(jobs.worker, Side::Server, read);
        }
    });
    usage.bytes_max
}

#[test]
fn a_million_unsettled_messages_stay_within_the_cap() {
    let mut jobs = Jobs::new(json!({"max_ack_pending": 65_000}));
    let memory = flood(&mut jobs, 1_000_000, |n| format!("$JS.ACK.S.c.1.{n}.{n}.1.9"));
    assert!(memory < 16 * MIB, "{memory}");
    let stats = jobs.sim.analyzer.stats();
    assert_eq!(stats.totals.evicted["unsettled_messages"], 935_000);
    assert!(consumers::summary(&stats.consumers).unwrap().contains("65,000+"));

    // What is left happens to equal the window, and the first message is forgotten.
    for _ in 0..5 {
        let inbox = jobs.pull(json!({"batch": 1}));
        jobs.end_pull(&inbox, "408 Request Timeout");
        jobs.after(1000).assert_silent();
    }
    jobs.number = 1_000_000;
    jobs.handle(1, 2, "+ACK");
    let found = jobs.sim.finish();
    assert_eq!(
        found.assert_only(UNDECIDED, json!({})).finding.severity,
        crate::analyzer::Severity::Info
    );
}

#[test]
fn a_hundred_thousand_consumers_stay_within_the_budget() {
    let mut jobs = Jobs::unseen();
    let memory = flood(&mut jobs, 100_000, |n| format!("$JS.ACK.S.c{n}.1.1.1.1.0"));
    assert!(memory < 70 * MIB, "{memory}");
    let stats = jobs.sim.analyzer.stats();
    let kept = stats.consumers.listed.len() + stats.consumers.unlisted;
    assert!(kept > 10_000, "{kept}");
    assert_eq!(stats.totals.evicted["consumers"], 100_000 - kept as u64);
    (1..=100).for_each(|n| jobs.answer(&format!("$JS.ACK.S.c{n}.1.1.1.1.0"), "+ACK"));
    jobs.sim.wait_ms(60_000);
    jobs.sim.finish().assert_silent();
}

#[test]
fn consumers_that_come_and_go_do_not_pile_up() {
    let mut sim = Simulation::new();
    for n in 0..2000 {
        let (worker, ack) = (sim.connect(&format!("w{n}")), format!("$JS.ACK.S.c{n}.1.1.1.1.0"));
        sim.deliver(worker, &format!("s.a 1 {ack}"), &[], "x");
        sim.publish(worker, &ack, "", &[], "+ACK");
        sim.close(worker, Side::Client);
        sim.wait_ms(1000);
    }
    let consumers = sim.analyzer.stats().consumers;
    assert_eq!(
        (consumers.listed.len(), consumers.unlisted < 20),
        (500, true),
        "{}",
        consumers.unlisted
    );
    sim.finish().assert_silent();
}

#[test]
fn pulls_deliveries_and_acks_allocate_nothing_once_under_way() {
    let mut jobs = Jobs::new(json!({"max_ack_pending": 1000}));
    // Sequences repeat, since the latency sampler keeps an entry for a few of those that are new.
    let rounds: Vec<[String; 3]> = (0..400)
        .map(|round| {
            let subjects: Vec<_> =
                (1..=10).map(|n| jobs.next_subject(round % 10 * 10 + n, 1)).collect();
            [
                format!(
                    "PUB $JS.API.CONSUMER.MSG.NEXT.S.c _INBOX.1.{round} 12\r\n{{\"batch\":10}}\r\n"
                ),
                subjects.iter().map(|it| format!("MSG j 0 {it} 0\r\n\r\n")).collect(),
                subjects.iter().rev().map(|it| format!("PUB {it} 4\r\n+ACK\r\n")).collect(),
            ]
        })
        .collect();
    let mut play = |rounds: &[[String; 3]]| {
        for [pull, deliveries, acks] in rounds {
            jobs.sim.send(jobs.worker, Side::Client, pull);
            jobs.sim.send(jobs.worker, Side::Server, deliveries);
            jobs.sim.send(jobs.worker, Side::Client, acks);
        }
    };
    play(&rounds[..200]);
    assert_eq!(allocation_counter::measure(|| play(&rounds[200..])).count_total, 0);
}

#[test]
fn the_summary_has_a_row_per_consumer() {
    let mut jobs = Jobs::new(json!({}));
    for sequence in 1..=100 {
        let subject = jobs.deliver(sequence, 1);
        jobs.sim.wait_ms(if sequence == 100 { 700 } else { 1 });
        jobs.answer(&subject, "+ACK");
    }
    jobs.handle(101, 1, "-NAK");
    jobs.deliver(101, 2);
    let table = consumers::summary(&jobs.sim.analyzer.stats().consumers).unwrap();
    let row: Vec<_> = table
        .lines()
        .last()
        .unwrap()
        .split("  ")
        .filter(|it| !it.is_empty())
        .map(str::trim)
        .collect();
    assert_eq!(row, ["S > c", "102", "1", "1", "1 ms", "1 ms", "700 ms", "1 s"]);
}
