//! The diagnoses that the page can show: what was printed, up to a cap.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;

use super::entry::Entry;
use crate::analyzer::Severity;
use crate::memory::{Lease, MIB, Memory, limits};
use crate::report::fold::Line;
use crate::time::{Time, nanos};

/// So much is kept however short memory is. It is within the part of the limit that is not leased.
const UNLEASED_BYTES: usize = 8 * MIB;
/// A reader is given about this much at a time, so that no request copies the whole history.
const BATCH_BYTES: usize = MIB;

/// Readers come and take what is new, so nothing is ever queued for a slow one.
pub struct History {
    /// Findings below this are not printed, and so are not here.
    pub min_severity: Severity,
    /// Tells a reader of a restart, after which the entries are numbered afresh.
    pub started: Time,
    entries: Mutex<Entries>,
    changes: watch::Sender<()>,
}

struct Entries {
    by_number: BTreeMap<u64, Arc<Entry>>,
    by_cause: HashMap<String, BTreeSet<u64>>,
    by_finding: HashMap<String, u64>,
    bytes: usize,
    lease: Lease,
    last_number: u64,
    forgotten: Forgotten,
}

/// What has made room for newer lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Forgotten {
    #[serde(rename = "forgotten")]
    pub lines: u64,
    #[serde(rename = "forgotten_findings")]
    pub findings: u64,
}

#[derive(Default)]
pub struct Kept {
    /// Oldest first.
    pub diagnoses: Vec<Arc<Entry>>,
    pub forgotten: Forgotten,
}

impl Kept {
    pub fn with_unprinted(mut self, lines: &[Line]) -> Self {
        // No printed line will have one of these numbers, or its id.
        let entries = lines
            .iter()
            .zip(u64::MAX / 2..)
            .filter_map(|(line, number)| Entry::new(number, line, None));
        self.diagnoses.extend(entries.map(Arc::new));
        self
    }
}

/// What a reader has yet to get, or the oldest part of that.
#[derive(Serialize)]
pub struct News {
    added: Vec<Arc<Entry>>,
    /// The ids of all that are still kept, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<Vec<String>>,
    #[serde(flatten)]
    forgotten: Forgotten,
    /// What to ask for the next news after.
    pub last: u64,
    /// Not all that is new was added.
    pub more: bool,
}

impl History {
    pub fn new(min_severity: Severity, memory: &Memory) -> Self {
        let entries = Entries {
            by_number: BTreeMap::new(),
            by_cause: HashMap::new(),
            by_finding: HashMap::new(),
            bytes: 0,
            lease: memory.lease(&limits::PAGE_LINES),
            last_number: 0,
            forgotten: Forgotten::default(),
        };
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            min_severity,
            started: Time::from_unix_nanos(nanos(started)),
            entries: Mutex::new(entries),
            changes: watch::Sender::default(),
        }
    }

    pub fn add(&self, line: &Line) {
        self.entries.lock().add(line);
        self.changes.send_replace(());
    }

    pub fn kept(&self) -> Kept {
        let entries = self.entries.lock();
        let diagnoses = entries.by_number.values().cloned().collect();
        Kept { diagnoses, forgotten: entries.forgotten }
    }

    /// For a reader that has all entries up to the number `after`. One that is up to date is spared the ids.
    pub fn news(&self, after: Option<u64>) -> News {
        let Kept { diagnoses, forgotten } = self.kept();
        let mut bytes = 0;
        let newer = diagnoses.iter().filter(|entry| Some(entry.number) > after);
        let batch = newer.take_while(|entry| {
            bytes += entry.weight();
            bytes - entry.weight() < BATCH_BYTES
        });
        let added = Vec::from_iter(batch.cloned());
        let last = added.last().map_or(after.unwrap_or(0), |entry| entry.number);
        let ids = || diagnoses.iter().map(|entry| entry.id.clone()).collect();
        News {
            kept: (after != Some(last)).then(ids),
            more: diagnoses.last().is_some_and(|entry| entry.number > last),
            added,
            forgotten,
            last,
        }
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}

