//! Folds repeats into counts that list who is in them.
//!
//! A cause has two allowances of findings in full: one for the first finding of a client on an
//! object, and one for its next few. So a fault that touches thousands of objects is a few lines,
//! and a noisy client cannot silence a new one. Nothing is lost: the counts of all lines add up.
//! An incident's symptoms get one finding in full for each cause, whatever their objects.
//!
//! Only the times that are handed in matter, so a recording folds as the live run did.

mod allowance;
mod counter;
mod members;
mod recent;
mod scope;

use std::borrow::Cow;

use ahash::RandomState;
use hashlink::{LinkedHashMap, LinkedHashSet};

use self::allowance::Allowance;
use self::counter::Counter;
use self::recent::{Novelty, Recent};
use self::scope::Keys;
pub use super::line::Line;
use crate::analyzer::{Diagnosis, Finding, Severity};
use crate::memory::Memory;
use crate::time::{Time, earliest};

const FIRSTS_PER_CAUSE: u32 = 20;
const REPEATS_PER_CAUSE: u32 = 12;
const MAX_COUNTERS_PER_CAUSE: usize = 16;
const MAX_CAUSES: usize = 512;
const MAX_REVISABLE: usize = 1024;

/// A rule, a cause, a severity, and the incident that it is a symptom of.
type Kind = (&'static str, Cow<'static, str>, Severity, Option<u64>);

#[derive(Default)]
pub struct Deduplicator {
    causes: LinkedHashMap<Kind, CauseCounters, RandomState>,
    recent: Recent,
    /// The ids of the latest findings that were printed in full and may be told again.
    revisable: LinkedHashSet<String, RandomState>,
    /// Nothing is due before this.
    next_due: Option<Time>,
    /// What the lists of members lease from.
    pub memory: Memory,
}

impl Deduplicator {
    pub fn add(&mut self, diagnosis: Diagnosis, print: &mut impl FnMut(Line)) {
        let now = diagnosis.time;
        self.release_due(now, print);
        if let Some(incident) = diagnosis.ends_incident() {
            // Its symptoms are counted before it is said to be over.
            let symptoms = self.causes.iter_mut().filter(|((.., of), _)| *of == Some(incident));
            symptoms
                .flat_map(|(_, cause)| cause.counters())
                .filter_map(Counter::release)
                .for_each(&mut *print);
        }
        let Finding { cause, severity, finding_id, replaces, .. } = &diagnosis.finding;
        let revises_a_line = finding_id.as_ref().is_some_and(|id| self.revisable.contains(id));
        if revises_a_line && replaces.is_some() && diagnosis.count == 1 {
            // Folded, a verdict would leave its `undecided` standing.
            return print(Line { diagnosis, folded: None });
        }
        let kind = (diagnosis.rule, cause.clone(), *severity, diagnosis.symptom_of());
        let keys = Keys::of(&kind, &diagnosis.finding, self.causes.hasher());
        let cause = self.causes.entry(kind).or_insert_with(CauseCounters::default);
        let due = cause.add(diagnosis, keys, &mut self.recent, &self.memory, &mut |line: Line| {
            self.revisable.extend(line.diagnosis.finding.finding_id.clone());
            print(line);
        });
        if self.revisable.len() > MAX_REVISABLE {
            self.revisable.pop_front();
        }
        self.next_due = earliest([self.next_due, due]);
        if self.causes.len() > MAX_CAUSES
            && let Some((_, mut oldest)) = self.causes.pop_front()
        {
            oldest.counters().filter_map(Counter::release).for_each(print);
        }
    }

    /// The lines that are not due yet, which stay held.
    pub fn held(&mut self) -> Vec<Line> {
        let counters = self.causes.values_mut().flat_map(CauseCounters::counters);
        counters.filter_map(|counter| counter.line()).collect()
    }

    pub fn release_due(&mut self, now: Time, print: &mut impl FnMut(Line)) {
        if self.next_due.is_none_or(|due| due > now) {
            return;
        }
        let mut lines = Vec::new();
        self.next_due = None;
        for counter in self.causes.values_mut().flat_map(CauseCounters::counters) {
            if counter.due().is_some_and(|due| due <= now) {
                lines.extend(counter.release());
            }
            self.next_due = earliest([self.next_due, counter.due()]);
        }
        lines.sort_by_key(|line| line.diagnosis.time);
        lines.into_iter().for_each(print);
    }
}

#[derive(Default)]
struct CauseCounters {
    firsts: Allowance<FIRSTS_PER_CAUSE>,
    repeats: Allowance<REPEATS_PER_CAUSE>,
    /// By [`Keys::pair`], for those whose repeats began in full.
    own: Vec<(u64, Counter)>,
    /// For all others.
    shared: Counter,
}

impl CauseCounters {
    /// Prints the finding, or holds it and says when its count is due.
    fn add(
        &mut self,
        mut diagnosis: Diagnosis,
        keys: Keys,
        recent: &mut Recent,
        memory: &Memory,
        print: &mut impl FnMut(Line),
    ) -> Option<Time> {
        let now = diagnosis.time;
        let is_symptom = diagnosis.symptom_of().is_some();
        let novelty = if is_symptom { Novelty::Usual } else { recent.note(now, keys) };
        let in_full = match novelty {
            _ if is_symptom => self.shared.is_idle(now),
            Novelty::First => {
                self.firsts.has_any(now)
                    && recent.firsts(now, keys).spend(now)
                    && self.firsts.spend(now)
            }
            // No repeat is shown while a first finding would not be.
            Novelty::Early => {
                self.firsts.has_any(now)
                    && recent.firsts(now, keys).has_any(now)
                    && !self.own.iter().any(|(pair, it)| *pair == keys.pair && it.is_holding())
                    && self.repeats.spend(now)
            }
            Novelty::Usual => false,
        };
        if in_full && !is_symptom {
            recent.note_shown(keys);
            if novelty == Novelty::Early || diagnosis.count > 1 {
                self.open_counter(now, keys.pair);
            }
        }
        let own = self.own.iter_mut().find(|(pair, _)| *pair == keys.pair);
        let counter = own.map_or(&mut self.shared, |(_, counter)| counter);
        counter.touch(now);
        if in_full && diagnosis.count == 1 {
            print(Line { diagnosis, folded: None });
            return None;
        }
        if in_full {
            // It stands for several, and a line in full is one finding.
            let mut one = diagnosis.clone();
            (one.count, diagnosis.count) = (1, diagnosis.count - 1);
            print(Line { diagnosis: one, folded: None });
        }
        counter.hold(diagnosis, keys, !in_full && novelty == Novelty::First, memory);
        counter.due()
    }

    fn open_counter(&mut self, now: Time, pair: u64) {
        self.own.retain(|(_, counter)| !counter.is_idle(now));
        if self.own.len() < MAX_COUNTERS_PER_CAUSE && self.own.iter().all(|(it, _)| *it != pair) {
            self.own.push((pair, Counter::default()));
        }
    }

    fn counters(&mut self) -> impl Iterator<Item = &mut Counter> {
        self.own.iter_mut().map(|(_, counter)| counter).chain([&mut self.shared])
    }
}
