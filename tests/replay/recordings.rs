//! The recordings in `proto-fixtures/` show their faults again, and healthy ones stay silent.
//!
//! All of them take minutes: `cargo test --test replay -- --ignored --nocapture`.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, thread};

use serde_json::Value;

use crate::support::{
    Expectation, Generation, fixture, name_of, natsleuth, project_file, recordings,
};
use crate::{Replayed, replay_command};

/// Replays mostly wait.
const SIDE_BY_SIDE: usize = 6;

/// Each needs another part of the set-up, and none hangs on timing.
const QUICK: [&str; 22] = [
    "acked-messages-return-after-restart",
    "api-call-to-wrong-domain",
    "batch-same-subject-checked-twice",
    "confirmed-ack-to-consumer-without-acks",
    "consumer-changed-through-domain",
    "consumer-old-config-by-lookup",
    "consumer-old-config-unseen",
    "consumer-start-time-changed",
    "headers-push-payload-over-limit",
    "healthy-batch-checks-first-writes",
    "healthy-interest-stream-read-elsewhere",
    "healthy-kv-create-after-delete",
    "healthy-same-batch-id-in-two-accounts",
    "healthy-service-replicas",
    "jetstream-switched-off",
    "kv-update-with-stale-revision",
    "mqtt-version-5",
    "msg-id-reused-for-other-event",
    "next-message-never-fits-pull",
    "queue-group-with-a-space",
    "rollup-in-two-accounts",
    "three-replicas-on-one-server",
];

fn description(recording: &Path) -> Value {
    let path = recording.with_file_name(format!("{}.json", name_of(recording)));
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Replays it on a server of the recorded generation, and says how it falls short.
fn shortfall(recording: &Path) -> Option<String> {
    let expectation = Expectation::of(recording);
    let generation = match description(recording)["server"].as_str().unwrap() {
        version if version.starts_with("v2.9.") => Generation::V2_9,
        version if version.starts_with("v2.10.") => Generation::V2_10,
        _ => Generation::Latest,
    };
    let mut command = replay_command(recording);
    if generation.available() {
        command.env("NATS_SERVER", generation.binary());
    }
    let known = tempfile::NamedTempFile::new().unwrap();
    if let Some(configs) = &expectation.known {
        fs::write(&known, configs.to_string()).unwrap();
        command.arg("--known").arg(known.path());
    }
    let replayed = Replayed::of(&mut command);
    if replayed.report.is_null() {
        return Some(replayed.stderr.lines().last().unwrap_or_default().into());
    }
    if expectation.expect.is_empty() {
        return replayed.list("new_findings").first().map(|it| format!("raises {}", it["summary"]));
    }
    expectation.expect.iter().find_map(|expected| {
        let verdicts = replayed.list("findings").iter().filter(|it| {
            it["rule"] == *expected.rule
                && expected.cause.as_ref().is_none_or(|own| it["cause"] == **own)
        });
        let why = verdicts.map(|it| it["why"].as_str()).min().unwrap_or(Some("not in the capture"));
        Some(format!("{}: {}", expected.id(), why?))
    })
}

fn shortfalls(recordings: &[PathBuf]) -> Vec<String> {
    let (waiting, found) = (Mutex::new(recordings.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..SIDE_BY_SIDE {
            scope.spawn(|| {
                while let Some(recording) = next() {
                    let line =
                        shortfall(recording).map(|why| format!("{}: {why}", name_of(recording)));
                    found.lock().unwrap().extend(line);
                }
            });
        }
    });
    let mut found = found.into_inner().unwrap();
    found.sort();
    found
}

#[test]
fn a_sample_of_the_recordings_replays_as_recorded() {
    assert_eq!(shortfalls(&QUICK.map(fixture)), [""; 0]);
}

#[test]
#[ignore = "takes minutes, and wants a quiet machine"]
fn most_faulty_recordings_of_one_server_reproduce_and_healthy_ones_are_silent() {
    // NATS Streaming is a server of its own, and a TCP check has no operation to replay.
    const LEFT_OUT: [&str; 2] = ["stan-", "mqtt-healthy-tcp-check"];
    let is_counted = |it: &PathBuf| {
        description(it)["nodes"] == 1
            && !LEFT_OUT.iter().any(|start| name_of(it).starts_with(start))
    };
    let (counted, others): (Vec<_>, Vec<_>) = recordings().into_iter().partition(is_counted);
    let (healthy, faulty): (Vec<_>, Vec<_>) =
        counted.into_iter().partition(|it| Expectation::of(it).expect.is_empty());
    let (missed, noisy) = (shortfalls(&faulty), shortfalls(&healthy));
    missed.iter().chain(&noisy).for_each(|line| println!("{line}"));
    println!("not counted: {:?}", Vec::from_iter(others.iter().map(|it| name_of(it))));
    let reproduced = faulty.len() - missed.len();
    println!("{reproduced} of {} faulty recordings reproduce", faulty.len());
    println!("{} of {} healthy ones are silent", healthy.len() - noisy.len(), healthy.len());
    assert!(reproduced * 100 >= faulty.len() * 85 && noisy.is_empty());
}

#[test]
fn a_capture_without_logins_and_payloads_replays() {
    let folder = tempfile::tempdir().unwrap();
    for (name, finding) in [
        ("consumer-same-name-in-two-accounts", "immutable-consumer-field/start-position-changed"),
        ("msg-id-reused-for-other-event", "duplicate-dropped/id-reused"),
    ] {
        let redacted = folder.path().join(name);
        let mut redact = natsleuth();
        redact.args(["redact", "--redact-payloads"]).args([&fixture(name), &redacted]);
        assert!(redact.output().unwrap().status.success());
        Replayed::of(&mut replay_command(&redacted)).assert_reproduced(finding);
    }
}

#[test]
fn connections_that_are_older_than_the_capture_replay() {
    let capture = project_file("proto-fixtures/partial-views/faults-midstream-two.pcap");
    let replayed = Replayed::of(&mut replay_command(&capture));
    replayed.assert_reproduced("duplicate-dropped/id-reused");
    replayed.assert_reproduced("request-unanswered/responder-silent");
}

#[test]
fn what_cannot_be_rebuilt_is_named() {
    for (name, finding, why) in [
        ("login-wrong-then-missing", "auth-failed/credentials-rejected", "logins"),
        ("denied-inbox-hides-stored-publish", "permission-denied/inbox", "permissions"),
        ("cluster-check-behind-own-write", "wrong-last-sequence/own-write-in-flight", "cluster"),
    ] {
        let replayed = Replayed::of(&mut replay_command(&fixture(name)));
        let verdict = replayed.verdict(finding);
        assert_eq!((replayed.code, &verdict["reproduced"]), (Some(1), &Value::Bool(false)));
        assert!(verdict["why"].as_str().unwrap().contains(why), "{verdict:#}");
    }
}
