//! An ack that is overdue, and the copy that the server sends before it has handled that ack.
//!
//! A pull consumer keeps its copy until the next pull, which a worker sends right behind its ack.
//! For one that takes a message at a time, this is how most late acks end.

use std::time::Duration;

use super::case::Case;
use super::consumer::Consumer;
use super::context::ConsumerContext;
use super::event::Verdict;
use super::pending::{CopyRole, PendingAck};
use crate::time::Time;

/// A copy that follows an ack this closely was on its way already.
const CROSSING: Duration = Duration::from_millis(250);

/// What to say of a holder's latest overdue ack, should a copy cross it.
pub struct Overdue {
    held: PendingAck,
    acked: Time,
    case: Case,
    verdict: Verdict,
}

/// The server's clock starts a little before the delivery passes here.
pub fn is_overdue(took: Duration, wait: Duration) -> bool {
    took >= wait - wait / 20
}

impl Consumer {
    pub(super) fn note_overdue(&mut self, now: Time, held: &PendingAck, wait: Option<Duration>) {
        if wait.is_none_or(|wait| is_overdue(now - held.timer, wait)) {
            let holder = self.holder_mut(held.holder);
            let (case, verdict) = Case::overdue(now, held, holder, wait);
            let overdue = Overdue { held: *held, acked: now, case, verdict };
            // A client that is behind comes here with every ack, so the box is used again.
            match &mut holder.overdue {
                Some(previous) => **previous = overdue,
                vacant => *vacant = Some(Box::new(overdue)),
            }
        }
    }

    /// Accounts for a copy of a settled message, if it crossed an overdue ack.
    pub(super) fn crossed(&mut self, cx: &mut ConsumerContext<'_>, copy: &mut PendingAck) -> bool {
        let is_it = |it: &mut Box<Overdue>| {
            it.held.sequence == copy.sequence && cx.now - it.acked < CROSSING
        };
        let found = self.holders.iter_mut().find_map(|holder| holder.overdue.take_if(is_it));
        let Some(Overdue { held, mut case, verdict, .. }) = found.map(|found| *found) else {
            return false;
        };
        self.deadlines.cancel_near();
        copy.role = CopyRole::Counted;
        if !self.join_case(&held) && !self.join_episode(cx, &held) {
            case.trace.copies.first = cx.now;
            self.add_copy(&mut case, held.holder, copy);
            self.decide(cx, held.holder, Box::new(case), verdict);
        }
        true
    }
}
