//! The diagnoses that the page can show: what was printed, up to a cap.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::watch;

use crate::analyzer::Severity;
use crate::report::fold::Line;

const MAX_ENTRIES: usize = 500;
const MAX_BYTES: usize = 8 * 1024 * 1024;

/// Readers come and take what is new, so nothing is ever queued for a slow one.
pub struct History {
    /// Findings below this are not printed, and so are not here.
    pub min_severity: Severity,
    entries: Mutex<Entries>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct Entries {
    list: Vec<Arc<Entry>>,
    bytes: usize,
    added: u64,
    replaced: u64,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Entry {
    #[serde(skip)]
    pub number: u64,
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    cause: String,
    /// That of the finding, unless the line counts others too.
    #[serde(skip)]
    finding_id: Option<String>,
    json: Box<RawValue>,
}

/// A line as `--format json` prints it, and what the page needs besides.
#[derive(Serialize)]
struct PageEntry<'a> {
    id: &'a str,
    #[serde(flatten)]
    line: &'a Line,
    /// The positions of the evidence that the figure shows too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    drawn: Vec<usize>,
}

#[derive(Serialize)]
pub struct Kept {
    /// Oldest first.
    pub diagnoses: Vec<Arc<Entry>>,
    pub forgotten: u64,
}

impl History {
    pub fn new(min_severity: Severity) -> Self {
        Self { min_severity, entries: Mutex::default(), changes: watch::Sender::default() }
    }

    pub fn add(&self, line: &Line) {
        let mut entries = self.entries.lock();
        match Entry::new(entries.added + 1, line) {
            Ok(entry) => entries.push(entry),
            Err(error) => tracing::error!("a diagnosis cannot be written as JSON: {error}"),
        }
        drop(entries);
        self.changes.send_replace(());
    }

    pub fn kept(&self) -> Kept {
        let entries = self.entries.lock();
        let forgotten = entries.added - entries.replaced - entries.list.len() as u64;
        Kept { diagnoses: entries.list.clone(), forgotten }
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}

impl Entries {
    fn push(&mut self, entry: Entry) {
        self.added = entry.number;
        let is_same =
            |it: &Arc<Entry>| it.finding_id.is_some() && it.finding_id == entry.finding_id;
        if let Some(position) = self.list.iter().position(is_same) {
            self.bytes -= self.list.remove(position).json.get().len();
            self.replaced += 1;
        }
        self.bytes += entry.json.get().len();
        self.list.push(Arc::new(entry));
        while (self.list.len() > MAX_ENTRIES || self.bytes > MAX_BYTES)
            && let Some(position) = self.next_to_evict()
        {
            self.bytes -= self.list.remove(position).json.get().len();
        }
    }

    /// The oldest of the commonest cause, so that a storm cannot push out a rare diagnosis.
    fn next_to_evict(&self) -> Option<usize> {
        let mut counts = HashMap::<&str, usize>::new();
        for entry in &self.list {
            *counts.entry(&entry.cause).or_default() += 1;
        }
        let most = counts.values().max();
        self.list.iter().position(|entry| counts.get(entry.cause.as_str()) == most)
    }
}

impl Entry {
    fn new(number: u64, line: &Line) -> serde_json::Result<Self> {
        let diagnosis = &line.diagnosis;
        // With the time in it, a link from before a restart cannot lead to another diagnosis.
        let mut hasher = DefaultHasher::new();
        (number, diagnosis.time).hash(&mut hasher);
        let id = format!("{:012x}", hasher.finish() >> 16);

        let evidence = diagnosis.finding.evidence.iter().enumerate();
        let drawn = evidence.filter(|(_, it)| it.drawn).map(|(position, _)| position).collect();
        let json = to_raw_value(&PageEntry { id: &id, line, drawn })?;
        let cause = format!("{}/{}", diagnosis.rule, diagnosis.finding.cause);
        let finding_id = diagnosis.finding.finding_id.clone().filter(|_| diagnosis.count == 1);
        Ok(Self { number, id, cause, finding_id, json })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyzer::{Diagnosis, Finding};
    use crate::time::Time;

    fn line(cause: &'static str, summary: &str) -> Line {
        let diagnosis = Diagnosis::new(Time::default(), "rule", Finding::error(cause, summary));
        Line { diagnosis, folded: None }
    }

    #[test]
    fn a_storm_forgets_its_own_oldest() {
        let history = History::new(Severity::Info);
        history.add(&line("rare", ""));
        (0..MAX_ENTRIES + 9).for_each(|_| history.add(&line("storm", "")));
        let Kept { diagnoses, forgotten } = history.kept();
        assert_eq!((diagnoses.len(), forgotten), (MAX_ENTRIES, 10));
        assert_eq!((diagnoses[0].cause.as_str(), diagnoses[1].number), ("rule/rare", 12));
        assert_ne!(diagnoses[1].id, diagnoses[2].id);
    }

    #[test]
    fn a_verdict_takes_the_place_of_its_undecided() {
        let history = History::new(Severity::Info);
        for (cause, key) in [("undecided", 1), ("undecided", 2), ("verdict", 1)] {
            let mut line = line(cause, "");
            line.diagnosis.finding = line.diagnosis.finding.revisable(key, None::<&str>);
            history.add(&line);
        }
        let Kept { diagnoses, forgotten } = history.kept();
        assert_eq!(
            (Vec::from_iter(diagnoses.iter().map(|it| it.number)), forgotten),
            (vec![2, 3], 0)
        );
    }

    #[test]
    fn large_diagnoses_are_bounded_by_their_size() {
        let history = History::new(Severity::Info);
        (0..5).for_each(|_| history.add(&line("large", &"x".repeat(MAX_BYTES / 3))));
        assert_eq!(history.kept().diagnoses.len(), 2);
    }
}
