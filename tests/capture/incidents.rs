//! The recordings in `proto-fixtures/incidents/`: servers that fail, and what only looks like it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::analyze_all;
use super::support::{
    Diagnosis, Expected, Outcome, files_in, name_of, natsleuth, project_file, tool,
};

const MOST_ALARMS: usize = 12;

#[derive(Deserialize)]
struct Truth {
    fault: String,
    expect: Vec<Expected>,
    /// None of these may be said above `info`.
    forbid: Vec<Expected>,
}

fn recording(file: &str) -> PathBuf {
    project_file(&format!("proto-fixtures/incidents/{file}"))
}

fn truth(name: &str) -> Truth {
    serde_json::from_slice(&fs::read(recording(&format!("{name}.json"))).unwrap()).unwrap()
}

fn alarms(outcome: &Outcome) -> Vec<&Diagnosis> {
    outcome.diagnoses.iter().filter(|it| it.severity() != "info").collect()
}

#[test]
fn each_gives_its_incident_and_blames_no_client() {
    let mut files = files_in(&recording(""));
    files.retain(|path| path.to_string_lossy().ends_with(".pcap.gz"));
    assert_eq!(files.len(), 19);
    for file in files {
        let name = name_of(&file);
        let Truth { fault, expect, forbid } = truth(name);
        let outcome = analyze_all(std::slice::from_ref(&file));
        let alarms = alarms(outcome.assert_success());
        for expected in &expect {
            let is_met = outcome.diagnoses.iter().any(|it| expected.is_met_by(it));
            assert!(is_met, "{name} lacks {}: {outcome}", expected.id());
        }
        for forbidden in &forbid {
            let is_said = alarms.iter().any(|it| forbidden.is_met_by(it));
            assert!(!is_said, "{name} has {}: {outcome}", forbidden.id());
        }
        assert!(alarms.len() <= MOST_ALARMS, "{name}: {outcome}");

        let is_incident = expect.iter().any(|it| it.rule == "server-incident");
        let first =
            outcome.of_rule("server-incident").first().map(|it| it["time"].as_str().unwrap());
        assert_eq!(first.is_some(), is_incident, "{name}: {outcome}");
        if let Some(first) = first {
            let [first, fault] = [first, &fault].map(|it| it.parse::<jiff::Timestamp>().unwrap());
            let delay = first.duration_since(fault);
            assert!((0.0..1.5).contains(&delay.as_secs_f64()), "{name} began after {delay}");
            assert!(alarms.iter().all(|it| it.rule() == "server-incident"), "{name}: {outcome}");
        }
    }
}

#[test]
fn a_kill_a_freeze_and_the_loss_of_every_node_read_as_three_incidents() {
    let file = recording("node-kill-and-quorum-loss.pcapng.gz");
    let summary = tempfile::NamedTempFile::new().unwrap();
    let mut command = natsleuth();
    command.args(["analyze", "--format", "json", "--summary-json"]).arg(summary.path());
    let outcome = Outcome::of(command.arg(file));
    let mut lines = outcome.of_rule("server-incident");
    lines.sort_by_key(|it| it["time"].as_str());
    let story = Vec::from_iter(lines.iter().map(|it| {
        let server = it["facts"]["server"].as_str().unwrap_or_default();
        format!("{} {} {server}", it["incident"], it.cause()).trim_end().to_owned()
    }));
    let told = [
        "1 node-lost n2",
        "1 recovered",
        "2 node-frozen n2",
        "2 recovered",
        "3 node-lost n1",
        "3 jetstream-unavailable",
        "3 node-lost n3",
        "3 recovered",
    ];
    assert_eq!(story, told, "{outcome}");
    assert!(lines[6].summary().contains("no client has a server now"), "{outcome}");
    assert_eq!(alarms(&outcome).len(), 5, "{outcome}");
    // The file has comments of 0.1.0 that are stamped out of order, and they are no step of its clock.
    assert_eq!(lines[6]["time"].as_str().unwrap()[11..23], *"15:30:52.190");
    assert!(!outcome.stdout.contains("no-consumer"), "{outcome}");

    let summary: Value = serde_json::from_slice(&fs::read(summary).unwrap()).unwrap();
    assert_eq!(summary["incidents"][2]["ended"], lines[7]["time"]);
    assert_eq!(summary["incidents"][2]["facts"]["failed"], lines[7]["facts"]["failed"]);
}

#[test]
fn the_first_screen_tells_what_happened_and_the_last_whether_it_is_over() {
    let text = |file| Outcome::of(natsleuth().arg("analyze").arg(recording(file)));
    let outcome = text("leader-node-killed.pcap.gz");
    let screen = Vec::from_iter(outcome.stdout.lines().take(24)).join("\n");
    assert!(screen.contains("incident 1: server n2 is gone"), "{screen}");
    assert!(screen.contains("incident 1: recovered after 13.1 s"), "{screen}");

    let outcome = text("memory-stream-lost.pcap.gz");
    assert!(
        outcome.stderr.contains("NOT OVER: n1 restarted, stream ORDERS lost state"),
        "{outcome}"
    );
}

#[test]
fn connections_that_are_older_than_the_capture_show_the_same_incidents() {
    let cases: [(&str, &[&str]); 4] = [
        ("follower-node-killed", &["node-lost", "recovered"]),
        ("leader-node-without-clients-killed", &["node-lost", "recovered"]),
        ("memory-stream-lost", &["restarted", "state-lost"]),
        ("stream-deleted", &[]),
    ];
    let Some(editcap) = tool("editcap") else { return };
    for (name, causes) in cases {
        let fault = truth(name).fault.parse::<jiff::Timestamp>().unwrap();
        let late = tempfile::NamedTempFile::new().unwrap();
        let mut cut = Command::new(&editcap);
        cut.args(["-A", &(fault.as_second() - 2).to_string()])
            .arg(recording(&format!("{name}.pcap.gz")));
        Outcome::of(cut.arg(late.path())).assert_success();
        let outcome = analyze_all(&[late.path().to_owned()]);
        let told =
            Vec::from_iter(outcome.of_rule("server-incident").into_iter().map(Diagnosis::cause));
        assert_eq!(told, causes, "{name}: {outcome}");
    }
}
