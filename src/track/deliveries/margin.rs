//! Acks that come close to AckWait.

use std::time::Duration;

use super::context::ConsumerContext;
use super::event::{AckFinding, Backlog, LateAck};
use super::ledger::Ledger;
use super::pending::PendingAck;
use super::settings::ConsumerOrigin;
use crate::time::Time;
use crate::track::base::thresholds::SETTLING;

/// With AckWait unknown, the first ack that takes this long is worth a lookup.
const WORTH_ASKING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct MarginWatch {
    /// With its holder. It is kept back until a copy that crossed the ack has had time to show.
    unreported: Option<(u32, LateAck)>,
    latest: Option<LateAck>,
}

impl MarginWatch {
    /// Whether an ack that comes now has used up most of AckWait.
    #[inline]
    pub fn is_near(cx: &ConsumerContext<'_>, ledger: &Ledger, held: &PendingAck) -> bool {
        let took = cx.now - held.timer;
        let percent = u128::from(cx.resources.thresholds.load().ack_deadline_percent);
        match ledger.wait_for(held) {
            Some(wait) => took.as_nanos() * 100 >= wait.as_nanos() * percent,
            None => took >= WORTH_ASKING && matches!(ledger.origin, ConsumerOrigin::JetStream(_)),
        }
    }

    /// The holder itself has acked a message that was [near](Self::is_near) its deadline.
    pub fn acked(&mut self, now: Time, ledger: &mut Ledger, held: &PendingAck) {
        let (holder, latest, wait) =
            (ledger.holder(held.holder), self.latest, ledger.wait_for(held));
        let is_repeat = latest.is_some_and(|it| wait.is_none_or(|wait| now - it.acked < wait / 2));
        let is_aftermath = holder.episode.as_ref().is_some_and(|episode| episode.covers(held));
        let is_in_view = holder.covers(held.timer..) && holder.left().is_none();
        if is_repeat || is_aftermath || !is_in_view || is_wait_outdated(now, ledger, held) {
            return;
        }
        // Slow handlers that run side by side ack one after another, as a queue does. The
        // previous late ack tells them apart: it had nothing ahead of it.
        let overlaps_slow = latest.is_some_and(|it| it.queued.is_none() && held.since < it.acked);
        let queued = holder
            .last_done
            .filter(|done| done.at - held.timer > (now - held.timer) / 2)
            .filter(|_| holder.beyond(held.place) == 0 && !overlaps_slow)
            .filter(|_| !holder.works_abreast(now, held))
            .map(|last| Backlog {
                ahead: holder.finished_since(held).into(),
                last,
                behind: holder.holding.into(),
            });
        let late = LateAck {
            sequence: held.sequence,
            count: held.count.into(),
            since: held.timer,
            is_since_progress: held.timer > held.delivered,
            acked: now,
            queued,
        };
        self.latest = Some(late);
        self.unreported.get_or_insert((held.holder, late));
        ledger.wake_by(Some(now + SETTLING));
    }

    /// A message came back, which is the thing to report instead.
    pub fn cancel(&mut self) {
        self.unreported = None;
    }

    pub fn tick(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        match self.unreported.map(|(_, late)| late.acked + SETTLING) {
            Some(due) if due <= cx.now => self.report(cx, ledger),
            due => ledger.wake_by(due),
        }
    }

    pub fn report(&mut self, cx: &mut ConsumerContext<'_>, ledger: &Ledger) {
        if let Some((holder, late)) = self.unreported.take() {
            cx.raise(ledger.snapshot(holder), AckFinding::NearDeadline(late));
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
