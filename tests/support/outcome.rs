//! What a run of the binary produced, and assertions on it.

use std::fmt;
use std::process::{Command, ExitStatus};

use super::Diagnosis;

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
