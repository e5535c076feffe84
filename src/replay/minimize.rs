//! Leaves out connections and operations for as long as a fault still shows.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::findings::Fault;
use super::playback::{Item, Variation};
use super::script::{Event, Op, Script};
use super::setup::Task;
use super::trial::{Harness, Trial};
use crate::prose::counted;
use crate::wire::jetstream::header;

/// Runs mostly wait, so up to this many scratch servers work side by side, as memory allows.
const SIDE_BY_SIDE: usize = 4;
/// The end is tried at these distances from the fault, for a verdict that needs some aftermath.
const AFTERMATHS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

pub struct Minimum {
    pub traffic: Script,
    /// Whether every operation that is left was found to be needed.
    pub is_complete: bool,
}

/// Items that are left out together.
type Unit = Vec<Item>;

struct Search<'a> {
    harness: &'a Harness,
    fault: &'a Fault,
    /// What a smaller run may show besides.
    tolerated: &'a [Fault],
    variation: Variation,
    best: Option<Trial>,
    stop: CancellationToken,
    progress: &'a ProgressBar,
}

/// `whole` is a run of everything, which shows `fault`.
pub async fn minimize(
    harness: &Harness,
    fault: &Fault,
    whole: Trial,
    limit: Duration,
    progress: &ProgressBar,
) -> Result<Minimum> {
    let stop = harness.interrupt.child_token();
    let (variation, tolerated) = (Variation::default(), &whole.faults);
    let mut search =
        Search { harness, fault, tolerated, variation, best: None, stop: stop.clone(), progress };
    let timer = async {
        tokio::time::sleep(limit).await;
        stop.cancel();
        std::future::pending().await
    };
    let is_complete = tokio::select! {
        outcome = search.run() => outcome.map(|()| true).or_else(|error| {
            ensure!(stop.is_cancelled() && !harness.interrupt.is_cancelled(), error);
            Ok(false)
        })?,
        never = timer => never,
    };
    let best = search.best;
    Ok(Minimum { traffic: best.unwrap_or(whole).played.transcript, is_complete })
}

impl Search<'_> {
    async fn run(&mut self) -> Result<()> {
        let script = &self.harness.plan.script;
        for until in AFTERMATHS.map(|aftermath| self.fault.diagnosis.time + aftermath) {
            if until < script.end && self.variation.until.is_none() {
                self.try_each(vec![Variation { until: Some(until), ..Variation::default() }])
                    .await?;
            }
        }
        let mut connections = vec![Unit::new(); script.connections.len()];
        for (id, step) in script.steps.iter().enumerate() {
            connections[step.lane].push(Item::Step(id));
        }
        self.leave_out(connections).await?;
        self.leave_out(self.batches()).await?;
        // An operation may have been needed only by one that has gone since.
        loop {
            let operations = self.operations();
            self.leave_out(operations.iter().map(|item| vec![*item]).collect()).await?;
            if self.operations().len() == operations.len() {
                return Ok(());
            }
        }
    }

    /// A batch that lacks some of its messages is a fault of its own, so each is tried whole.
    fn batches(&self) -> Vec<Unit> {
        let mut batches = BTreeMap::<_, Unit>::new();
        for item in self.operations() {
            let Item::Step(id) = item else { continue };
            let step = &self.harness.plan.script.steps[id];
            if let Some(batch) = step.published().and_then(|it| it.header(header::BATCH_ID)) {
                batches.entry((step.lane, batch)).or_default().push(item);
            }
        }
        batches.into_values().collect()
    }

    /// The operations and tasks that are still played, but for handshakes and set-up calls.
    fn operations(&self) -> Vec<Item> {
        let plan = &self.harness.plan;
        let is_optional = |item: &Item| match *item {
            Item::TimedTask(id) => !matches!(plan.tasks[id].task, Task::Call(_)),
            Item::Step(id) => {
                let is_operation = |op: &Op| !matches!(op, Op::Connect(_) | Op::Ping | Op::Pong);
                matches!(&plan.script.steps[id].event, Event::Sent(op) if is_operation(op))
            }
        };
        let items = self.variation.timeline(plan).into_iter().map(|(_, item)| item);
        items.filter(is_optional).collect()
    }

    /// Tries to do without groups of units, and halves each group that is needed.
    async fn leave_out(&mut self, units: Vec<Unit>) -> Result<()> {
        let mut groups = VecDeque::from(if units.len() == 1 { vec![units] } else { halves(units) });
        let room =
            self.harness.limits.memory / (SIDE_BY_SIDE * self.harness.plan.script.weight.max(1));
        let width =
            if self.harness.destination.is_scratch() { room.clamp(1, SIDE_BY_SIDE) } else { 1 };
        while !groups.is_empty() {
            let tried = Vec::from_iter(groups.drain(..width.min(groups.len())));
            let without = |group: &Vec<Unit>| {
                let mut variation = self.variation.clone();
                variation.left_out.extend(group.iter().flatten().copied());
                variation
            };
            let verdicts = self.try_each(tried.iter().map(without).collect()).await?;
            let (needless, needed): (Vec<_>, Vec<_>) =
                tried.into_iter().zip(verdicts).partition(|(_, it)| *it);
            groups.extend(needed.into_iter().flat_map(|(group, _)| halves(group)));
            // The first is gone. That the others can go as well has yet to be shown.
            let others = Vec::from_iter(needless.into_iter().skip(1).flat_map(|(group, _)| group));
            if !others.is_empty() {
                groups.push_front(others);
            }
        }
        Ok(())
    }

    /// Says which variations show the fault and nothing new, and goes on from the first that does.
    async fn try_each(&mut self, variations: Vec<Variation>) -> Result<Vec<bool>> {
        let hidden = ProgressBar::hidden();
        let trials =
            join_all(variations.iter().map(|it| self.harness.run(it, &self.stop, &hidden))).await;
        let mut verdicts = Vec::new();
        for (variation, trial) in variations.into_iter().zip(trials) {
            let trial = trial?;
            let holds = trial
                .faults
                .iter()
                .any(|it| it.is(self.fault) && it.is_problem() == self.fault.is_problem())
                && trial.problems_beyond(self.tolerated).next().is_none();
            if holds && !verdicts.contains(&true) {
                self.adopt(variation, trial);
            }
            verdicts.push(holds);
        }
        Ok(verdicts)
    }

    fn adopt(&mut self, mut variation: Variation, trial: Trial) {
        // Waiting again for what did not come would only cost time.
        let steps = self.harness.plan.script.steps.iter().zip(&trial.played.played).enumerate();
        let missed =
            steps.filter(|(_, (step, played))| step.received().is_some() && played.is_none());
        variation.left_out.extend(missed.map(|(id, _)| Item::Step(id)));
        let left = counted(trial.played.transcript.operations(), "operation");
        self.progress.set_message(format!("minimizing: {left} left"));
        (self.variation, self.best) = (variation, Some(trial));
    }
}

/// Nothing, for a group that cannot be split.
fn halves(mut group: Vec<Unit>) -> Vec<Vec<Unit>> {
    let second = group.split_off(group.len() / 2);
    if group.is_empty() { Vec::new() } else { vec![group, second] }
}
