//! Reports why a message came back, and counts the messages that follow it for the same reason.

use super::case::Case;
use super::context::ConsumerContext;
use super::event::{AckFinding, RedeliveryTrace, Verdict};
use super::holder::Episode;
use super::ledger::Ledger;
use super::pending::{CopyRole, PendingAck};

/// Closes a case. A verdict on timing begins an episode.
pub fn decide(
    cx: &mut ConsumerContext<'_>,
    ledger: &mut Ledger,
    index: u32,
    case: Case,
    verdict: Verdict,
) {
    let Case { mut trace, wait, .. } = case;
    // The ack just before the delivery tells an early ack from a slow handler.
    let is_covered = ledger.holder(index).covers(trace.delivered - wait..cx.now);
    let verdict = if is_covered { verdict } else { verdict.hedged() };
    report(cx, ledger, index, verdict, &mut trace);
    let holder = ledger.holder_mut(index);
    if matches!(verdict, Verdict::HolderLeft | Verdict::NeverAcked { .. }) {
        holder.is_departure_told = true;
    } else {
        let (decided, last_copy) = (cx.now, cx.now);
        holder.episode =
            Some(Box::new(Episode { verdict, trace, wait, decided, last_copy, ended: None }));
    }
}

pub fn report(
    cx: &mut ConsumerContext<'_>,
    ledger: &Ledger,
    index: u32,
    verdict: Verdict,
    trace: &mut RedeliveryTrace,
) {
    let holder = ledger.holder(index);
    trace.left = holder.left();
    trace.was_dropped = holder.was_dropped();
    trace.never_acks = holder.last_sign.is_none() && trace.late.is_none();
    trace.ignored_body = holder.sent_ignored_body;
    cx.raise(ledger.snapshot(index), AckFinding::Redelivered(verdict, trace.clone()));
}

/// Counts a message that came back in its holder's episode, if that covers it.
pub fn join_episode(
    cx: &mut ConsumerContext<'_>,
    ledger: &mut Ledger,
    before: &PendingAck,
) -> bool {
    let episode = ledger.holder_mut(before.holder).episode.as_mut();
    let Some(episode) = episode.filter(|episode| episode.covers(before)) else { return false };
    let is_new = before.role == CopyRole::No;
    episode.last_copy = cx.now;
    episode.trace.others += u64::from(is_new);
    if is_new && is_milestone(episode.trace.others) {
        let what = AckFinding::Redelivered(episode.verdict, episode.trace.clone());
        cx.raise(ledger.snapshot(before.holder), what);
    }
    true
}

/// An episode that goes on is reported again at 100, 1,000, 10,000 messages and so on.
fn is_milestone(count: u64) -> bool {
    count >= 100 && count == 10u64.pow(count.ilog10())
}
