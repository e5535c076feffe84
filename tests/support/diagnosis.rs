//! A diagnosis as the binary printed it, and assertions on it.

use std::fmt;
use std::ops::Deref;

use serde_json::Value;

/// One line of `--format json`. Index it like any JSON value: `diagnosis["client"]["name"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis(pub Value);

impl Diagnosis {
    /// The diagnoses among the lines of `output`.
    pub fn parse_all(output: &str) -> Vec<Self> {
        let values = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        values.filter(|value| value.get("rule").is_some()).map(Self).collect()
    }

    pub fn rule(&self) -> &str {
        self.text("rule")
    }

    pub fn cause(&self) -> &str {
        self.text("cause")
    }

    pub fn severity(&self) -> &str {
        self.text("severity")
    }

    pub fn summary(&self) -> &str {
        self.text("summary")
    }

    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_else(|| panic!("no {key} in {self}"))
    }

    pub fn is(&self, rule: &str, cause: &str) -> bool {
        self.rule() == rule && self.cause() == cause
    }

    /// Asserts that it has at least these facts. A `null` asserts that the fact is absent.
    #[track_caller]
    pub fn assert_facts(&self, expected: Value) -> &Self {
        for (key, value) in expected.as_object().expect("facts are an object") {
            assert_eq!(&self["facts"][key], value, "fact {key:?} of {self}");
        }
        self
    }

    /// Asserts that one of its fixes contains `text`.
    #[track_caller]
    pub fn assert_fix(&self, text: &str) -> &Self {
        let mut fixes = self["fixes"].as_array().into_iter().flatten().filter_map(Value::as_str);
        assert!(fixes.any(|fix| fix.contains(text)), "no fix says {text:?} in {self}");
        self
    }

    /// Whether its evidence has this text.
    pub fn says(&self, text: &str) -> bool {
        let mut evidence = self["evidence"].as_array().into_iter().flatten();
        evidence.any(|item| item["text"].as_str().is_some_and(|said| said.contains(text)))
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) -> &Self {
        assert!(self.says(text), "no evidence says {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn assert_cause(&self, cause: &str, confidence: &str) -> &Self {
        assert_eq!(
            (self.cause(), self["confidence"].as_str()),
            (cause, Some(confidence)),
            "{self}"
        );
        self
    }
}

impl Deref for Diagnosis {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}
