//! What becomes of a diagnosis: filtered, counted, folded with its repeats, and printed.

mod by_object;
pub mod consumers;
mod figure;
mod filter;
pub mod flows;
mod fold;
pub mod inventory;
pub mod latency;
mod line;
mod member_list;
pub mod metrics;
mod outlet;
mod tally;
mod terminal;
#[cfg(test)]
mod tests;
pub mod text;
pub mod web;
pub mod workflow;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use serde::Serialize;

use self::by_object::{ByObject, Labels};
pub use self::filter::{Filter, Glob, Ignore};
use self::fold::Deduplicator;
use self::inventory::Inventory;
pub use self::line::Line;
pub use self::outlet::Outlet;
pub use self::tally::Tally;
pub use self::terminal::{render, said};
use self::web::{History, Kept};
use crate::analyzer::{Diagnosis, Sink, mask_finding};
use crate::memory::Memory;
use crate::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Text for people
    #[default]
    Human,
    /// One JSON object per line
    Json,
}

type Annotate = Box<dyn Fn(&mut Diagnosis) + Send + Sync>;

/// Takes diagnoses from any thread. It waits for output only if its outlet does.
pub struct Reporter {
    filter: RwLock<Filter>,
    format: Format,
    instance: Option<String>,
    outlet: Outlet,
    annotate: Option<Annotate>,
    history: Option<Arc<History>>,
    inventory: OnceLock<Arc<Mutex<Inventory>>>,
    by_object: Mutex<ByObject>,
    // Counting comes before the outlet's queue, so totals are exact even when lines are dropped.
    state: Mutex<(Tally, Deduplicator)>,
}

impl Reporter {
    pub fn new(filter: Filter, format: Format, instance: Option<String>, outlet: Outlet) -> Self {
        Self {
            filter: RwLock::new(filter),
            format,
            instance,
            outlet,
            annotate: None,
            history: None,
            inventory: OnceLock::new(),
            by_object: Mutex::new(ByObject::new(&Memory::default())),
            state: Mutex::default(),
        }
    }

    /// Takes the room for the members of folded lines, and for the counts by object, from `memory`.
    pub fn within(mut self, memory: &Memory) -> Self {
        self.state.get_mut().1.memory = memory.clone();
        self.by_object = Mutex::new(ByObject::new(memory));
        self
    }

    /// Lets `annotate` see, and add to, each diagnosis that is about to be printed in full.
    pub fn annotate_with(&mut self, annotate: impl Fn(&mut Diagnosis) + Send + Sync + 'static) {
        self.annotate = Some(Box::new(annotate));
    }

    /// From now on, keeps what is printed for the page as well.
    pub fn keep_history(&mut self) -> Arc<History> {
        let (min_severity, memory) =
            (self.filter.get_mut().min_severity, &self.state.get_mut().1.memory);
        Arc::clone(self.history.insert(Arc::new(History::new(min_severity, memory))))
    }

    /// The history, and after it the lines whose counts are not due yet.
    pub fn history_with_held(&self) -> Kept {
        // No line may pass from the one to the other meanwhile.
        let mut state = self.state.lock();
        let (kept, mut held) = (self.history.as_deref().map(History::kept), state.1.held());
        drop(state);
        held.iter_mut().for_each(|line| self.prepare(line));
        kept.unwrap_or_default().with_unprinted(&held)
    }

    /// From now on, notes every diagnosis there as well, printed or not.
    pub fn keep_inventory(&self, inventory: Inventory) -> Arc<Mutex<Inventory>> {
        Arc::clone(self.inventory.get_or_init(|| Arc::new(Mutex::new(inventory))))
    }

    /// Applies to the diagnoses from now on.
    pub fn set_ignores(&self, ignores: Vec<Ignore>) {
        self.filter.write().ignores = ignores;
    }

    /// Prints the counts of repeats that have become due.
    pub fn tick(&self, now: Time) {
        let (_, deduplicator) = &mut *self.state.lock();
        deduplicator.release_due(now, &mut |line| self.print(line));
    }

    /// The totals so far.
    pub fn tally(&self) -> Tally {
        self.state.lock().0.clone()
    }

    /// The findings so far that were not ignored, by stream, consumer and client.
    pub fn by_object(&self) -> BTreeMap<Labels, u64> {
        self.by_object.lock().rows()
    }

    /// Prints the counts that are still held, and returns the totals.
    pub fn finish(&self) -> Tally {
        let unused_ignores = self.filter.read().unused();
        let (tally, deduplicator) = &mut *self.state.lock();
        deduplicator.release_due(Time::MAX, &mut |line| self.print(line));
        tally.unused_ignores = unused_ignores;
        tally.clone()
    }

    fn prepare(&self, line: &mut Line) {
        mask_finding(&mut line.diagnosis.finding);
        let client = line.diagnosis.finding.client.as_ref();
        let proxy = client.and_then(|client| client.instance.as_deref());
        line.diagnosis.instance = proxy.or(self.instance.as_deref()).map(Into::into);
    }

    fn print(&self, mut line: Line) {
        self.prepare(&mut line);
        if let (Some(annotate), None) = (&self.annotate, &line.folded) {
            annotate(&mut line.diagnosis);
        }
        if let Some(history) = &self.history {
            history.add(&line);
        }
        self.outlet.send(&match self.format {
            Format::Human => render(&line),
            Format::Json => json_line(&line),
        });
    }
}

impl Sink for Reporter {
    fn folds_repeats(&self) -> bool {
        true
    }

    fn diagnosis(&self, diagnosis: Diagnosis) {
        let (ignored, revises, min_severity) = {
            let filter = self.filter.read();
            (
                filter.ignores(&diagnosis),
                filter.counted_its_predecessor(&diagnosis),
                filter.min_severity,
            )
        };
        if let Some(inventory) = self.inventory.get() {
            inventory.lock().note(&diagnosis, ignored);
        }
        if !ignored {
            self.by_object.lock().count(&diagnosis);
        }
        let (tally, deduplicator) = &mut *self.state.lock();
        if ignored {
            tally.count_ignored(&diagnosis, revises);
        } else if diagnosis.finding.severity < min_severity {
            tally.count_hidden(&diagnosis);
        } else {
            tally.count(&diagnosis);
            deduplicator.add(diagnosis, &mut |line| self.print(line));
        }
    }
}

/// One line of JSON that is also safe to show on a terminal.
pub fn json_line(value: &impl Serialize) -> String {
    match serde_json::to_string(value) {
        Ok(json) => text::escape_json(&json) + "\n",
        Err(error) => {
            tracing::error!("a line cannot be written as JSON: {error}");
            String::new()
        }
    }
}
