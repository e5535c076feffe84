//! Puts a holder's history to the model, and says how far the answer can be trusted.

use std::time::Duration;

use super::ledger::Ledger;
use super::model::fit::Explanation;
use super::model::job::{History, Job};
use super::pending::AckState;
use super::work_log::MOST_JOBS;
use crate::time::Time;
use crate::track::base::coverage::Direction;

/// How many pending messages are searched for the holder's, from the oldest on.
const LONGEST_SEARCH: usize = 4096;
/// `likely` promises 19 in 20, and the model is only roughly how clients work.
const CLEAR: f64 = 0.98;

/// What the holder has answered lately and has yet to answer, with `subject` among it.
pub fn history_of(now: Time, ledger: &Ledger, index: u32, subject: &Job) -> History {
    let holder = ledger.holder(index);
    let pending = ledger.pending.iter().take(LONGEST_SEARCH);
    let held = pending.filter(|held| held.holder == index && held.state == AckState::Waiting);
    let unanswered =
        holder.log.superseded().copied().chain(held.map(|held| held.job()).take(MOST_JOBS));
    // After a gap, a delivery that looks unanswered may not be.
    let read_since = holder.client.coverage.unbroken_since(Direction::FromClient).min(now);
    let mut unanswered = Vec::from_iter(
        unanswered.filter(|job| !holder.log.is_stale(job) && job.arrived >= read_since),
    );
    // Those further back are beyond the reach of any pool that is tried.
    unanswered.sort_by_key(|job| job.behind(subject.place));
    unanswered.truncate(MOST_JOBS);
    let is_subject = |job: &Job| {
        job.sequence == subject.sequence
            && (job.place == subject.place
                || (job.is_answered()
                    && job.answered == subject.answered
                    && job.count == subject.count))
    };
    let mut jobs = Vec::from_iter(holder.log.answered().copied().chain(unanswered));
    if let Some(logged) = jobs.iter().position(is_subject) {
        jobs.remove(logged);
    }
    jobs.sort_by_key(|job| job.behind(subject.place));
    let position = jobs.partition_point(|job| job.behind(subject.place) < 0);
    jobs.insert(position, *subject);
    let since = holder.log.since().max(holder.joined_midway());
    History { jobs, subject: position, since, now, pull: None }
}

/// Whether some of the answers are to deliveries that were not seen, so that the history begins
/// in the middle of a busy period. Only the ends of one tell acking first from acking last.
pub fn begins_midway(history: &History) -> bool {
    history.jobs.iter().any(|job| !job.is_arrival_seen())
}

/// Whether one cause stands out from the rest.
pub fn stands_out(best: &Explanation) -> bool {
    best.probability >= CLEAR && !best.is_erratic
}

/// A fit takes up to a millisecond under the account's lock, so a consumer gets only so many.
#[derive(Default)]
pub struct FitAllowance {
    renewed: Time,
    spent: u32,
}

impl FitAllowance {
    const FITS: u32 = 4;
    const PERIOD: Duration = Duration::from_millis(50);

    /// The error says when to ask again.
    pub fn take(&mut self, now: Time) -> Result<(), Time> {
        if now - self.renewed >= Self::PERIOD {
            *self = Self { renewed: now, spent: 0 };
        }
        if self.spent == Self::FITS {
            return Err(self.renewed + Self::PERIOD);
        }
        self.spent += 1;
        Ok(())
    }
}
