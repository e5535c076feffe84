//! Every recording in proto-fixtures/ gives the diagnoses that the JSON file beside it expects.
//!
//! `RECORDING=text cargo test --test recordings` checks only those with `text` in their name.

mod support;

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;
use serde_json::{Map, Value};
use support::{natsleuth, recordings};

#[derive(Deserialize)]
struct Recording {
    /// Each must be met by some diagnosis.
    expect: Vec<Expected>,
    /// Rules that may speak as well. All others stay silent above `info`.
    tolerate: Vec<String>,
    /// Stands in for a lookup, which a capture cannot make: it is passed with `--known`.
    known: Option<Value>,
}

#[derive(Deserialize)]
struct Expected {
    rule: String,
    cause: String,
    facts: Map<String, Value>,
}

/// The keys that every line of JSON output has.
#[derive(Deserialize)]
struct Diagnosis {
    schema: u32,
    time: String,
    count: u64,
    rule: String,
    cause: String,
    severity: String,
    confidence: String,
    summary: String,
    facts: Map<String, Value>,
    fixes: Vec<String>,
}

impl Expected {
    fn is_met_by(&self, diagnosis: &Diagnosis) -> bool {
        (&self.rule, &self.cause) == (&diagnosis.rule, &diagnosis.cause)
            && self.facts.iter().all(|(key, value)| diagnosis.facts.get(key) == Some(value))
    }
}

impl Recording {
    fn allows(&self, rule: &str) -> bool {
        self.expect.iter().any(|expected| expected.rule == rule)
            || self.tolerate.iter().any(|tolerated| tolerated == rule)
            || rule == "cluster-bypass"
            || (rule == "api-error" && !self.expect.is_empty())
    }

    fn faults(&self, diagnoses: &[Diagnosis]) -> Vec<String> {
        let mut faults = Vec::new();
        for expected in &self.expect {
            if !diagnoses.iter().any(|diagnosis| expected.is_met_by(diagnosis)) {
                let facts = Value::from(expected.facts.clone());
                faults.push(format!("missing {}/{} {facts}", expected.rule, expected.cause));
                let near = diagnoses.iter().filter(|diagnosis| diagnosis.rule == expected.rule);
                faults.extend(near.take(3).map(|near| format!("    got {}", near.brief())));
            }
        }
        for diagnosis in diagnoses {
            if diagnosis.severity != "info" && !self.allows(&diagnosis.rule) {
                faults.push(format!("unexpected {}", diagnosis.brief()));
            }
            faults.extend(diagnosis.flaw().map(|flaw| format!("{flaw}: {}", diagnosis.brief())));
        }
        faults
    }
}

impl Diagnosis {
    fn flaw(&self) -> Option<&'static str> {
        let checks = [
            (self.schema == 1, "another schema"),
            (self.time.parse::<jiff::Timestamp>().is_ok(), "no valid time"),
            (self.count > 0, "a count of 0"),
            (["error", "warning", "info"].contains(&&*self.severity), "unknown severity"),
            (["certain", "likely", "possible"].contains(&&*self.confidence), "unknown confidence"),
            (!self.cause.is_empty() && !self.summary.is_empty(), "no cause or summary"),
            (self.severity == "info" || self.fixes.iter().any(|fix| !fix.is_empty()), "no fix"),
            (self.can_be_explained(), "a cause that its rule does not list"),
        ];
        checks.into_iter().find_map(|(holds, flaw)| (!holds).then_some(flaw))
    }

    fn can_be_explained(&self) -> bool {
        let id = format!("{}/{}", self.rule, self.cause);
        natsleuth().args(["explain", &id]).output().unwrap().status.success()
    }

    fn brief(&self) -> String {
        let facts = Value::from(self.facts.clone());
        format!("{}/{} {facts}: {}", self.rule, self.cause, self.summary)
    }
}

fn analyze(capture: &Path, known: Option<&Value>) -> Result<Vec<Diagnosis>, String> {
    let mut command = natsleuth();
    command.args(["analyze", "--format", "json"]).arg(capture);
    let file = tempfile::NamedTempFile::new().unwrap();
    if let Some(known) = known {
        fs::write(&file, known.to_string()).unwrap();
        command.arg("--known").arg(file.path());
    }
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() || log.contains("panic") {
        return Err(format!("{}: {log}", output.status));
    }
    let parse = |line| serde_json::from_str(line).map_err(|error| format!("{error}: {line}"));
    String::from_utf8(output.stdout).unwrap().lines().map(parse).collect()
}

fn faults_of(capture: &Path) -> Vec<String> {
    let description = fs::read(capture.with_extension("json")).unwrap();
    let recording: Recording = serde_json::from_slice(&description).unwrap();
    analyze(capture, recording.known.as_ref())
        .map_or_else(|failure| vec![failure], |found| recording.faults(&found))
}

fn name_of(capture: &Path) -> &str {
    capture.file_stem().unwrap().to_str().unwrap()
}

fn chosen_captures() -> Vec<PathBuf> {
    let wanted = env::var("RECORDING").unwrap_or_default();
    let mut captures = recordings();
    captures.retain(|path| name_of(path).contains(&wanted));
    assert!(!captures.is_empty(), "no recording has {wanted:?} in its name");
    captures
}

#[test]
fn recordings_give_their_expected_diagnoses() {
    let captures = chosen_captures();
    let mut failures = Vec::new();
    for capture in &captures {
        let faults = faults_of(capture);
        if !faults.is_empty() {
            failures.push(format!("{}\n    {}", name_of(capture), faults.join("\n    ")));
        }
    }
    let (failed, all) = (failures.len(), captures.len());
    assert!(failed == 0, "\n{}\n{failed} of {all} recordings fail", failures.join("\n"));
}
