//! What changed between two runs. Its JSON form is a public format.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use serde::Serialize;

use super::estimate::{Estimate, Statistic};
use super::summary::{CauseCount, Series, Summary};
use crate::time::spoken;

#[derive(Serialize)]
pub struct Comparison {
    /// In the order of the later run, and then those that it lacks.
    pub series: Vec<SeriesChange>,
    /// The causes whose counts differ.
    pub diagnoses: Vec<CauseChange>,
    /// Why the two may not be comparable.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct SeriesChange {
    pub kind: String,
    pub name: String,
    /// 0 where a run lacks the series, and then it has no `figures`.
    pub before_count: u64,
    pub after_count: u64,
    /// In one of the runs, other times of this name may be in the overflow series.
    pub partial: bool,
    pub figures: BTreeMap<Statistic, Change>,
}

#[derive(Serialize)]
pub struct Change {
    pub before: Estimate,
    pub after: Estimate,
    /// `None` if it grew from nothing.
    pub percent: Option<f64>,
    pub enough_samples: bool,
    /// The two ranges do not overlap.
    pub beyond_chance: bool,
}

#[derive(Serialize)]
pub struct CauseChange {
    pub rule: String,
    pub cause: String,
    pub severity: String,
    pub before_count: u64,
    pub after_count: u64,
}

impl Comparison {
    pub fn of(before: &Summary, after: &Summary) -> Self {
        let [earlier, later] =
            [before, after].map(|run| run.latency.series.iter().filter(|it| it.count > 0));
        let by_name: HashMap<_, _> = earlier.clone().map(|it| ((&it.kind, &it.name), it)).collect();
        let kept: HashSet<_> = later.clone().map(|it| (&it.kind, &it.name)).collect();
        let gone = earlier.filter(|it| !kept.contains(&(&it.kind, &it.name)));
        let series = later
            .map(|it| SeriesChange::of(it, by_name.get(&(&it.kind, &it.name)).copied(), Some(it)))
            .chain(gone.map(|it| SeriesChange::of(it, Some(it), None)));
        Self {
            series: series.collect(),
            diagnoses: causes(before, after),
            notes: notes(before, after),
        }
    }
}

impl SeriesChange {
    fn of(named: &Series, before: Option<&Series>, after: Option<&Series>) -> Self {
        let figures = before.zip(after).into_iter().flat_map(|(before, after)| {
            Statistic::ALL.map(|statistic| (statistic, Change::of(before, after, statistic)))
        });
        Self {
            kind: named.kind.clone(),
            name: named.name.clone(),
            before_count: before.map_or(0, |it| it.count),
            after_count: after.map_or(0, |it| it.count),
            partial: before.into_iter().chain(after).any(|it| it.partial),
            figures: figures.collect(),
        }
    }

    pub fn fewest_samples(&self) -> u64 {
        self.before_count.min(self.after_count)
    }
}

impl Change {
    fn of(before: &Series, after: &Series, statistic: Statistic) -> Self {
        let enough_samples = before.count.min(after.count) >= statistic.samples_needed();
        let [before, after] = [before, after].map(|series| Estimate::of(series, statistic));
        let grown = after.ns as f64 - before.ns as f64;
        let percent =
            if grown == 0.0 { 0.0 } else { (grown / before.ns as f64 * 1e4).round() / 100.0 };
        let is_apart = after.low_ns > before.high_ns || after.high_ns < before.low_ns;
        Self {
            before,
            after,
            percent: percent.is_finite().then_some(percent),
            enough_samples,
            beyond_chance: enough_samples && is_apart,
        }
    }
}

fn causes(before: &Summary, after: &Summary) -> Vec<CauseChange> {
    let mut counts = BTreeMap::<_, [u64; 2]>::new();
    for (position, run) in [before, after].into_iter().enumerate() {
        for CauseCount { rule, cause, severity, count } in &run.diagnoses {
            let sum = &mut counts.entry((rule, cause, severity)).or_default()[position];
            *sum = sum.saturating_add(*count);
        }
    }
    let changed = counts.into_iter().filter(|(_, [before, after])| before != after);
    let changes = changed.map(|((rule, cause, severity), [before_count, after_count])| {
        let [rule, cause, severity] = [rule, cause, severity].map(String::clone);
        CauseChange { rule, cause, severity, before_count, after_count }
    });
    changes.collect()
}

fn notes(before: &Summary, after: &Summary) -> Vec<String> {
    let mut notes = Vec::new();
    for (run, when) in [(before, "before"), (after, "after")] {
        if run.latency.series.is_empty() {
            notes.push(format!("the run {when} timed nothing"));
        }
        if run.latency.partial {
            notes.push(format!(
                "the run {when} is partial: some traffic was not analysed, and so not timed"
            ));
        }
    }
    let warm_ups = [before, after].map(|run| run.latency.warm_up_ms);
    if warm_ups[0] != warm_ups[1] {
        let [before, after] = warm_ups
            .map(|ms| if ms == 0 { "none".into() } else { spoken(Duration::from_millis(ms)) });
        notes.push(format!("the warm-ups differ: {before} before, and {after} after"));
    }
    notes
}
