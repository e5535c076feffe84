//! Reports why a message came back, and counts the messages that follow it for the same reason.

use super::context::ConsumerContext;
use super::event::{AckFinding, RedeliveryTrace, Verdict};
use super::holder::Episode;
use super::inquiry::Inquiry;
use super::ledger::Ledger;
use super::model::fit::Cause;
use crate::time::Time;

/// Closes an inquiry. A verdict on timing begins an episode.
pub fn decide(
    cx: &mut ConsumerContext<'_>,
    ledger: &mut Ledger,
    index: u32,
    inquiry: Inquiry,
    mut verdict: Verdict,
) {
    let Inquiry { mut trace, wait, .. } = inquiry;
    let Verdict::Fitted { explanation, is_clear } = &mut verdict else {
        ledger.holder_mut(index).is_departure_told = true;
        return report(cx, ledger, index, verdict, &mut trace);
    };
    if explanation.cause == Cause::NeverAcked {
        ledger.holder_mut(index).is_departure_told = true;
        return report(cx, ledger, index, verdict, &mut trace);
    }
    // The work that it waited for may have begun well before the delivery.
    *is_clear &= ledger.holder(index).covers(trace.delivered - wait..cx.now);
    // A consumer's clients mostly run the same code, so a verdict that contradicts another's is
    // only a guess, and a guess adds nothing to it.
    let episodes = ledger.holders.iter().filter_map(|holder| holder.episode.as_deref());
    let mut episodes = episodes.filter(|episode| episode.covers(trace.delivered));
    *is_clear &= !episodes.clone().any(|episode| disagree(episode.verdict, explanation.cause));
    let is_news = *is_clear || trace.told.is_some() || episodes.next().is_none();
    if is_news {
        report(cx, ledger, index, verdict, &mut trace);
    }
    let (decided, last_copy) = (cx.now, cx.now);
    ledger.holder_mut(index).episode =
        Some(Box::new(Episode { verdict, trace, wait, decided, last_copy, ended: None }));
}

/// Whether one has the handler ack first, and the other last.
fn disagree(verdict: Verdict, cause: Cause) -> bool {
    let Verdict::Fitted { explanation, .. } = verdict else { return false };
    matches!(
        (explanation.cause, cause),
        (Cause::AckBeforeWork, Cause::SlowHandler) | (Cause::SlowHandler, Cause::AckBeforeWork)
    )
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
    ledger.raise(cx, index, AckFinding::Redelivered(verdict, Box::new(trace.clone())));
    trace.told = Some(verdict);
}

/// Counts a copy in its holder's episode, if that covers a message which the holder has had
/// `since` then. A message `is_new` at its first copy.
pub fn join_episode(
    cx: &mut ConsumerContext<'_>,
    ledger: &mut Ledger,
    index: u32,
    since: Time,
    is_new: bool,
) -> bool {
    let episode = ledger.holder_mut(index).episode.as_mut();
    let Some(episode) = episode.filter(|episode| episode.covers(since)) else { return false };
    episode.last_copy = cx.now;
    episode.trace.others += u64::from(is_new);
    if is_new && is_milestone(episode.trace.others) {
        let what = AckFinding::Redelivered(episode.verdict, Box::new(episode.trace.clone()));
        episode.trace.told = Some(episode.verdict);
        ledger.raise(cx, index, what);
    }
    true
}

/// An episode that goes on is reported again at 100, 1,000, 10,000 messages and so on.
fn is_milestone(count: u64) -> bool {
    count >= 100 && count == 10u64.pow(count.ilog10())
}
