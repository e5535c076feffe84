//! A capture that lacks part of the traffic may say less than the whole, but nothing false.

use std::fs;

use tempfile::tempdir;

use crate::packets::{Form, Packet, USUAL, load};
use crate::support::{Diagnosis, Expectation, Outcome, analyze, fixture, name_of, recordings};

/// Causes that admit to a partial view, or only restate the server's answer.
const UNSURE: [&str; 3] = ["config-unseen", "undecided", "no-service"];

/// What `partial` says above `info` that the whole recording does not bear out.
fn falsehoods(partial: &Outcome, whole: &Outcome, expectation: &Expectation) -> Vec<String> {
    partial.assert_success();
    let bears_out = |full: &Diagnosis, said: &Diagnosis| {
        let same_rule = full.rule() == said.rule();
        let same_error = said.rule() == "api-error"
            && full["server_error"]["err_code"] == said["server_error"]["err_code"];
        let same_moment = full["time"] == said["time"];
        // With less evidence a cause may be guessed differently, but must then not be called certain.
        let is_hedged = UNSURE.contains(&said.cause()) || said["confidence"] != "certain";
        // With the consumer's configuration, this is told as the consumer having expired.
        let is_lesser =
            said.is("no-responders", "no-consumer") && full.rule() == "consumer-vanished";
        same_error
            || is_lesser
            || (same_rule && (is_hedged || full.cause() == said.cause()))
            || (same_moment && said["confidence"] == "possible")
    };
    let is_true = |said: &Diagnosis| {
        said.severity() == "info"
            || expectation.tolerates(said)
            || whole.diagnoses.iter().any(|full| bears_out(full, said))
    };
    let untrue = partial.diagnoses.iter().filter(|said| !is_true(said));
    untrue.map(|said| format!("{}/{}: {}", said.rule(), said.cause(), said.summary())).collect()
}

/// Analyses each of the `views` of every recording, and checks that stderr has `notice` at least once.
fn assert_nothing_false(notice: &str, views: impl Fn(&[Packet]) -> Vec<(String, Vec<u8>)>) {
    let directory = tempdir().unwrap();
    let path = directory.path().join("view");
    let (mut failures, mut noticed) = (Vec::new(), false);
    for recording in recordings() {
        let whole = analyze(&recording);
        let expectation = Expectation::of(&recording);
        for (view, content) in views(&load(&recording)) {
            fs::write(&path, content).unwrap();
            let partial = analyze(&path);
            noticed |= partial.stderr.contains(notice);
            let name = name_of(&recording);
            failures.extend(
                falsehoods(&partial, &whole, &expectation)
                    .iter()
                    .map(|said| format!("{name} {view}: {said}")),
            );
        }
    }
    assert!(noticed, "no run said {notice:?}");
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Some packets that carry data, spread evenly. `CAPTURE_VIEWS=1000` takes them all.
fn spread(packets: &[Packet]) -> Vec<usize> {
    let count = std::env::var("CAPTURE_VIEWS").map_or(4, |count| count.parse().unwrap());
    let carrying: Vec<_> =
        (0..packets.len()).filter(|&at| !packets[at].payload.is_empty()).collect();
    let mut chosen: Vec<_> = (1..=count)
        .filter_map(|step| carrying.get(carrying.len() * step / (count + 1)).copied())
        .collect();
    chosen.dedup();
    chosen
}

#[test]
fn a_later_start_says_nothing_false() {
    assert_nothing_false("began before the capture", |packets| {
        spread(packets)
            .into_iter()
            .map(|at| (format!("from packet {}", at + 1), USUAL.encode(&packets[at..])))
            .collect()
    });
}

#[test]
fn a_lost_packet_leads_to_nothing_false() {
    assert_nothing_false("sent but not captured", |packets| {
        let without = |at: usize| USUAL.encode(&[&packets[..at], &packets[at + 1..]].concat());
        spread(packets)
            .into_iter()
            .map(|at| (format!("without packet {}", at + 1), without(at)))
            .collect()
    });
}

#[test]
fn a_lost_redelivery_does_not_make_its_worker_look_slow() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("capture");
    for (name, redelivery) in [
        ("worker-dies-holding-message", 40),
        ("stan-holder-killed", 58),
        ("stan-holder-closed", 64),
    ] {
        let mut packets = load(&fixture(name));
        assert!(packets.remove(redelivery).payload.starts_with(b"MSG"));
        fs::write(&path, USUAL.encode(&packets)).unwrap();
        assert!(analyze(&path).assert_success().of_rule("ack-deadline-near").is_empty(), "{name}");
    }
}

#[test]
fn a_short_snap_length_leads_to_nothing_false() {
    assert_nothing_false("cut short by the snap length", |packets| {
        let view = |snap_length| {
            (format!("cut at {snap_length}"), Form { snap_length, ..USUAL }.encode(packets))
        };
        [96, 400].map(view).into()
    });
}
