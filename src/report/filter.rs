//! Which diagnoses the user does not want.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::Value;
use wildmatch::WildMatch;

use crate::analyzer::{Diagnosis, Severity};
use crate::wire::subject;

pub struct Filter {
    pub min_severity: Severity,
    pub ignores: Vec<Ignore>,
}

impl Filter {
    /// Every ignore that covers it counts as used.
    pub fn ignores(&self, diagnosis: &Diagnosis) -> bool {
        let covering = self.ignores.iter().filter(|ignore| ignore.covers(diagnosis));
        covering.inspect(|ignore| ignore.is_used.store(true, Relaxed)).count() > 0
    }

    /// Whether it takes the place of an earlier line that was not ignored.
    pub fn counted_its_predecessor(&self, diagnosis: &Diagnosis) -> bool {
        let is_ignored = |cause| self.ignores.iter().any(|it| it.covers_as(diagnosis, cause));
        diagnosis.finding.replaces.is_some_and(|cause| !is_ignored(cause))
    }

    /// The ignores that have covered nothing so far.
    pub fn unused(&self) -> Vec<String> {
        let unused = self.ignores.iter().filter(|ignore| !ignore.is_used.load(Relaxed));
        unused.map(Ignore::to_string).collect()
    }
}

/// A name in which `*` stands for any characters, and `?` for one.
#[derive(Clone, Debug)]
pub struct Glob(WildMatch);

impl Glob {
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }

    pub fn matches_everything(&self) -> bool {
        self.0.pattern_chars() == ['*']
    }
}

impl From<&str> for Glob {
    fn from(pattern: &str) -> Self {
        Self(WildMatch::new(pattern))
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.pattern())
    }
}

/// Covers the diagnoses that meet all the conditions that it has.
#[derive(Clone, Debug, Default)]
pub struct Ignore {
    pub rule: Option<Glob>,
    pub cause: Option<Glob>,
    pub stream: Option<Glob>,
    pub consumer: Option<Glob>,
    /// May hold the wildcards `*` and `>`.
    pub subject: Option<String>,
    /// The name that the client gave itself.
    pub client: Option<Glob>,
    /// Shared by its clones, so that it outlasts a reload of the configuration.
    pub is_used: Arc<AtomicBool>,
}

impl Ignore {
    pub fn covers(&self, diagnosis: &Diagnosis) -> bool {
        self.covers_as(diagnosis, &diagnosis.finding.cause)
    }

    pub fn covers_everything(&self) -> bool {
        [&self.rule, &self.cause].into_iter().flatten().all(Glob::matches_everything)
            && [&self.stream, &self.consumer, &self.client].into_iter().all(Option::is_none)
            && self.subject.is_none()
    }

    fn covers_as(&self, diagnosis: &Diagnosis, cause: &str) -> bool {
        let finding = &diagnosis.finding;
        let fact = |key| finding.facts.get(key).and_then(Value::as_str);
        let client = finding.client.as_ref().and_then(|client| client.name.as_deref());
        let is = |wanted: &Option<Glob>, actual: Option<&str>| {
            wanted.as_ref().is_none_or(|glob| actual.is_some_and(|name| glob.matches(name)))
        };
        is(&self.rule, Some(diagnosis.rule))
            && is(&self.cause, Some(cause))
            && is(&self.stream, fact("stream"))
            && is(&self.consumer, fact("consumer"))
            && is(&self.client, client)
            && self.subject.as_ref().is_none_or(|pattern| {
                fact("subject")
                    .is_some_and(|it| subject::matches(pattern.as_bytes(), it.as_bytes()))
            })
    }
}

/// Its conditions, by their keys in the configuration file.
impl fmt::Display for Ignore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pattern = |glob: &Option<Glob>| glob.as_ref().map(Glob::to_string);
        let conditions = [
            ("rule", pattern(&self.rule)),
            ("cause", pattern(&self.cause)),
            ("stream", pattern(&self.stream)),
            ("consumer", pattern(&self.consumer)),
            ("subject", self.subject.clone()),
            ("client", pattern(&self.client)),
        ];
        let given =
            conditions.into_iter().filter_map(|(key, it)| Some(format!("{key} = {:?}", it?)));
        f.write_str(&Vec::from_iter(given).join(", "))
    }
}
