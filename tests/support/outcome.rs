//! What a run of the binary produced, and assertions on it.

use std::fmt;
use std::ops::Deref;
use std::process::{Command, ExitStatus};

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

/// A process that has ended. Its `Display` shows all of its output.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// Empty unless the format was JSON.
    pub diagnoses: Vec<Diagnosis>,
}

impl Outcome {
    pub fn new(status: ExitStatus, stdout: String, stderr: String) -> Self {
        Self { status, diagnoses: Diagnosis::parse_all(&stdout), stdout, stderr }
    }

    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self::new(output.status, text(&output.stdout), text(&output.stderr))
    }

    /// The first diagnosis with this rule and cause, which must exist.
    #[track_caller]
    pub fn expect(&self, rule: &str, cause: &str) -> &Diagnosis {
        match self.diagnoses.iter().find(|diagnosis| diagnosis.is(rule, cause)) {
            Some(diagnosis) => diagnosis,
            None => panic!("no {rule}/{cause} in {self}"),
        }
    }

    pub fn of_rule(&self, rule: &str) -> Vec<&Diagnosis> {
        self.diagnoses.iter().filter(|diagnosis| diagnosis.rule() == rule).collect()
    }

    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(self.status.success(), "{self}");
        self
    }

    /// Asserts a clean exit with no diagnosis above `info`.
    #[track_caller]
    pub fn assert_quiet(&self) -> &Self {
        self.assert_only(&[])
    }

    /// Asserts a clean exit with no diagnosis above `info`, except from these rules.
    #[track_caller]
    pub fn assert_only(&self, rules: &[&str]) -> &Self {
        self.assert_success();
        let lines = self.stdout.lines().count();
        assert_eq!(lines, self.diagnoses.len(), "not every line is a JSON diagnosis: {self}");
        for diagnosis in &self.diagnoses {
            let allowed = diagnosis.severity() == "info" || rules.contains(&diagnosis.rule());
            assert!(allowed, "unexpected {}/{} in {self}", diagnosis.rule(), diagnosis.cause());
        }
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
