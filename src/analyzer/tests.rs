use std::sync::Arc;

use serde_json::json;

use super::engine::Engine;
use super::simulation::Simulation;
use super::{Analyzer, Side, SuppliedConfigs, Thresholds};
use crate::rules::context::SETTLING;
use crate::rules::{self, Claim, Rule};
use crate::track::account::placement::Premises;
use crate::track::event::Event;
use crate::track::resources::Resources;

/// Panics at once for one client, and in a deferred verdict for another.
static BUGGY: Rule = Rule {
    id: "buggy",
    about: "",
    page: "",
    causes: &[],
    check: |event, cx| {
        if let Event::Refused(refusal) = event {
            assert_ne!(refusal.client.name.as_deref(), Some("at-once"));
            if refusal.client.name.as_deref() == Some("later") {
                cx.after(SETTLING, |_| panic!("a bug"));
                return Claim::Mine;
            }
        }
        Claim::Pass
    },
};

fn with_buggy_rule() -> Simulation {
    let rules = [&BUGGY].into_iter().chain(rules::all()).collect();
    let resources = Resources::new(Thresholds::default(), crate::memory::Memory::default());
    let (premises, supplied) = (Premises::default(), SuppliedConfigs::default());
    Simulation::with(|sink| {
        Analyzer(Arc::new(Engine::new(resources, premises, supplied, rules, sink, None)))
    })
}

fn be_refused(sim: &mut Simulation, client: u64) {
    let error = json!({"error": {"code": 400, "err_code": 10003, "description": "bad request"}});
    sim.api(client, "$JS.API.STREAM.PURGE.S", json!({}), "stream_purge", error);
}

#[test]
fn a_panic_in_a_rule_costs_one_connection_its_analysis_and_is_said_once() {
    let mut sim = with_buggy_rule();
    let (unlucky, other) = (sim.connect("at-once"), sim.connect("other"));
    be_refused(&mut sim, unlucky);
    be_refused(&mut sim, unlucky);
    sim.take().assert_only("traffic-unreadable/analysis-failed", json!({}));

    // The account's lock was released, and the other connection is still analysed.
    sim.create_stream(other, "S", json!({}));
    sim.send(other, Side::Client, "PUB a 1\r\ntoo long\r\n");
    sim.finish().assert_only("traffic-unreadable/malformed", json!({}));
}

#[test]
fn a_panic_in_a_deferred_verdict_costs_only_that_verdict() {
    let mut sim = with_buggy_rule();
    let client = sim.connect("later");
    be_refused(&mut sim, client);
    be_refused(&mut sim, client);
    assert_eq!(sim.finish().ids(), ["traffic-unreadable/analysis-failed"; 2]);
}

#[test]
fn tls_is_mentioned_once_per_server() {
    let mut sim = Simulation::new();
    for _ in 0..3 {
        let client = sim.open(true);
        sim.send(client, Side::Client, b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03");
    }
    assert_eq!(sim.analyzer.stats().totals.tls_connections, 3);
    sim.finish().assert_only("traffic-unreadable/tls", json!({}));
}

#[test]
fn every_rule_that_the_catalogue_names_exists() {
    use crate::catalog::{JETSTREAM_ERRORS, PROTOCOL_ERRORS, STATUSES, TEXTS};
    let diagnostics = JETSTREAM_ERRORS.iter().flat_map(|error| {
        error.variants.iter().map(|variant| &variant.diagnostic).chain([&error.general])
    });
    let explanations = diagnostics
        .map(|diagnostic| &diagnostic.explanation)
        .chain(PROTOCOL_ERRORS.iter().map(|error| &error.explanation))
        .chain(STATUSES.iter().map(|status| &status.explanation));
    let named = explanations
        .filter_map(|entry| entry.rule.as_ref())
        .chain(TEXTS.iter().flat_map(|text| &text.rules));
    let missing: Vec<_> = named.filter(|id| rules::all().all(|rule| rule.id != *id)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn core_messages_allocate_nothing() {
    let mut sim = Simulation::new();
    let client = sim.connect("busy");
    sim.send(client, Side::Client, "SUB prices.* 1\r\n");
    let published = "PUB prices.eur 5\r\nhello\r\nHPUB prices.usd 18 20\r\nNATS/1.0\r\nA: b\r\n\r\nhi\r\n\
                     PUB quotes.get _INBOX.1.reply 2\r\nhi\r\n";
    let delivered = "MSG prices.eur 1 5\r\nhello\r\nMSG _INBOX.1.reply 0 2\r\nok\r\n";
    let round = |sim: &mut Simulation| {
        for (from, bytes) in [(Side::Client, published), (Side::Server, delivered)] {
            let (first, second) = bytes.split_at(21);
            sim.send(client, from, first);
            sim.send(client, from, second);
        }
    };
    // Buffers and tables grow to their working size once.
    (0..2000).for_each(|_| round(&mut sim));
    let allocations = allocation_counter::measure(|| (0..2000).for_each(|_| round(&mut sim)));
    assert_eq!(allocations.count_total, 0);
    assert_eq!(sim.analyzer.stats().totals.from_servers.operations, 2 + 2 * 4000);
}
