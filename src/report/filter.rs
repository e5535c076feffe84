//! Which diagnoses the user does not want.

use serde_json::Value;

use crate::analyzer::{Diagnosis, Severity};
use crate::wire::subject;

pub struct Filter {
    pub min_severity: Severity,
    pub ignores: Vec<Ignore>,
}

impl Filter {
    pub fn ignores(&self, diagnosis: &Diagnosis) -> bool {
        self.ignores.iter().any(|ignore| ignore.covers(diagnosis))
    }
}

/// Covers the diagnoses that meet all the conditions that it has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ignore {
    pub rule: Option<String>,
    pub cause: Option<String>,
    pub stream: Option<String>,
    /// May hold the wildcards `*` and `>`.
    pub subject: Option<String>,
    /// The name that the client gave itself.
    pub client: Option<String>,
}

impl Ignore {
    pub fn covers(&self, diagnosis: &Diagnosis) -> bool {
        let finding = &diagnosis.finding;
        let fact = |key| finding.facts.get(key).and_then(Value::as_str);
        let client = finding.client.as_ref().and_then(|client| client.name.as_deref());
        let is = |wanted: &Option<String>, actual| wanted.is_none() || wanted.as_deref() == actual;
        is(&self.rule, Some(diagnosis.rule))
            && is(&self.cause, Some(&finding.cause))
            && is(&self.stream, fact("stream"))
            && is(&self.client, client)
            && self.subject.as_ref().is_none_or(|pattern| {
                fact("subject")
                    .is_some_and(|it| subject::matches(pattern.as_bytes(), it.as_bytes()))
            })
    }
}
