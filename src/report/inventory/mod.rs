//! Every distinct finding of a run, before folding and `--min-severity`, for a gate to judge.

mod generated;
mod identity;

use std::collections::BTreeMap;

pub use self::identity::{Identity, first_word};
use super::text::safe;
use crate::analyzer::{Diagnosis, Severity, mask_finding};
use crate::memory::{Lease, Memory, limits};

/// The most fixes that an example quotes.
const MOST_FIXES: usize = 3;

pub struct Inventory {
    /// Anything less severe is left out.
    pub floor: Severity,
    pub findings: BTreeMap<Identity, Occurrences>,
    /// The worst of the findings that found no room.
    pub overflow: Option<Severity>,
    lease: Lease,
}

pub struct Occurrences {
    /// The worst of them.
    pub severity: Severity,
    pub count: u64,
    /// The summary and fixes of the first, masked and escaped.
    pub summary: String,
    pub fixes: Vec<String>,
}

impl Inventory {
    pub fn new(floor: Severity, memory: &Memory) -> Self {
        let lease = memory.lease(&limits::GATE_FINDINGS);
        Self { floor, findings: BTreeMap::new(), overflow: None, lease }
    }

    pub(super) fn note(&mut self, diagnosis: &Diagnosis, is_ignored: bool) {
        let finding = &diagnosis.finding;
        let counts = !is_ignored && finding.severity >= self.floor;
        if !counts && finding.replaces.is_none() {
            return;
        }
        let identity = Identity::of(diagnosis);
        if let Some(cause) = finding.replaces.filter(|_| finding.severity >= self.floor) {
            self.withdraw(&identity.with_cause(cause));
        }
        if counts {
            self.add(identity, diagnosis);
        }
    }

    fn add(&mut self, identity: Identity, diagnosis: &Diagnosis) {
        let severity = diagnosis.finding.severity;
        if let Some(known) = self.findings.get_mut(&identity) {
            known.count += diagnosis.count;
            known.severity = known.severity.max(severity);
            return;
        }
        let first = (self.findings.len() < limits::GATE_FINDINGS.capacity)
            .then(|| Occurrences::of(diagnosis));
        match first.filter(|first| self.lease.take(identity.weight() + first.weight())) {
            Some(first) => drop(self.findings.insert(identity, first)),
            None => self.overflow = self.overflow.max(Some(severity)),
        }
    }

    fn withdraw(&mut self, identity: &Identity) {
        let Some(known) = self.findings.get_mut(identity) else { return };
        known.count = known.count.saturating_sub(1);
        if known.count == 0 {
            self.lease.give_back(identity.weight() + known.weight());
            self.findings.remove(identity);
        }
    }
}

impl Occurrences {
    fn of(diagnosis: &Diagnosis) -> Self {
        let mut finding = diagnosis.finding.clone();
        mask_finding(&mut finding);
        Self {
            severity: finding.severity,
            count: diagnosis.count,
            summary: safe(&finding.summary),
            fixes: finding.fixes.iter().take(MOST_FIXES).map(|fix| safe(fix)).collect(),
        }
    }

    fn weight(&self) -> usize {
        let texts = self.fixes.iter().chain([&self.summary]);
        // A tree's nodes may be half empty.
        2 * size_of::<(Identity, Self)>()
            + texts.map(|it| size_of_val(it) + it.len()).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyzer::Finding;
    use crate::time::Time;

    fn note(inventory: &mut Inventory, finding: Finding) {
        inventory.note(&Diagnosis::new(Time::default(), "a-rule", finding), false);
    }

    #[test]
    fn a_verdict_replaces_only_its_own_undecided() {
        let mut inventory = Inventory::new(Severity::Warning, &Memory::default());
        let on = |stream, cause| Finding::warning(cause, "").fact("stream", stream);
        for stream in ["A", "B", "B"] {
            note(&mut inventory, on(stream, "undecided"));
        }
        for stream in ["A", "B"] {
            note(&mut inventory, on(stream, "slow").revisable(1, Some("undecided")));
        }
        let listed = Vec::from_iter(inventory.findings.keys().map(Identity::to_string));
        assert_eq!(
            listed,
            ["a-rule/slow stream=A", "a-rule/slow stream=B", "a-rule/undecided stream=B"]
        );
    }
}
