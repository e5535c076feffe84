//! Every recording in proto-fixtures/ gives the diagnoses that the JSON file beside it expects.
//!
//! `RECORDING=text cargo test --test recordings` checks only those with `text` in their name.

mod support;

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use support::{Diagnosis, Expectation, name_of, natsleuth, recordings};

/// Where `diagnoses` fall short of `expectation`, or go beyond it.
fn mismatches(expectation: &Expectation, diagnoses: &[Diagnosis]) -> Vec<String> {
    let mut faults = Vec::new();
    for expected in &expectation.expect {
        if !diagnoses.iter().any(|diagnosis| expected.is_met_by(diagnosis)) {
            let near = diagnoses.iter().filter(|diagnosis| diagnosis.rule() == expected.rule);
            let got: String =
                near.take(3).map(|it| format!("\n        got {}", brief(it))).collect();
            faults.push(format!("missing {} {}{got}", expected.id(), json!(expected.facts)));
        }
    }
    let unexpected = diagnoses.iter().filter(|diagnosis| !allows(expectation, diagnosis));
    faults.extend(unexpected.map(|diagnosis| format!("unexpected {}", brief(diagnosis))));
    faults
}

fn allows(expectation: &Expectation, diagnosis: &Diagnosis) -> bool {
    let expected = &expectation.expect;
    // Setting a fault up often draws plain API errors, unless those are what is under test.
    let is_incidental = diagnosis.rule() == "api-error"
        && !expected.is_empty()
        && expected.iter().all(|it| it.rule != "api-error");
    diagnosis.severity() == "info"
        || expected.iter().any(|it| it.has_the_cause_of(diagnosis))
        || expectation.tolerates(diagnosis)
        || is_incidental
}

/// How a line of JSON output breaks the form that all of them have.
fn flaw(diagnosis: &Diagnosis) -> Option<&'static str> {
    let text = |key| diagnosis[key].as_str().unwrap_or_default();
    let has_fix = |fixes: &Vec<Value>| {
        text("severity") == "info" || fixes.iter().any(|fix| fix.as_str() > Some(""))
    };
    let checks = [
        (diagnosis["schema"] == 1, "another schema"),
        (text("time").parse::<jiff::Timestamp>().is_ok(), "no valid time"),
        (diagnosis["count"].as_u64() > Some(0), "no count"),
        (["error", "warning", "info"].contains(&text("severity")), "unknown severity"),
        (["certain", "likely", "possible"].contains(&text("confidence")), "unknown confidence"),
        (!text("cause").is_empty() && !text("summary").is_empty(), "no cause or summary"),
        (diagnosis["facts"].is_object(), "no facts"),
        (diagnosis["fixes"].as_array().is_some_and(has_fix), "no fix"),
        (can_be_explained(diagnosis), "a cause that its rule does not list"),
    ];
    checks.into_iter().find_map(|(holds, flaw)| (!holds).then_some(flaw))
}

fn can_be_explained(diagnosis: &Diagnosis) -> bool {
    let id = format!("{}/{}", diagnosis.rule(), diagnosis.cause());
    natsleuth().args(["explain", &id]).output().unwrap().status.success()
}

fn brief(diagnosis: &Diagnosis) -> String {
    let (rule, cause) = (diagnosis.rule(), diagnosis.cause());
    format!("{rule}/{cause} {}: {}", diagnosis["facts"], diagnosis.summary())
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
    let parse = |line| {
        serde_json::from_str(line).map(Diagnosis).map_err(|error| format!("{error}: {line}"))
    };
    String::from_utf8(output.stdout).unwrap().lines().map(parse).collect()
}

fn faults_of(capture: &Path) -> Vec<String> {
    let expectation = Expectation::of(capture);
    let diagnoses = match analyze(capture, expectation.known.as_ref()) {
        Ok(diagnoses) => diagnoses,
        Err(failure) => return vec![failure],
    };
    let flaws = diagnoses.iter().filter_map(|it| Some(format!("{}: {}", flaw(it)?, brief(it))));
    flaws.chain(mismatches(&expectation, &diagnoses)).collect()
}

#[test]
fn recordings_give_their_expected_diagnoses() {
    let wanted = env::var("RECORDING").unwrap_or_default();
    let mut captures = recordings();
    captures.retain(|path| name_of(path).contains(&wanted));
    assert!(!captures.is_empty(), "no recording has {wanted:?} in its name");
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

#[test]
fn a_further_cause_of_an_expected_rule_must_be_tolerated() {
    let passes = |cause: Value, tolerate: &[&str], found: &[(&str, &str)]| {
        let expect = json!([{"rule": "api-error", "cause": cause, "facts": {}}]);
        let expectation = serde_json::from_value(json!({"expect": expect, "tolerate": tolerate}));
        let found = Vec::from_iter(found.iter().map(|(cause, severity)| {
            Diagnosis(
                json!({"rule": "api-error", "cause": cause, "severity": severity, "summary": ""}),
            )
        }));
        mismatches(&expectation.unwrap(), &found).is_empty()
    };
    let both = [("a", "error"), ("b", "warning")];
    assert!(!passes(json!("a"), &[], &both));
    assert!(!passes(json!("a"), &["api-error/c"], &both));
    assert!(passes(json!("a"), &["api-error/b"], &both));
    assert!(passes(json!("a"), &["api-error"], &both));
    assert!(passes(Value::Null, &[], &both));
    assert!(passes(json!("a"), &[], &[("a", "info")]));
    assert!(!passes(Value::Null, &[], &[]));
}
