//! The order in which a run does a plan's tasks and steps.

use std::time::Duration;

use ahash::AHashSet;

use super::fixes::Fix;
use crate::replay::script::{Event, StepId};
use crate::replay::setup::{Plan, Task};
use crate::time::Time;

/// Messages that were stored this close together are published at once, so that a waiting pull
/// finds them together, as it did.
const BURST: Duration = Duration::from_millis(20);

/// A task or a step, by its place in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Item {
    TimedTask(usize),
    Step(StepId),
}

/// How one run departs from the plan.
#[derive(Clone, Default)]
pub struct Variation {
    pub fixes: Vec<Fix>,
    /// Neither done nor waited for.
    pub left_out: AHashSet<Item>,
    /// When it ends, if that is before the script does.
    pub until: Option<Time>,
}

impl Variation {
    /// What is to be done or awaited, in order, and when. Connections that are older than the
    /// capture come before its first step.
    pub fn timeline(&self, plan: &Plan) -> Vec<(Time, Item)> {
        let tasks = plan.tasks.iter().enumerate().map(|(id, it)| (it.at, Item::TimedTask(id)));
        let before_start = plan.script.start() - Duration::from_nanos(1);
        let steps = plan.script.steps.iter().enumerate().map(|(id, step)| {
            let is_older = matches!(step.event, Event::Opened) && plan.roles[step.lane].needs_login;
            (if is_older { before_start } else { step.time }, Item::Step(id))
        });
        let is_kept = |(time, item): &(Time, Item)| {
            !self.left_out.contains(item) && self.until.is_none_or(|until| *time <= until)
        };
        let mut timeline = Vec::from_iter(tasks.chain(steps).filter(is_kept));
        timeline.sort_unstable();
        timeline
    }
}

/// The timeline in single items, but for bursts of messages to store.
pub fn in_bursts<'a>(timeline: &'a [(Time, Item)], plan: &Plan) -> Vec<&'a [(Time, Item)]> {
    const LARGEST: usize = 256;
    let account = |item| match item {
        Item::TimedTask(id) => Some(&plan.tasks[id])
            .filter(|it| matches!(it.task, Task::Store { .. }))
            .map(|it| it.account),
        Item::Step(_) => None,
    };
    let bursts = timeline.chunk_by(|(earlier, one), (later, other)| {
        account(*one).is_some() && account(*one) == account(*other) && *later - *earlier < BURST
    });
    bursts.flat_map(|burst| burst.chunks(LARGEST)).collect()
}
