//! Acks that come close to AckWait.

use std::time::Duration;

use super::context::ConsumerContext;
use super::event::{AckFinding, LateAck};
use super::history::{begins_midway, history_of, stands_out};
use super::ledger::Ledger;
use super::model::fit::{Cause, fit};
use super::model::job::Job;
use super::pending::PendingAck;
use super::settings::ConsumerOrigin;
use crate::time::Time;
use crate::track::base::thresholds::SETTLING;

/// With AckWait unknown, the first ack that takes this long is worth a lookup.
const WORTH_ASKING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct DeadlineWatch {
    /// With its holder. It is kept back until a copy that crossed the ack has had time to show.
    unreported: Option<Box<(u32, LateAck)>>,
    latest: Option<Time>,
}

impl DeadlineWatch {
    /// Whether an ack that comes now has used up most of AckWait.
    #[inline]
    pub fn is_near(cx: &ConsumerContext<'_>, ledger: &Ledger, held: &PendingAck) -> bool {
        let took = cx.now - held.timer;
        let percent = || u128::from(cx.resources.thresholds.load().ack_deadline_percent);
        match ledger.wait_for(held) {
            // Most acks take less than 1%, which is the lowest threshold.
            Some(wait) => {
                let (took, wait) = (took.as_nanos() * 100, wait.as_nanos());
                took >= wait && took >= wait * percent()
            }
            None => took >= WORTH_ASKING && matches!(ledger.origin, ConsumerOrigin::JetStream(_)),
        }
    }

    /// The holder itself has acked a message that was [near](Self::is_near) its deadline.
    #[cold]
    pub fn acked(&mut self, now: Time, ledger: &mut Ledger, held: &PendingAck) {
        let (holder, wait) = (ledger.holder(held.holder), ledger.wait_for(held));
        let is_repeat =
            self.latest.is_some_and(|at| wait.is_none_or(|wait| now - at < SETTLING.max(wait / 2)));
        if is_repeat {
            return;
        }
        let is_aftermath =
            holder.episode.as_ref().is_some_and(|episode| episode.covers(held.since));
        let is_in_view = holder.covers(held.timer..) && holder.left().is_none();
        if is_aftermath || !is_in_view || is_wait_outdated(now, ledger, held) {
            return;
        }
        self.latest = Some(now);
        let history = history_of(now, ledger, held.holder, &Job { answered: now, ..held.job() });
        let took = now - held.timer;
        let ranked = fit(&history, wait.map_or(took, |wait| wait.min(took)));
        let Some(&explanation) = ranked.iter().find(|it| it.cause != Cause::NeverAcked) else {
            return;
        };
        let late = LateAck {
            sequence: held.sequence,
            count: held.count.into(),
            since: held.timer,
            is_since_progress: held.timer > held.delivered,
            acked: now,
            holding: holder.holding.into(),
            explanation,
            is_clear: stands_out(&explanation) && !begins_midway(&history),
        };
        self.unreported.get_or_insert(Box::new((held.holder, late)));
        ledger.wake_by(Some(now + SETTLING));
    }

    /// A message came back, which is the thing to report instead.
    pub fn cancel(&mut self) {
        self.unreported = None;
    }

    pub fn tick(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        match self.unreported.as_deref().map(|(_, late)| late.acked + SETTLING) {
            Some(due) if due <= cx.now => self.report(cx, ledger),
            due => ledger.wake_by(due),
        }
    }

    pub fn report(&mut self, cx: &mut ConsumerContext<'_>, ledger: &Ledger) {
        if let Some(&(holder, late)) = self.unreported.take().as_deref() {
            ledger.raise(cx, holder, AckFinding::NearDeadline(late));
        }
    }
}

/// The server could have sent a copy and did not, so AckWait has been raised out of sight.
fn is_wait_outdated(now: Time, ledger: &Ledger, held: &PendingAck) -> bool {
    ledger.settings_of(held.holder).is_some_and(|settings| {
        let wait = settings.wait_after(held.count.into());
        let could_send = if settings.is_pull { ledger.last_served } else { Some(now) };
        could_send > Some(held.timer + wait + wait / 4 + SETTLING)
            && !settings.is_last_attempt(held.count.into())
            && ledger.sequence.share().is_none()
    })
}
