//! What users stored with a release still opens whole.
//!
//! Each folder in tests/released/ holds a configuration file, and what its release wrote with it.
//! These files are never rewritten. The collector's unit tests read `collector-records.txt`.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use support::{Diagnosis, Outcome, natsleuth};

/// Where `new` no longer has a key of `old`, or holds another kind of value there.
fn lost_keys(path: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(_)) => old
            .iter()
            .flat_map(|(key, value)| lost_keys(&format!("{path}.{key}"), value, &new[key]))
            .collect(),
        (Value::Array(old), Value::Array(new)) => {
            // A later release may put more in a list, so each old item needs only some new one like it.
            let lost = |old| new.iter().map(|new| lost_keys(path, old, new)).min_by_key(Vec::len);
            old.iter()
                .flat_map(|old| lost(old).unwrap_or_else(|| vec![format!("{path}[]")]))
                .collect()
        }
        _ if std::mem::discriminant(old) == std::mem::discriminant(new) => Vec::new(),
        _ => vec![path.to_owned()],
    }
}

/// The folders of the releases that stored this file.
fn releases_with(file: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")).unwrap();
    let found =
        Vec::from_iter(all.map(|it| it.unwrap().path()).filter(|it| it.join(file).exists()));
    assert!(!found.is_empty(), "no release has {file}");
    found
}

fn run(folder: &Path, line: &str) -> Outcome {
    Outcome::of(natsleuth().current_dir(folder).args(line.split(' ')))
}

fn documents(text: &str) -> Value {
    serde_json::Deserializer::from_str(text).into_iter::<Value>().map(Result::unwrap).collect()
}

#[test]
fn stored_captures_and_configurations_give_the_stored_diagnoses() {
    for folder in releases_with("diagnoses.jsonl") {
        let outcome = run(
            &folder,
            "analyze capture.pcapng --config natsleuth.toml --format json --instance staging",
        );
        let lines = fs::read_to_string(folder.join("diagnoses.jsonl")).unwrap();
        let stored = Diagnosis::parse_all(&lines);
        let mut rules: Vec<_> = stored.iter().map(Diagnosis::rule).collect();
        assert!(!rules.is_empty());
        if folder.ends_with("0.1.0") {
            // It took a core request for a JetStream publish, and its configuration ignores that cause.
            outcome.expect("no-responders", "no-service");
            rules.push("no-responders");
        }
        outcome.assert_success().assert_only(&rules);
        for Diagnosis(mut old) in stored {
            // Only a live run has a flight recorder.
            old.as_object_mut().unwrap().remove("recording");
            let old = Diagnosis(old);
            let is_like =
                |new: &&Diagnosis| new.is(old.rule(), old.cause()) && new["count"] == old["count"];
            let new = outcome
                .diagnoses
                .iter()
                .find(is_like)
                .unwrap_or_else(|| panic!("{old} in {outcome}"));
            new.assert_facts(old["facts"].clone());
            assert_eq!(lost_keys(old.rule(), &old.0, &new.0), [""; 0], "{}", folder.display());
        }
    }
}

#[test]
fn a_stored_flight_recording_shows_the_findings_that_name_it() {
    for folder in releases_with("flight.pcapng") {
        let stored =
            Diagnosis::parse_all(&fs::read_to_string(folder.join("diagnoses.jsonl")).unwrap());
        let first = stored.iter().find(|it| it["recording"].is_string()).unwrap();
        let outcome = run(&folder, "analyze flight.pcapng --config natsleuth.toml --format json");
        for old in stored.iter().filter(|it| it["recording"] == first["recording"]) {
            outcome.expect(old.rule(), old.cause()).assert_facts(old["facts"].clone());
        }
    }
}

#[test]
fn a_stored_baseline_still_covers_its_findings() {
    for folder in releases_with("natsleuth.baseline") {
        let gate =
            "analyze capture.pcapng --config natsleuth.toml --require-traffic --fail-on warning";
        assert_eq!(run(&folder, gate).status.code(), Some(1));
        run(&folder, &format!("{gate} --baseline natsleuth.baseline")).assert_success();
    }
}

#[test]
fn stored_json_has_lost_no_key_and_a_stored_summary_can_be_compared() {
    for (file, line) in [
        (
            "summary.json",
            "analyze capture.pcapng --config natsleuth.toml --format json --summary-json /dev/stdout",
        ),
        ("stories.jsonl", "follow capture.pcapng --config natsleuth.toml --msg-id 1 --format json"),
        ("flows.json", "flows capture.pcapng --config natsleuth.toml --format json"),
        ("comparison.json", "compare summary.json summary.json --fail-if p50>+20% --format json"),
    ] {
        for folder in releases_with(file) {
            let old = documents(&fs::read_to_string(folder.join(file)).unwrap());
            let new = documents(&run(&folder, line).assert_success().stdout);
            assert_eq!(lost_keys(file, &old, &new), [""; 0], "{}", folder.display());
        }
    }
    for folder in releases_with("summary.json") {
        let compared =
            documents(&run(&folder, "compare summary.json summary.json --format json").stdout);
        let stored = documents(&fs::read_to_string(folder.join("summary.json")).unwrap());
        let count = |series: &Value| series.as_array().unwrap().len();
        assert_eq!(count(&compared[0]["series"]), count(&stored[0]["latency"]["series"]));
    }
}