impl Entries {
    fn add(&mut self, line: &Line) {
        let finding_id = line.diagnosis.finding.finding_id.as_ref();
        let earlier = finding_id.and_then(|id| self.by_finding.get(id)).copied();
        // A folded `undecided` can be printed after its verdict.
        let replaced =
            earlier.filter(|_| line.folded.is_none()).and_then(|number| self.remove(number));
        self.last_number += 1;
        let Some(entry) = Entry::new(self.last_number, line, replaced.as_deref()) else { return };
        self.bytes += entry.weight();
        self.by_cause.entry(entry.cause.clone()).or_default().insert(entry.number);
        if let Some(id) = &entry.finding_id {
            self.by_finding.entry(id.clone()).or_insert(entry.number);
        }
        self.by_number.insert(entry.number, Arc::new(entry));
        while (self.by_number.len() > limits::PAGE_LINES.capacity
            || !self.lease.resize(self.bytes.saturating_sub(UNLEASED_BYTES)))
            && let Some(evicted) = self.next_to_evict().and_then(|number| self.remove(number))
        {
            self.forgotten.lines += 1;
            self.forgotten.findings += evicted.count;
        }
    }

    fn remove(&mut self, number: u64) -> Option<Arc<Entry>> {
        let entry = self.by_number.remove(&number)?;
        self.bytes -= entry.weight();
        if let Some(id) = &entry.finding_id
            && self.by_finding.get(id) == Some(&number)
        {
            self.by_finding.remove(id);
        }
        let alike = self.by_cause.get_mut(&entry.cause)?;
        alike.remove(&number);
        if alike.is_empty() {
            self.by_cause.remove(&entry.cause);
        }
        Some(entry)
    }

    /// The oldest of the commonest cause, so that a storm cannot push out a rare diagnosis.
    fn next_to_evict(&self) -> Option<u64> {
        let commonest = self.by_cause.values().max_by_key(|it| (it.len(), Reverse(it.first())));
        commonest?.first().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyzer::{Diagnosis, Finding};

    fn line(cause: &'static str, summary: &str) -> Line {
        let diagnosis = Diagnosis::new(Time::default(), "rule", Finding::error(cause, summary));
        Line { diagnosis, folded: None }
    }

    fn history() -> History {
        History::new(Severity::Info, &Memory::default())
    }

    #[test]
    fn a_storm_forgets_its_own_oldest() {
        let (history, most) = (history(), limits::PAGE_LINES.capacity);
        history.add(&line("rare", ""));
        let mut storm = line("storm", "");
        storm.diagnosis.count = 3;
        (0..most + 9).for_each(|_| history.add(&storm));
        let Kept { diagnoses, forgotten } = history.kept();
        assert_eq!((diagnoses.len(), forgotten), (most, Forgotten { lines: 10, findings: 30 }));
        assert_eq!((diagnoses[0].cause.as_str(), diagnoses[1].number), ("rule/rare", 12));
        assert_ne!(diagnoses[1].id, diagnoses[2].id);
    }

    #[test]
    fn a_verdict_takes_the_place_and_the_links_of_its_undecided() {
        let history = history();
        let add = |cause, key| {
            let mut line = line(cause, "");
            line.diagnosis.finding = line.diagnosis.finding.revisable(key, None::<&str>);
            history.add(&line);
        };
        add("undecided", 1);
        add("undecided", 2);
        let link = history.kept().diagnoses[0].id.clone();
        (0..20).for_each(|_| add("verdict", 1));
        let Kept { diagnoses, forgotten } = history.kept();
        let kept = Vec::from_iter(diagnoses.iter().map(|it| (it.number, it.has_id(&link))));
        assert_eq!((kept, forgotten.lines), (vec![(2, false), (22, true)], 0));
    }

    #[test]
    fn large_diagnoses_are_bounded_by_memory() {
        let large = line("large", &"x".repeat(UNLEASED_BYTES / 3));
        for (memory, kept) in [(Memory::new(0), 2), (Memory::default(), 5)] {
            let history = History::new(Severity::Info, &memory);
            (0..5).for_each(|_| history.add(&large));
            assert_eq!(history.kept().diagnoses.len(), kept);
        }
    }

    #[test]
    fn news_come_in_batches_until_the_reader_has_all() {
        let history = history();
        (0..3).for_each(|_| history.add(&line("large", &"x".repeat(BATCH_BYTES / 2))));
        let got = |after| {
            let News { added, kept, last, more, .. } = history.news(after);
            (added.len(), kept.map(|ids| ids.len()), last, more)
        };
        assert_eq!(got(None), (2, Some(3), 2, true));
        assert_eq!(got(Some(2)), (1, Some(3), 3, false));
        assert_eq!(got(Some(3)), (0, None, 3, false));
    }
}
