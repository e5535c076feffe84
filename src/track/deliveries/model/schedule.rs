//! What a hypothesis about a client implies: when each job began and ended.
//!
//! ```text
//! acks last:   start = max(arrival, a worker's previous answer)    end = its own answer
//! acks first:  start = its own answer                              end = that worker's next answer
//! ```

use std::collections::VecDeque;

use super::likelihood::Observation;
use super::task::{Task, Tasks};

/// A few answers may come before their turn, since threads race. More refute the hypothesis.
const MOST_OUT_OF_TURN: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Hypothesis {
    pub acks_first: bool,
    /// `None` if every message is begun as it arrives.
    pub workers: Option<usize>,
    /// It knows a copy, and answers it without doing the work again.
    pub skips_copies: bool,
    /// A message that was passed over has been dropped, and occupies no worker.
    pub drops: bool,
    /// The library hands over what a pull has brought only when that ends.
    pub waits_for_pull: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Span {
    /// `None` while it waits in line.
    pub start: Option<f64>,
    /// Zero, which is now, while it goes on. `None` if the hypothesis does not fix it.
    pub end: Option<f64>,
    /// It began at some time before the history, whose beginning stands in for its start.
    pub is_cut_short: bool,
}

impl Span {
    pub fn length(&self) -> Option<f64> {
        Some((self.end? - self.start?).max(0.0))
    }
}

pub struct Schedule {
    /// One for each task.
    pub spans: Vec<Span>,
    pub observations: Vec<Observation>,
}

impl Schedule {
    /// For a copy, how long the work on the same message took before.
    fn earlier_work(&self, task: &Task, tasks: &Tasks) -> Option<f64> {
        let original = task.original.filter(|at| tasks.all[*at].answered.is_some())?;
        Some(self.spans[original]).filter(|span| !span.is_cut_short)?.length()
    }
}

impl Hypothesis {
    /// `None` if the answers cannot have come about this way.
    pub fn schedule(&self, tasks: &Tasks) -> Option<Schedule> {
        let spans = vec![Span::default(); tasks.all.len()];
        let mut schedule = Schedule { spans, observations: Vec::with_capacity(tasks.all.len()) };
        if self.acks_first {
            self.ack_first(tasks, &mut schedule)?;
        } else {
            self.ack_last(tasks, &mut schedule)?;
        }
        Some(schedule)
    }

    /// When the application could first have had it.
    fn available(&self, task: &Task, tasks: &Tasks) -> f64 {
        match tasks.pull {
            Some((sent, ended)) if self.waits_for_pull && task.arrived >= sent => {
                task.arrived.max(ended)
            }
            _ => task.arrived,
        }
    }

    fn ack_last(&self, tasks: &Tasks, schedule: &mut Schedule) -> Option<()> {
        // When each worker that has had a job is free again, soonest first.
        let mut free = VecDeque::new();
        let mut out_of_turn = 0;
        for (position, task) in tasks.all.iter().enumerate() {
            let is_full = self.workers == Some(free.len());
            let turn = if is_full { free.pop_front() } else { None };
            let mut start = self.available(task, tasks).max(turn.unwrap_or(f64::NEG_INFINITY));
            // It may have waited for a job from before the history.
            let mut is_start_unknown = turn.is_none()
                && (start.is_infinite() || (self.workers.is_some() && tasks.since > Some(start)));
            if is_start_unknown {
                let since = tasks.since.or(task.answered).unwrap_or(0.0);
                // One that others have passed was reached about as soon as they are.
                let is_left_behind =
                    start.is_finite() && task.overtaken < task.answered.unwrap_or(f64::INFINITY);
                let reached =
                    is_left_behind.then(|| tasks.usual_latency()).flatten().map(|it| start + it);
                let reached = reached.filter(|reached| *reached < since);
                (start, is_start_unknown) = (reached.unwrap_or(since), reached.is_none());
            }
            let may_skip = task.is_copy && self.skips_copies;
            let is_dropped = self.drops && task.is_passed_over();
            let (observation, released) = match task.answered {
                Some(_) if start > 0.0 => return None,
                None if start > 0.0 => (None, f64::INFINITY),
                Some(at) if is_start_unknown => (Some(Observation::Remainder(at - start)), at),
                Some(at) => {
                    out_of_turn += usize::from(at < start);
                    let earlier = schedule.earlier_work(task, tasks);
                    (Some(Observation::Took { work: at - start, earlier, may_skip }), at.max(start))
                }
                None if is_dropped => {
                    ((!task.is_ignored_again).then_some(Observation::Dropped(-start)), start)
                }
                None => (Some(Observation::Lasts(-start)), f64::INFINITY),
            };
            if out_of_turn > MOST_OUT_OF_TURN {
                return None;
            }
            if start <= 0.0 {
                let end = (!is_dropped).then(|| task.answered.unwrap_or(0.0));
                schedule.spans[position] =
                    Span { start: Some(start), end, is_cut_short: is_start_unknown };
            }
            schedule.observations.extend(observation);
            if self.workers.is_some() {
                free.insert(free.partition_point(|at| *at <= released), released);
            }
        }
        Some(())
    }

    fn ack_first(&self, tasks: &Tasks, schedule: &mut Schedule) -> Option<()> {
        // Workers race, but none gets further ahead than there are workers.
        let workers = self.workers?;
        if tasks.leads.iter().filter(|lead| **lead >= workers).count() > MOST_OUT_OF_TURN {
            return None;
        }
        let mut last_answer = f64::NEG_INFINITY;
        // Each busy worker's job and its start, in the order in which they are expected to end.
        let mut busy = VecDeque::<(usize, f64)>::new();
        let is_skipped = |at: usize| self.skips_copies && tasks.all[at].is_copy;
        let waiting = (0..tasks.all.len()).filter(|&at| tasks.all[at].answered.is_none());
        for at in tasks.answered.iter().copied().chain(waiting) {
            let task = &tasks.all[at];
            if task.is_passed_over() {
                schedule.spans[at].start = Some(task.arrived);
                schedule.observations.extend((!task.is_ignored_again).then_some(Observation::Lost));
                continue;
            }
            let (time, is_over) = (task.answered.unwrap_or(0.0), task.answered.is_some());
            let lag = time - task.arrived;
            let previous = if self.workers == Some(busy.len()) { busy.pop_front() } else { None };
            let observation = match (previous, tasks.since) {
                (Some((_, f64::INFINITY)), _) => break,
                (Some((before, began)), _) if is_skipped(before) => {
                    Observation::AfterCopy { lag, work: time - began, is_over }
                }
                (Some((before, began)), _) => {
                    let work = time - began;
                    schedule.spans[before].end = Observation::has_waited(lag).then_some(time);
                    let rivals =
                        busy.iter().take_while(|(_, it)| Observation::is_abreast(it - began, work));
                    let earlier = schedule.earlier_work(&tasks.all[before], tasks);
                    Observation::Taken { lag, work, earlier, workers: 1 + rivals.count(), is_over }
                }
                (None, Some(since)) => {
                    Observation::TakenFirst { lag, remainder: time - since, is_over }
                }
                (None, None) if lag >= 1.0 => return None,
                // What delays one of a burst of acks delays those behind it too.
                (None, None) => Observation::Prompt { lag: lag.min(time - last_answer), is_over },
            };
            schedule.observations.push(observation);
            if task.overtaken < time {
                schedule.observations.push(Observation::Overtaken(time - task.overtaken));
            }
            (schedule.spans[at].start, last_answer) =
                (task.answered, task.answered.unwrap_or(last_answer));
            match task.answered {
                Some(time) if is_skipped(at) => busy.push_front((at, time)),
                time => busy.push_back((at, time.unwrap_or(f64::INFINITY))),
            }
        }
        Some(())
    }
}
