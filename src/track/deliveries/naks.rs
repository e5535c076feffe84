//! What a NAK does to a pending message, and NAKs that go round in a loop.

use super::ack::ClientAck;
use super::context::ConsumerContext;
use super::event::{AckFinding, NakLoop};
use super::ledger::Ledger;
use super::max_deliver::MaxDeliverWatch;
use super::pending::{AckState, CopyRole, PendingAck};
use crate::track::base::thresholds::SETTLING;

pub fn apply_nak(
    cx: &mut ConsumerContext<'_>,
    ledger: &mut Ledger,
    held: &PendingAck,
    nak: &ClientAck,
    is_delayed: bool,
) {
    let count = nak.count.unwrap_or(held.count.into());
    let is_last = ledger.settings.as_ref().is_some_and(|it| it.is_last_attempt(held.count.into()));
    let Some(entry) = ledger.pending.get_mut(held.sequence) else { return };
    if count > held.count.into() || held.state != AckState::Waiting {
        return;
    }
    // One that is analysed after the copy that it asked for says nothing of that copy.
    if count < held.count.into() && cx.now < held.delivered + SETTLING {
        (entry.first, entry.since, entry.progress_ms) = (held.delivered, held.delivered, 0);
        (entry.unanswered, entry.role) = (1, CopyRole::No);
    } else if count == u64::from(held.count) || !is_last {
        // A last attempt is left to its own answer, which may yet be an ack.
        entry.state = if is_delayed { AckState::Postponed } else { AckState::Refused };
    }
    entry.naks = entry.naks.saturating_add(u16::from(!is_delayed));
    if entry.naks > held.naks
        && u32::from(entry.naks) == cx.resources.thresholds.load().nak_loop_count
    {
        let (sequence, naks, delivered) = (held.sequence, entry.naks.into(), held.delivered);
        let found = NakLoop { sequence, naks, count, delivered, refused: cx.now };
        ledger.raise(cx, held.holder, AckFinding::NakLoop(found));
    }
    MaxDeliverWatch::refused(cx, ledger, held, count);
}
