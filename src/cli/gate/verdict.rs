//! What a gate makes of a run. The exit code, the summary, JUnit and annotations all come from this.

use std::collections::BTreeSet;

use super::baseline::Baseline;
use crate::analyzer::Severity;
use crate::report::inventory::{Identity, Inventory, Occurrences};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Fails,
    /// It is less severe than `--fail-on`, or nothing fails.
    Passes,
    /// The baseline has it.
    Known,
}

pub struct Judged<'a> {
    pub identity: &'a Identity,
    pub found: &'a Occurrences,
    pub standing: Standing,
    /// The lesser severity that the baseline has for it.
    pub rose_from: Option<Severity>,
}

/// A condition besides the findings, and why it was not met, if so.
pub struct Check {
    pub name: &'static str,
    pub failure: Option<String>,
}

pub struct Verdict<'a> {
    /// The gravest first.
    pub findings: Vec<Judged<'a>>,
    pub checks: Vec<Check>,
    /// The baseline's entries that did not occur.
    pub gone: Vec<&'a Identity>,
}

impl<'a> Verdict<'a> {
    pub fn of(
        inventory: &'a Inventory,
        baseline: Option<&'a Baseline>,
        fail_on: Option<Severity>,
    ) -> Self {
        let (mut findings, mut occurred) = (Vec::new(), BTreeSet::new());
        for (identity, found) in &inventory.findings {
            let entries = baseline.into_iter().flat_map(|it| it.entries_for(identity));
            let mut accepted = None;
            for (known, entry) in entries {
                occurred.insert(known);
                accepted = accepted.max(Some(entry.severity));
            }
            let standing = match fail_on {
                _ if accepted >= Some(found.severity) => Standing::Known,
                Some(least) if found.severity >= least => Standing::Fails,
                _ => Standing::Passes,
            };
            let rose_from = accepted.filter(|it| *it < found.severity);
            findings.push(Judged { identity, found, standing, rose_from });
        }
        findings.sort_by_key(|it| std::cmp::Reverse(it.found.severity));
        // What is below the floor was not looked for.
        let entries = baseline.into_iter().flat_map(|it| &it.entries);
        let gone = entries
            .filter(|(it, entry)| entry.severity >= inventory.floor && !occurred.contains(it));
        Self { findings, checks: Vec::new(), gone: gone.map(|(identity, _)| identity).collect() }
    }

    pub fn check(&mut self, name: &'static str, failure: Option<String>) {
        self.checks.push(Check { name, failure });
    }

    pub fn standing(&self, standing: Standing) -> impl Iterator<Item = &Judged<'a>> {
        self.findings.iter().filter(move |it| it.standing == standing)
    }

    pub fn failures(&self) -> usize {
        self.standing(Standing::Fails).count()
            + self.checks.iter().filter(|it| it.failure.is_some()).count()
    }
}

impl Judged<'_> {
    /// What it is, how often, and what to do.
    pub fn details(&self) -> Vec<String> {
        let Occurrences { summary, fixes, count, severity } = self.found;
        let times = crate::prose::counted(*count, "time");
        let opening = [summary.clone(), format!("{severity} {}, {times}", self.identity)];
        opening.into_iter().chain(fixes.iter().map(|fix| format!("fix: {fix}"))).collect()
    }
}
