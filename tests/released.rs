//! What users stored with a release still opens whole.
//!
//! Each folder in tests/released/ holds a configuration file, and the capture and the JSON lines
//! that its release wrote with it. These files are never rewritten.

mod support;

use std::fs;
use std::path::Path;

use serde_json::Value;
use support::{Diagnosis, Outcome, natsleuth};

/// Where `new` no longer has a key of `old`, or holds another kind of value there.
fn lost_keys(path: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(_)) => old
            .iter()
            .flat_map(|(key, value)| lost_keys(&format!("{path}.{key}"), value, &new[key]))
            .collect(),
        _ if std::mem::discriminant(old) == std::mem::discriminant(new) => Vec::new(),
        _ => vec![path.to_owned()],
    }
}

#[test]
fn stored_captures_and_configurations_give_the_stored_diagnoses() {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    for release in fs::read_dir(releases).unwrap() {
        let folder = release.unwrap().path();
        let outcome = Outcome::of(
            natsleuth()
                .current_dir(&folder)
                .args(["analyze", "capture.pcapng", "--config", "natsleuth.toml"])
                .args(["--format", "json", "--instance", "staging"]),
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
        for old in &stored {
            let new = outcome.expect(old.rule(), old.cause());
            new.assert_facts(old.0["facts"].clone());
            assert_eq!(lost_keys(old.rule(), &old.0, &new.0), [""; 0], "{}", folder.display());
        }
    }
}
