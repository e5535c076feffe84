//! A capture that lacks part of the traffic may say less than the whole, but nothing false.

use std::fs;

use tempfile::tempdir;

use crate::handshakes::without_handshakes;
use crate::packets::{Form, Packet, USUAL, load};
use crate::support::{
    Diagnosis, Expectation, Expected, Outcome, analyze, fixture, name_of, natsleuth, recordings,
};

/// Causes that admit to a partial view, or only restate the server's answer.
const UNSURE: [&str; 3] = ["config-unseen", "undecided", "no-service"];

/// A rule and cause that stay true without the traffic that shows why, and the rule that says why.
const SYMPTOMS: &[(&str, &str, &str)] = &[
    ("no-responders", "no-consumer", "consumer-vanished"),
    ("server-error", "unknown-protocol-operation", "wrong-port"),
    ("stream-source-broken", "origin-missing", "stream-source-broken"),
    ("consumer-stalled", "unacked-fill-window", "message-discarded"),
];

/// The rules and causes that rest on the handshake itself, each with what is lost with it.
const NEED_THE_HANDSHAKE: &[(&str, &str)] = &[
    ("auth-failed", "the credentials in CONNECT"),
    ("tls-failed", "the WebSocket upgrade"),
    ("connection-churn", "the connects that it counts"),
    ("duplicate-delivery/consumer-per-replica", "the clients' names in CONNECT"),
    ("duplicate-delivery/ephemeral-after-restart", "the client's name or library in CONNECT"),
    ("message-misrouted/other-account", "the accounts in INFO"),
    ("max-payload/headers-push-over", "`max_payload` in INFO"),
    ("mqtt-connect-refused", "CONNECT and CONNACK"),
    ("mqtt-publish-refused/invalid-topic", "the server's version in INFO"),
    ("mqtt-setup-failed", "the CONNECT that gets no CONNACK"),
    ("request-intercepted/observer-replies-first", "the names that tell replicas from strangers"),
    ("traffic-unreadable", "the proof that the bytes start at an operation"),
    ("wrong-port", "the first bytes"),
];

/// What `partial` says above `info` that neither the whole recording nor its expectation bears out.
fn falsehoods(partial: &Outcome, whole: &Outcome, expectation: &Expectation) -> Vec<String> {
    partial.assert_success();
    let bears_out = |full: &Diagnosis, said: &Diagnosis| {
        let same_rule = full.rule() == said.rule();
        let same_error = said.rule() == "api-error"
            && full["server_error"]["err_code"] == said["server_error"]["err_code"];
        // `likely` promises to be right, so a wrong cause is excused only if it is called a guess.
        let is_guess = said["confidence"] == "possible";
        let is_lesser =
            SYMPTOMS.iter().any(|(rule, cause, of)| said.is(rule, cause) && full.rule() == *of);
        same_error
            || is_lesser
            || (same_rule && (full.cause() == said.cause() || UNSURE.contains(&said.cause())))
            || (is_guess && (same_rule || full["time"] == said["time"]))
    };
    let is_true = |said: &Diagnosis| {
        said.severity() == "info"
            || expectation.tolerates(said)
            || expectation.expect.iter().any(|expected| expected.has_the_cause_of(said))
            || whole.diagnoses.iter().any(|full| bears_out(full, said))
    };
    let describe = |said: &Diagnosis| {
        format!("{}/{} {}: {}", said.rule(), said.cause(), said["confidence"], said.summary())
    };
    partial.diagnoses.iter().filter(|said| !is_true(said)).map(describe).collect()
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

fn needs_the_handshake(expected: &Expected) -> bool {
    NEED_THE_HANDSHAKE.iter().any(|(id, _)| *id == expected.rule || *id == expected.id())
}

/// Analyses every recording without the handshakes of its first `connections`.
fn assert_handshakes_are_not_needed(connections: usize) {
    let directory = tempdir().unwrap();
    let [path, known] = ["view", "known"].map(|name| directory.path().join(name));
    let (mut judged, mut lost, mut untrue) = (0, Vec::new(), Vec::new());
    for recording in recordings() {
        let (name, expectation) = (name_of(&recording), Expectation::of(&recording));
        fs::write(&path, USUAL.encode(&without_handshakes(load(&recording), connections))).unwrap();
        let mut command = natsleuth();
        command.args(["analyze", "--format", "json"]).arg(&path);
        if let Some(configurations) = &expectation.known {
            fs::write(&known, configurations.to_string()).unwrap();
            command.arg("--known").arg(&known);
        }
        let partial = Outcome::of(&mut command);
        let said = falsehoods(&partial, &analyze(&recording), &expectation);
        untrue.extend(said.iter().map(|said| format!("{name}: {said}")));

        let mut wanted =
            Vec::from_iter(expectation.expect.iter().filter(|it| !needs_the_handshake(it)));
        judged += usize::from(!wanted.is_empty());
        wanted.retain(|expected| !partial.diagnoses.iter().any(|it| expected.has_the_cause_of(it)));
        if !wanted.is_empty() {
            lost.push(format!(
                "{name}: {}",
                Vec::from_iter(wanted.iter().map(|it| it.id())).join(", ")
            ));
        }
    }
    assert!(
        untrue.is_empty() && (judged - lost.len()) * 100 >= judged * 98,
        "{} of {judged} recordings lose a cause:\n{}\nsaid falsely:\n{}",
        lost.len(),
        lost.join("\n"),
        untrue.join("\n"),
    );
}

#[test]
fn causes_survive_without_the_first_connections_handshake() {
    assert_handshakes_are_not_needed(1);
}

#[test]
fn causes_survive_without_any_handshake() {
    assert_handshakes_are_not_needed(usize::MAX);
}
