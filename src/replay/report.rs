//! What a replay found. Its JSON form is a public format.

use serde::Serialize;

use super::findings::Fault;
use crate::analyzer::{Severity, mask_finding};
use crate::rules::action::Action;
use crate::time::Time;
use crate::wire::secret::masked;

#[derive(Serialize)]
pub struct Report {
    schema: u32,
    /// Absent if the capture has no INFO.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
    pub assumptions: Vec<String>,
    pub warnings: Vec<String>,
    /// The capture's own.
    pub findings: Vec<Verdict>,
    /// Warnings and errors that only the replay without fixes has.
    pub new_findings: Vec<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minimized: Option<Minimized>,
}

#[derive(Serialize)]
pub struct Summary {
    pub time: Time,
    pub rule: &'static str,
    pub cause: String,
    pub severity: Severity,
    pub summary: String,
    pub count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer: Option<String>,
}

#[derive(Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub finding: Summary,
    pub reproduced: bool,
    /// Why it was not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Only with `--apply-fixes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<FixVerdict>,
}

#[derive(Serialize)]
pub struct FixVerdict {
    pub outcome: Outcome,
    /// The finding's sentence for the fix that was tried, or else its first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// Why it is not fixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Fixed,
    NotFixed,
    /// The fault was not reproduced, so its absence would prove nothing.
    NotTried,
    /// Each of its actions loses state or data.
    NoSafeAction,
    /// It has no action.
    NeedsClientChange,
}

#[derive(Serialize)]
pub struct Minimized {
    pub file: String,
    /// `RULE/CAUSE`.
    pub finding: String,
    pub operations_before: u64,
    pub operations: u64,
    /// False if the time limit ended the search.
    pub complete: bool,
}

/// For a sentence that may quote the wire.
pub fn shown(text: impl AsRef<str>) -> String {
    masked(text.as_ref()).into_owned()
}

impl Report {
    const SCHEMA: u32 = 1;

    pub fn new(recorded_version: Option<String>, server_version: Option<String>) -> Self {
        Self {
            schema: Self::SCHEMA,
            recorded_version: recorded_version.map(shown),
            server_version,
            assumptions: Vec::new(),
            warnings: Vec::new(),
            findings: Vec::new(),
            new_findings: Vec::new(),
            minimized: None,
        }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.findings
            .iter()
            .filter(|it| it.fix.as_ref().is_some_and(|it| it.outcome == outcome))
            .count()
    }

    /// With fixes: whether each was proven. Without: whether each warning and error came again.
    pub fn is_success(&self) -> bool {
        self.findings.iter().all(|verdict| match &verdict.fix {
            Some(fix) => !matches!(fix.outcome, Outcome::NotFixed | Outcome::NotTried),
            None => verdict.reproduced || verdict.finding.severity == Severity::Info,
        })
    }
}

impl From<&Fault> for Summary {
    fn from(Fault { object, diagnosis, .. }: &Fault) -> Self {
        Self {
            time: diagnosis.time,
            rule: diagnosis.rule,
            cause: diagnosis.finding.cause.to_string(),
            severity: diagnosis.finding.severity,
            summary: shown(&diagnosis.finding.summary),
            count: diagnosis.count,
            stream: object.stream.as_ref().map(shown),
            consumer: object.consumer.as_ref().map(shown),
        }
    }
}

impl FixVerdict {
    pub fn new(fault: &Fault, outcome: Outcome, why: Option<String>) -> Self {
        let mut finding = fault.diagnosis.finding.clone();
        finding.actions = Vec::from_iter(fault.action.clone());
        mask_finding(&mut finding);
        let action = finding.actions.pop();
        let advice =
            finding.fixes.get(action.as_ref().map_or(0, |it| it.fix.saturating_sub(1))).cloned();
        Self { outcome, advice, action, why: why.map(shown) }
    }
}
