//! The recordings in `proto-fixtures/`, and what the JSON file beside each expects of it.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::diagnosis::Diagnosis;
use super::tools::{files_in, project_file};

const SUFFIXES: [&str; 2] = [".pcap", ".pcap.gz"];

/// Every capture in `proto-fixtures/`.
pub fn recordings() -> Vec<PathBuf> {
    let mut files = files_in(&project_file("proto-fixtures"));
    files.retain(|path| SUFFIXES.iter().any(|it| path.to_string_lossy().ends_with(it)));
    files
}

/// The recording `proto-fixtures/NAME.pcap`, or `NAME.pcap.gz`.
pub fn fixture(name: &str) -> PathBuf {
    let paths = SUFFIXES.map(|suffix| project_file(&format!("proto-fixtures/{name}{suffix}")));
    paths.into_iter().find(|path| path.exists()).unwrap_or_else(|| panic!("no recording {name}"))
}

pub fn name_of(recording: &Path) -> &str {
    let file = recording.file_name().unwrap().to_str().unwrap();
    SUFFIXES.iter().find_map(|suffix| file.strip_suffix(suffix)).unwrap()
}

#[derive(Deserialize)]
pub struct Expectation {
    /// Each must be met by some diagnosis, of any severity.
    pub expect: Vec<Expected>,
    /// Each `rule` or `rule/cause` that may be found as well.
    pub tolerate: Vec<String>,
    /// Stands in for a lookup, which a capture cannot make: it is passed with `--known`.
    pub known: Option<Value>,
}

#[derive(Deserialize)]
pub struct Expected {
    pub rule: String,
    /// `null` accepts any.
    pub cause: Option<String>,
    #[serde(default)]
    pub facts: Map<String, Value>,
}

impl Expectation {
    pub fn of(recording: &Path) -> Self {
        let path = recording.with_file_name(format!("{}.json", name_of(recording)));
        serde_json::from_slice(&fs::read(&path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn tolerates(&self, diagnosis: &Diagnosis) -> bool {
        self.tolerate.iter().any(|entry| match entry.split_once('/') {
            Some((rule, cause)) => diagnosis.is(rule, cause),
            None => diagnosis.rule() == entry,
        })
    }
}

impl Expected {
    pub fn has_the_cause_of(&self, diagnosis: &Diagnosis) -> bool {
        self.rule == diagnosis.rule()
            && self.cause.as_ref().is_none_or(|it| it == diagnosis.cause())
    }

    pub fn is_met_by(&self, diagnosis: &Diagnosis) -> bool {
        self.has_the_cause_of(diagnosis)
            && self.facts.iter().all(|(key, value)| diagnosis["facts"].get(key) == Some(value))
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.rule, self.cause.as_deref().unwrap_or("*"))
    }
}
