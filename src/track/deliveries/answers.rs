//! Finds the delivery that an ack, a NAK or a `+TERM` answers, and logs it with its holder.

use super::ack::ClientAck;
use super::ledger::Ledger;
use super::model::job::Job;
use super::pending::{AckState, PendingAck};
use super::work_log::is_for;
use crate::time::Time;

/// `held` is the message as it was before the answer, which the holder `by` sent.
#[inline]
pub fn log_answer(
    now: Time,
    ledger: &mut Ledger,
    by: u32,
    ack: &ClientAck,
    held: Option<&PendingAck>,
) {
    let is_latest = |held: &PendingAck| match ack.count {
        Some(count) => count == u64::from(held.count),
        None => held.holder == by && !ledger.holder(by).log.has_superseded(),
    };
    match held {
        Some(held) if held.state == AckState::Waiting && is_latest(held) => {
            ledger.log(held.holder, Job { answered: now, ..held.job() });
        }
        _ => log_other_answer(now, ledger, by, ack, held),
    }
}

#[cold]
fn log_other_answer(
    now: Time,
    ledger: &mut Ledger,
    by: u32,
    ack: &ClientAck,
    held: Option<&PendingAck>,
) {
    let waiting = held.filter(|held| held.state == AckState::Waiting);
    let log = &mut ledger.holder_mut(by).log;
    let job = match log.take_superseded(ack) {
        Some(job) => job,
        None => match waiting.filter(|held| {
            held.holder == by && ack.count.is_none() && (held.count == 1 || !log.has_overflowed())
        }) {
            Some(held) => return ledger.log(by, Job { answered: now, ..held.job() }),
            // Some handlers ack what their library then acks again.
            None if ack.count.is_some()
                && log.answered().next_back().is_some_and(|last| is_for(ack, last)) =>
            {
                return;
            }
            None => unlogged(ack, waiting, log.furthest()),
        },
    };
    ledger.log(by, Job { answered: now, ..job });
    // The message is settled, yet its latest copy is still in somebody's line.
    if let Some(held) = waiting.filter(|_| ack.kind.settles()) {
        ledger.supersede(held);
    }
}

/// A delivery that was not seen, or for which the log had no room. It is taken to have had its turn.
fn unlogged(ack: &ClientAck, held: Option<&PendingAck>, place: u32) -> Job {
    let first =
        held.filter(|held| ack.count == Some(1) && held.count == u32::from(held.unanswered));
    Job {
        sequence: ack.sequence,
        arrived: first.map_or(Time::MIN, |held| held.first),
        answered: Time::MAX,
        place,
        // It may well have been a copy.
        count: Job::count_of(ack.count.unwrap_or(2)),
        is_extended: false,
    }
}

/// An ack of all up to a sequence ends one job, which began with the `oldest` that it has settled.
pub fn log_cumulative_ack(
    now: Time,
    ledger: &mut Ledger,
    by: u32,
    ack: &ClientAck,
    oldest: Option<&PendingAck>,
) {
    let log = &mut ledger.holder_mut(by).log;
    let earlier =
        if log.has_superseded() { log.take_superseded_through(ack.sequence) } else { None };
    if let Some(job) = earlier.or(oldest.filter(|held| held.holder == by).map(PendingAck::job)) {
        ledger.log(by, Job { answered: now, ..job });
    }
}
