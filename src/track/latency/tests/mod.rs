//! Latencies on the simulated clock, where each step takes a microsecond.

mod places;
mod responders;

use std::time::Duration;

use serde_json::json;

use super::figures::{Bucket, Kind, OVERFLOW, Series};
use super::pool::Part;
use super::rows::MOST_SERIES;
use super::series::Latencies;
use crate::analyzer::simulation::Simulation;
use crate::analyzer::{Analyzer, ConnectionId, Input, Opened, Settings, Side, Totals};
use crate::time::Time;

const MS: u64 = 1_000_000;

/// Waits so that the next step comes exactly `millis` after the last.
fn after(sim: &mut Simulation, millis: u64) {
    sim.wait(Duration::from_micros(millis * 1000 - 1));
}

fn of_kind(sim: &Simulation, kind: Kind) -> Vec<Series> {
    sim.analyzer.stats().latency.series.into_iter().filter(|series| series.kind == kind).collect()
}

/// Each series of a kind: its name, its count and its longest time.
#[track_caller]
fn assert_timed(sim: &Simulation, kind: Kind, expected: &[(&str, u64, u64)]) {
    let all = of_kind(sim, kind);
    let found = Vec::from_iter(all.iter().map(|it| (it.name.as_str(), it.count, it.max_ns)));
    assert_eq!(found, expected, "{kind:?}");
}

fn call(sim: &mut Simulation, client: ConnectionId, subject: &str, millis: u64, reply: &str) {
    let inbox = sim.request(client, subject, &[], "");
    after(sim, millis);
    sim.reply(client, &inbox, reply);
}

/// A publisher, and a client that sends `SUB {subscription} 1`.
fn pair(subscription: &str) -> (Simulation, ConnectionId, ConnectionId) {
    let mut sim = Simulation::new();
    let (publisher, subscriber) = (sim.connect("publisher"), sim.connect("subscriber"));
    sim.send(subscriber, Side::Client, format!("SUB {subscription} 1\r\n"));
    (sim, publisher, subscriber)
}

#[test]
fn a_responder_that_sleeps_is_told_apart_from_the_way_there_and_back() {
    let (mut sim, client, service) = pair("users.*.get workers");
    for user in 10..20 {
        let subject = format!("users.{user}.get");
        let inbox = sim.request(client, &subject, &[], "");
        after(&mut sim, 2);
        sim.deliver(service, &format!("{subject} 1 {inbox}"), &[], "");
        after(&mut sim, 250);
        sim.publish(service, &inbox, "", &[], "ann");
        after(&mut sim, 3);
        sim.reply(client, &inbox, "ann");
    }
    assert_timed(&sim, Kind::RequestToReply, &[("users.*.get", 10, 255 * MS)]);
    assert_timed(&sim, Kind::Responder, &[("users.*.get", 10, 250 * MS)]);
    assert_timed(&sim, Kind::RequestTransit, &[("users.*.get", 10, 5 * MS)]);
    let responder = &of_kind(&sim, Kind::Responder)[0];
    assert_eq!([responder.min_ns, responder.p50_ns, responder.p999_ns], [250 * MS; 3]);
    assert_eq!(responder.buckets, [Bucket { up_to_ns: 250 * MS, count: 10 }]);
}

#[test]
fn a_request_that_two_responders_got_is_not_split() {
    let (mut sim, client, service) = pair("ping");
    let other = sim.connect("other");
    let inbox = sim.request(client, "ping", &[], "");
    sim.deliver(service, &format!("ping 1 {inbox}"), &[], "");
    sim.deliver(other, &format!("ping 1 {inbox}"), &[], "");
    sim.publish(other, &inbox, "", &[], "pong");
    sim.reply(client, &inbox, "pong");
    assert_timed(&sim, Kind::RequestToReply, &[("ping", 1, 4000)]);
    assert_timed(&sim, Kind::Responder, &[]);
}

#[test]
fn percentiles_are_within_one_percent() {
    let (mut sim, client, _) = pair("x");
    (1..=2000).for_each(|millis| call(&mut sim, client, "x", millis, "ok"));
    let series = &of_kind(&sim, Kind::RequestToReply)[0];
    for (found, millis) in [(series.p50_ns, 1000), (series.p99_ns, 1980), (series.p999_ns, 1998)] {
        assert!(found.abs_diff(millis * MS) < millis * MS / 100, "{found} for {millis} ms");
    }
    assert_eq!((series.min_ns, series.max_ns), (MS, 2000 * MS));
    assert_eq!(series.sum_ns, 2_001_000 * MS);
    assert_eq!(series.buckets.iter().map(|bucket| bucket.count).sum::<u64>(), 2000);
    assert_eq!(series.buckets[1], Bucket { up_to_ns: 1_250_000, count: 0 });
}

