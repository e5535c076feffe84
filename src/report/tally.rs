//! The totals of a run, and the closing summary made of them.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use indicatif::HumanCount;
use serde::Serialize;

use super::text::{paint, safe, style_of};
use crate::analyzer::{Diagnosis, OVERFLOW, Severity};
use crate::prose::counted;
use crate::rules;

/// Causes beyond this many are counted under their rule alone.
const MAX_CAUSES: usize = 1024;
const MAX_LISTED: usize = 20;

type CauseKey = (Severity, &'static str, Option<Cow<'static, str>>);
type ByCause = BTreeMap<CauseKey, u64>;

/// How often one cause was found.
#[derive(Serialize)]
pub struct CauseCount<'a> {
    pub rule: &'static str,
    pub cause: &'a str,
    pub severity: Severity,
    pub count: u64,
}

impl<'a> CauseCount<'a> {
    fn of(((severity, rule, cause), count): (&'a CauseKey, &u64)) -> Self {
        Self {
            rule,
            cause: cause.as_deref().unwrap_or(OVERFLOW),
            severity: *severity,
            count: *count,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    by_cause: ByCause,
    /// Those below the least severity that is printed.
    hidden: ByCause,
    /// Those of both that a later line has taken the place of.
    replaced: ByCause,
    ignored: u64,
    /// Filled in at the end.
    pub unused_ignores: Vec<String>,
}

impl Tally {
    pub(super) fn count(&mut self, diagnosis: &Diagnosis) {
        withdraw(&mut self.by_cause, &mut self.replaced, diagnosis);
        add(&mut self.by_cause, diagnosis);
    }

    pub(super) fn count_hidden(&mut self, diagnosis: &Diagnosis) {
        withdraw(&mut self.hidden, &mut self.replaced, diagnosis);
        add(&mut self.hidden, diagnosis);
    }

    /// An ignored verdict takes the `undecided` before it along, if that `was_counted`.
    pub(super) fn count_ignored(&mut self, diagnosis: &Diagnosis, was_counted: bool) {
        if was_counted {
            withdraw(&mut self.by_cause, &mut self.replaced, diagnosis);
            withdraw(&mut self.hidden, &mut self.replaced, diagnosis);
        }
        self.ignored += diagnosis.count;
    }

    /// The highest severity that was not ignored, whether or not it was printed.
    pub fn worst(&self) -> Option<Severity> {
        self.by_cause.keys().chain(self.hidden.keys()).map(|(severity, ..)| *severity).max()
    }

    /// How many of the notices that were printed are about where messages went.
    pub fn loose_ends(&self) -> u64 {
        let is_loose = |severity, rule| severity == Severity::Info && rules::has_loose_ends(rule);
        let loose =
            self.by_cause.iter().filter(|((severity, rule, _), _)| is_loose(*severity, rule));
        loose.map(|(_, count)| count).sum()
    }

    /// Every cause that was not ignored, whether or not it was printed.
    pub fn causes(&self) -> Vec<CauseCount<'_>> {
        self.hidden.iter().chain(&self.by_cause).map(CauseCount::of).collect()
    }

    /// The same with the lines that were replaced, so that no count ever falls.
    pub fn causes_ever(&self) -> Vec<CauseCount<'_>> {
        let mut all = BTreeMap::<_, u64>::new();
        for (key, count) in self.hidden.iter().chain(&self.by_cause).chain(&self.replaced) {
            *all.entry(key).or_default() += count;
        }
        all.iter().map(|(key, count)| CauseCount::of((key, count))).collect()
    }

    /// A line of totals, then a line for each of the gravest and commonest causes.
    pub fn summary(&self) -> Option<String> {
        let mut causes: Vec<_> = self.by_cause.iter().collect();
        causes.sort_by_key(|((severity, ..), count)| Reverse((*severity, **count)));
        let mut summary = self.totals()? + "\n";
        for ((severity, rule, cause), count) in causes.iter().take(MAX_LISTED) {
            let count = HumanCount(**count).to_string();
            let severity = paint(style_of(*severity), format!("{:7}", severity.to_string()));
            let cause = cause.as_ref().map(|cause| format!("/{}", safe(cause))).unwrap_or_default();
            summary += &format!("{count:>9}  {severity}  {rule}{cause}\n");
        }
        if let unlisted @ 1.. = causes.len().saturating_sub(MAX_LISTED) {
            summary += &format!("{:11}and {}\n", "", counted(unlisted as u64, "more cause"));
        }
        Some(summary)
    }

    fn totals(&self) -> Option<String> {
        let nouns = [
            (Severity::Error, "error"),
            (Severity::Warning, "warning"),
            (Severity::Info, "notice"),
        ];
        let found = nouns.into_iter().filter_map(|(severity, noun)| {
            let counts = self.by_cause.iter().filter(|((of, ..), _)| *of == severity);
            let total: u64 = counts.map(|(_, count)| count).sum();
            (total > 0).then(|| paint(style_of(severity), counted(total, noun)))
        });
        let left_out =
            [(self.hidden.values().sum(), "below --min-severity"), (self.ignored, "ignored")]
                .into_iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, why)| format!("{} {why}", counted(count, "finding")));
        match (Vec::from_iter(found).join(", "), Vec::from_iter(left_out).join(", ")) {
            (found, left_out) if left_out.is_empty() => {
                (!found.is_empty()).then(|| format!("found {found}"))
            }
            (found, left_out) if found.is_empty() => Some(format!("not shown: {left_out}")),
            (found, left_out) => Some(format!("found {found}; not shown: {left_out}")),
        }
    }
}

/// Moves the line that `diagnosis` takes the place of from `counts` to `replaced`.
fn withdraw(counts: &mut ByCause, replaced: &mut ByCause, diagnosis: &Diagnosis) {
    let Some(cause) = diagnosis.finding.replaces else { return };
    let key = (diagnosis.finding.severity, diagnosis.rule, Some(cause.into()));
    let Some(count) = counts.remove(&key) else { return };
    if count > 1 {
        counts.insert(key.clone(), count - 1);
    }
    *replaced.entry(key).or_default() += 1;
}

fn add(counts: &mut ByCause, diagnosis: &Diagnosis) {
    let finding = &diagnosis.finding;
    let mut key = (finding.severity, diagnosis.rule, Some(finding.cause.clone()));
    if counts.len() >= MAX_CAUSES && !counts.contains_key(&key) {
        key.2 = None;
    }
    *counts.entry(key).or_default() += diagnosis.count;
}
