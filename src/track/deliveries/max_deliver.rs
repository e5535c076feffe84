//! Messages that run out of deliveries.

use super::context::ConsumerContext;
use super::event::{AckFinding, Exhausted};
use super::ledger::Ledger;
use super::pending::{AckState, PendingAck};
use crate::time::{Time, earliest};
use crate::track::base::thresholds::SETTLING;

/// How many messages are given up on in one tick. Each takes a look at every holder, so there are
/// fewer where the holders are many.
const MOST_AT_ONCE: usize = 256;

#[derive(Default)]
pub struct MaxDeliverWatch {
    /// When a last attempt may next have expired.
    due: Option<Time>,
}

impl MaxDeliverWatch {
    #[inline]
    pub fn delivered(&mut self, ledger: &mut Ledger, held: &PendingAck) {
        if let Some(due) = expiry_of(ledger, held) {
            self.look_by(ledger, due);
        }
    }

    pub fn look_by(&mut self, ledger: &mut Ledger, due: Time) {
        self.due = earliest([self.due, Some(due)]);
        ledger.wake_by(Some(due));
    }

    /// The delivery with this count was NAKed.
    pub fn refused(
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        held: &PendingAck,
        count: u64,
    ) {
        if ledger.settings.as_ref().is_some_and(|settings| settings.is_last_attempt(count)) {
            give_up(cx, ledger, held, Some(cx.now));
        }
    }

    /// It stays due while expired messages remain.
    pub fn tick(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        let now = cx.now;
        if self.due.is_some_and(|due| due <= now) {
            let is_expired =
                |held: &&PendingAck| expiry_of(ledger, held).is_some_and(|it| it <= now);
            let most = MOST_AT_ONCE.div_ceil(1 + ledger.holders.len() / 16);
            let expired: Vec<_> =
                ledger.pending.iter().filter(is_expired).take(most).copied().collect();
            expired.iter().for_each(|held| give_up(cx, ledger, held, None));
            self.due = if expired.len() == most {
                Some(now)
            } else {
                // Each look walks all pending messages, so looks are spaced out.
                let next = ledger.pending.iter().filter_map(|held| expiry_of(ledger, held)).min();
                next.map(|due| due.max(now + SETTLING))
            };
        }
        ledger.wake_by(self.due);
    }
}

/// When the server will have given up on a message that is on its last attempt.
#[inline]
fn expiry_of(ledger: &Ledger, held: &PendingAck) -> Option<Time> {
    let settings = ledger.settings.as_ref()?;
    (settings.is_last_attempt(held.count.into()) && held.state == AckState::Waiting)
        .then(|| held.timer + settings.wait_after(held.count.into()) + SETTLING)
}

fn give_up(
    cx: &mut ConsumerContext<'_>,
    ledger: &mut Ledger,
    held: &PendingAck,
    refused: Option<Time>,
) {
    ledger.forget(held.sequence);
    if !ledger.is_denied(cx.now)
        && (refused.is_some() || ledger.covers(cx, held.holder, held.timer))
    {
        let PendingAck { sequence, delivered, .. } = *held;
        let found = Exhausted { sequence, count: held.count.into(), delivered, refused };
        ledger.raise(cx, held.holder, AckFinding::Exhausted(found));
    }
}