#[test]
fn each_kind_of_reply_goes_to_its_own_series() {
    let (mut sim, client, _) = pair("x");
    call(&mut sim, client, "orders.new", 4, r#"{"stream":"ORDERS","seq":1}"#);
    let info = r#"{"type":"io.nats.jetstream.api.v1.stream_info_response"}"#;
    call(&mut sim, client, "$JS.API.STREAM.INFO.ORDERS", 7, info);
    let refusal = r#"{"error":{"code":400,"err_code":10071},"stream":"ORDERS","seq":0}"#;
    call(&mut sim, client, "orders.new", 9, refusal);
    for (subject, status) in [("nobody", "503"), ("$JS.API.CONSUMER.MSG.NEXT.ORDERS.a", "408")] {
        let inbox = sim.request(client, subject, &[], "");
        sim.status(client, &format!("{inbox} 0"), status, &[]);
    }
    assert_timed(&sim, Kind::PublishToAck, &[("ORDERS", 1, 4 * MS)]);
    assert_timed(&sim, Kind::ApiCall, &[("STREAM.INFO", 1, 7 * MS)]);
    assert_timed(&sim, Kind::RequestToReply, &[]);
}

#[test]
fn a_batch_is_timed_from_its_first_message_to_the_ack_of_its_commit() {
    let (mut sim, client, _) = pair("x");
    let (id, place) = (("Nats-Batch-Id", "b"), "Nats-Batch-Sequence");
    let inbox = sim.request(client, "orders.a", &[id, (place, "1")], "a");
    after(&mut sim, 1);
    sim.reply(client, &inbox, "");
    after(&mut sim, 30);
    let inbox =
        sim.request(client, "orders.b", &[id, (place, "2"), ("Nats-Batch-Commit", "1")], "");
    after(&mut sim, 2);
    sim.reply(client, &inbox, json!({"stream": "ORDERS", "seq": 2, "batch": "b", "count": 2}));
    assert_timed(&sim, Kind::BatchToCommit, &[("ORDERS", 1, 33 * MS)]);
    assert_timed(&sim, Kind::RequestToReply, &[]);
}

#[test]
fn a_delivery_is_paired_with_its_own_publish() {
    let (mut sim, publisher, subscriber) = pair("prices");
    sim.publish(publisher, "prices", "", &[], "first");
    after(&mut sim, 10);
    sim.publish(publisher, "prices", "", &[], "second");
    after(&mut sim, 1);
    sim.deliver(subscriber, "prices 1", &[], "second");
    assert_timed(&sim, Kind::PublishToDelivery, &[("prices", 1, MS)]);
}

#[test]
fn a_delivery_may_be_analysed_before_its_publish() {
    let sim = Simulation::new();
    let open = |id| {
        let (client, server) = (([127, 0, 0, 1], 1).into(), ([127, 0, 0, 1], 2).into());
        sim.analyzer.open(sim.now, Opened { id, client, server, from_start: true })
    };
    let (mut publisher, mut subscriber) = (open(1), open(2));
    let at = |millis| -> Time { sim.now + Duration::from_millis(millis) };
    let bytes = |from, text: &'static str| Input::Bytes { from, bytes: text.as_bytes() };
    for connection in [&mut publisher, &mut subscriber] {
        connection.feed(at(0), bytes(Side::Server, "INFO {}\r\n"));
        connection.feed(at(0), bytes(Side::Client, "CONNECT {}\r\nSUB a 1\r\n"));
    }
    subscriber.feed(at(5), bytes(Side::Server, "MSG a 1 1\r\nx\r\n"));
    publisher.feed(at(2), bytes(Side::Client, "PUB a 1\r\nx\r\n"));
    assert_timed(&sim, Kind::PublishToDelivery, &[("a", 1, 3 * MS)]);
}

#[test]
fn messages_that_could_be_mistaken_for_each_other_are_not_timed() {
    let (mut sim, publisher, subscriber) = pair("prices");
    sim.publish(publisher, "prices", "", &[], "same");
    sim.publish(publisher, "prices", "", &[], "same");
    sim.deliver(subscriber, "prices 1", &[], "same");

    // Neither of these subscriptions need have been sent the message that was seen.
    sim.send(subscriber, Side::Client, "SUB beats workers 2\r\n");
    sim.publish(publisher, "beats", "", &[], "alive");
    sim.send(subscriber, Side::Client, "SUB beats 3\r\n");
    sim.deliver(subscriber, "beats 2", &[], "alive");
    sim.deliver(subscriber, "beats 3", &[], "alive");
    assert_timed(&sim, Kind::PublishToDelivery, &[]);
}

#[test]
fn a_flood_is_sampled_without_a_wrong_pair_and_sampling_ends_with_it() {
    let (mut sim, publisher, subscriber) = pair("ticks");
    let timed = |sim: &Simulation| of_kind(sim, Kind::PublishToDelivery).remove(0);
    let tick = |sim: &mut Simulation, number: u32| {
        let body = format!(r#"{{"tick":{number},"source":"the same every time"}}"#);
        sim.publish(publisher, "ticks", "", &[], &body);
        sim.deliver(subscriber, "ticks 1", &[], &body);
    };
    (0..50_000).for_each(|number| tick(&mut sim, number));
    let flood = timed(&sim);
    assert!((128..400).contains(&flood.count), "{}", flood.count);
    assert_eq!((flood.min_ns, flood.max_ns), (1000, 1000));

    for number in 0..70 {
        sim.wait_ms(1000);
        tick(&mut sim, 100_000 + number);
    }
    let before = timed(&sim).count;
    (0..20).for_each(|number| tick(&mut sim, 200_000 + number));
    assert_eq!(timed(&sim).count, before + 20);
    assert!(!sim.analyzer.stats().latency.partial);
}

#[test]
fn a_message_is_not_timed_while_its_like_may_have_passed_unsampled() {
    let (mut sim, publisher, subscriber) = pair("ticks");
    let flood = |sim: &mut Simulation| sim.publish(publisher, "ticks", "", &[], "always the same");
    flood(&mut sim);
    sim.wait_ms(1);
    (0..5000).for_each(|_| flood(&mut sim));
    sim.wait_ms(29_900);
    flood(&mut sim);
    sim.wait_ms(200);
    flood(&mut sim);
    sim.deliver(subscriber, "ticks 1", &[], "always the same");
    assert_timed(&sim, Kind::PublishToDelivery, &[]);
}

#[test]
fn what_began_during_the_warm_up_is_left_out() {
    let settings = Settings { warm_up: Duration::from_secs(2), ..Settings::default() };
    let mut sim = Simulation::with(|sink| Analyzer::new(settings, sink));
    sim.wait_ms(60_000);
    let client = sim.connect("client");
    call(&mut sim, client, "x", 1900, "ok");
    call(&mut sim, client, "x", 500, "ok");
    assert_timed(&sim, Kind::RequestToReply, &[]);
    call(&mut sim, client, "x", 3, "ok");
    assert_timed(&sim, Kind::RequestToReply, &[("x", 1, 3 * MS)]);
}

#[test]
fn series_beyond_the_cap_share_the_overflow() {
    let (mut sim, client, _) = pair("x");
    let subjects = ('a'..='j').flat_map(|one| ('a'..='j').map(move |two| format!("{one}.{two}")));
    subjects.chain(["a.a".to_owned()]).for_each(|subject| call(&mut sim, client, &subject, 1, ""));
    let all = of_kind(&sim, Kind::RequestToReply);
    let count = |name: &str| all.iter().find(|series| series.name == name).unwrap().count;
    assert_eq!(all.len(), MOST_SERIES + 1);
    assert_eq!((count("a.a"), count(OVERFLOW)), (2, 100 - MOST_SERIES as u64));
}

#[test]
fn figures_say_when_traffic_was_missed() {
    let (mut sim, client, _) = pair("x");
    assert!(!sim.analyzer.stats().latency.partial);
    sim.input(client, Input::Gap { from: Side::Server, length: None });
    assert!(sim.analyzer.stats().latency.partial);
}

#[test]
fn a_part_stays_in_its_series_when_its_owner_is_gone() {
    let (latencies, now) = (
        Latencies::new(std::time::Duration::ZERO, &crate::memory::Memory::default()),
        Time::default(),
    );
    latencies.connected(now);
    let [short, long] = [1, 9000].map(|millis| {
        let took = Duration::from_millis(millis);
        let series = || latencies.meter(Kind::DeliveryToAck, "billing", now, took);
        let mut part = Part::of(series());
        part.record(now, took, series);
        part
    });
    assert_eq!(short.times().quantile(1.0), Some(Duration::from_millis(1)));
    for part in [long, short] {
        drop(part);
        let series = latencies.figures(&Totals::default()).series.remove(0);
        assert_eq!((series.count, series.min_ns, series.max_ns), (2, MS, 9000 * MS));
    }
}
