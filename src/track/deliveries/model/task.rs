//! A history in the model's units: time counts in AckWaits, and ends at zero.

use std::collections::HashMap;
use std::time::Duration;

use super::job::History;
use super::likelihood::{Observation, median};
use crate::time::Time;

#[derive(Clone, Copy)]
pub struct Task {
    /// Minus infinity if that was not seen.
    pub arrived: f64,
    pub answered: Option<f64>,
    /// The earliest answer to a later delivery, or infinity.
    pub overtaken: f64,
    pub is_copy: bool,
    /// For a copy, the position of the message's first delivery.
    pub original: Option<usize>,
    pub is_extended: bool,
    /// Unanswered, like an earlier delivery of the same message that was passed over.
    pub is_ignored_again: bool,
}

impl Task {
    pub fn is_passed_over(&self) -> bool {
        self.is_ignored_again || (self.answered.is_none() && self.overtaken.is_finite())
    }
}

pub struct Tasks {
    pub all: Vec<Task>,
    /// The positions of those that were answered, in the order of their answers.
    pub answered: Vec<usize>,
    /// For each of those, by how many places it was answered ahead of its turn.
    pub leads: Vec<usize>,
    /// Nothing is known of what the workers did before this.
    pub since: Option<f64>,
    pub pull: Option<(f64, f64)>,
}

impl Tasks {
    pub fn of(history: &History, wait: Duration) -> Self {
        let now = history.now;
        let scaled = |time: Time| {
            ((time - now).as_secs_f64() - (now - time).as_secs_f64()) / wait.as_secs_f64()
        };
        let firsts = history.jobs.iter().enumerate().filter(|(_, job)| job.count == 1);
        let firsts = HashMap::<_, _>::from_iter(firsts.map(|(at, job)| (job.sequence, at)));
        let mut all = Vec::from_iter(history.jobs.iter().map(|job| Task {
            arrived: if job.is_arrival_seen() { scaled(job.arrived) } else { f64::NEG_INFINITY },
            answered: job.is_answered().then(|| scaled(job.answered)),
            overtaken: f64::INFINITY,
            is_copy: job.count > 1,
            original: firsts.get(&job.sequence).copied().filter(|_| job.count > 1),
            is_extended: job.is_extended,
            is_ignored_again: false,
        }));
        let mut earliest = f64::INFINITY;
        for task in all.iter_mut().rev() {
            task.overtaken = earliest;
            earliest = task.answered.map_or(earliest, |at| at.min(earliest));
        }
        let mut ignored = Vec::new();
        for (task, job) in all.iter_mut().zip(&history.jobs).filter(|(_, job)| !job.is_answered()) {
            task.is_ignored_again = ignored.contains(&job.sequence);
            if task.is_passed_over() && !task.is_ignored_again {
                ignored.push(job.sequence);
            }
        }
        let mut answered = Vec::from_iter((0..all.len()).filter(|&at| all[at].answered.is_some()));
        let in_line = answered.clone();
        answered.sort_by_key(|&at| history.jobs[at].answered);
        let lead = |(turn, at): (usize, &usize)| {
            in_line.partition_point(|it| it < at).saturating_sub(turn)
        };
        let leads = answered.iter().enumerate().map(lead).collect();
        let pull = history.pull.map(|(sent, ended)| (scaled(sent), scaled(ended)));
        Self { all, answered, leads, since: history.since.map(scaled), pull }
    }

    /// Whether the handler is one that sends `+WPI`.
    pub fn has_progress(&self) -> bool {
        self.all.iter().any(|task| task.is_extended)
    }

    /// Sizes of a pool that the answers point to: as many as were acked at once before any had to
    /// wait, and one more than the most that were passed by another.
    pub fn suggested_pools(&self) -> [usize; 2] {
        let is_prompt = |at: &&usize| {
            let task = &self.all[**at];
            task.answered.is_some_and(|it| !Observation::has_waited(it - task.arrived))
        };

        [
            self.answered.iter().take_while(is_prompt).count(),
            self.leads.iter().max().map_or(1, |lead| lead + 1),
        ]
    }

    /// The median time from a delivery to its answer.
    pub fn usual_latency(&self) -> Option<f64> {
        let latencies = self.all.iter().filter_map(|task| Some(task.answered? - task.arrived));
        median(&mut Vec::from_iter(latencies.filter(|latency| latency.is_finite())))
    }

    /// The mean time from one answer to the next.
    pub fn pace(&self) -> Option<f64> {
        let at = |position: &usize| self.all[*position].answered;
        let span = at(self.answered.last()?)? - at(self.answered.first()?)?;
        (self.answered.len() > 1).then(|| span / (self.answered.len() - 1) as f64)
    }
}
