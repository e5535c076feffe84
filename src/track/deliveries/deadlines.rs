//! Acks that come close to AckWait, and messages that run out of deliveries.

use std::time::Duration;

use super::consumer::Consumer;
use super::context::ConsumerContext;
use super::event::{AckFinding, Backlog, Exhausted, LateAck};
use super::pending::{AckState, PendingAck};
use super::settings::ConsumerOrigin;
use crate::time::{Time, earliest};
use crate::track::base::thresholds::SETTLING;

/// With AckWait unknown, the first ack that takes this long is worth a lookup.
const WORTH_ASKING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Deadlines {
    /// Kept back until a copy that crossed the ack has had time to show.
    near: Option<(u32, LateAck)>,
    last_near: Option<LateAck>,
    /// When a last attempt may next have expired.
    expiry: Option<Time>,
    /// A delivery before this may have been answered without its being on record.
    doubt: Time,
}

impl Deadlines {
    pub fn cancel_near(&mut self) {
        self.near = None;
    }

    pub fn doubt_until(&mut self, time: Time) {
        self.doubt = time;
    }
}

impl Consumer {
    #[inline]
    pub(super) fn check_margin(&mut self, cx: &ConsumerContext<'_>, by: u32, held: &PendingAck) {
        let wait =
            self.settings_of(held.holder).map(|settings| settings.wait_after(held.count.into()));
        let took = cx.now - held.timer;
        let percent = u128::from(cx.resources.thresholds.ack_deadline_percent);
        let is_near = match wait {
            Some(wait) => took.as_nanos() * 100 >= wait.as_nanos() * percent,
            None => took >= WORTH_ASKING && matches!(self.origin, ConsumerOrigin::JetStream(_)),
        };
        if is_near {
            if by == held.holder {
                self.note_overdue(cx.now, held, wait);
            }
            self.note_near(cx.now, by, held, wait);
        }
    }

    fn note_near(&mut self, now: Time, by: u32, held: &PendingAck, wait: Option<Duration>) {
        let (holder, last) = (self.holder(by), self.deadlines.last_near);
        let is_repeat =
            last.is_some_and(|last| wait.is_none_or(|wait| now - last.acked < wait / 2));
        let is_aftermath = holder.episode.as_ref().is_some_and(|episode| episode.covers(held));
        let was_missed = holder.presence.was_missed_since(held.timer);
        // Whoever acks in the holder's place was probably sent a copy that was not seen.
        let is_anothers = by != held.holder || holder.presence.left().is_some();
        if is_repeat || is_aftermath || was_missed || is_anothers || holder.is_in_trouble() {
            return;
        }
        if self.is_wait_outdated(now, held) {
            return;
        }
        // Slow handlers that run side by side ack one after another too, but so did not the first.
        let overlaps_slow =
            last.is_some_and(|last| last.queued.is_none() && held.since < last.acked);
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
        let near = LateAck {
            sequence: held.sequence,
            count: held.count.into(),
            since: held.timer,
            is_since_progress: held.timer > held.delivered,
            acked: now,
            queued,
        };
        self.deadlines.last_near = Some(near);
        self.deadlines.near.get_or_insert((by, near));
        self.wake_by(Some(now + SETTLING));
    }

    /// The server could have sent a copy and did not, so AckWait has been raised out of sight.
    fn is_wait_outdated(&self, now: Time, held: &PendingAck) -> bool {
        self.settings_of(held.holder).is_some_and(|settings| {
            let wait = settings.wait_after(held.count.into());
            let could_send = if settings.is_pull { self.last_served() } else { Some(now) };
            could_send > Some(held.timer + wait + wait / 4 + SETTLING)
                && !settings.is_last_attempt(held.count.into())
                && self.view.share().is_none()
        })
    }

    pub(super) fn tell_near(&mut self, cx: &mut ConsumerContext<'_>) {
        if let Some((holder, near)) = self.deadlines.near.take() {
            cx.raise(self.about(holder), AckFinding::NearDeadline(near));
        }
    }

    /// When the server will have given up on a message that is on its last attempt.
    #[inline]
    fn expiry_of(&self, held: &PendingAck) -> Option<Time> {
        let settings = self.settings.as_ref()?;
        (settings.is_last_attempt(held.count.into()) && held.state == AckState::Waiting)
            .then(|| held.timer + settings.wait_after(held.count.into()) + SETTLING)
    }

    #[inline]
    pub(super) fn expect_expiry(&mut self, held: &PendingAck) {
        if let Some(due) = self.expiry_of(held) {
            self.look_for_expiry_by(due);
        }
    }

    pub(super) fn look_for_expiry_by(&mut self, due: Time) {
        self.deadlines.expiry = earliest([self.deadlines.expiry, Some(due)]);
        self.wake_by(Some(due));
    }

    pub(super) fn check_last_refusal(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        held: &PendingAck,
        count: u64,
    ) {
        if self.settings.as_ref().is_some_and(|settings| settings.is_last_attempt(count)) {
            self.give_up(cx, held, Some(cx.now));
        }
    }

    fn give_up(&mut self, cx: &mut ConsumerContext<'_>, held: &PendingAck, refused: Option<Time>) {
        self.forget(held.sequence);
        let is_unsure = || {
            held.delivered < self.deadlines.doubt
                || self.is_blind_since(held.timer)
                || self.is_shared_unseen(held.holder)
        };
        if self.is_denied(cx.now) || (refused.is_none() && is_unsure()) {
            return;
        }
        let PendingAck { sequence, delivered, .. } = *held;
        let found = Exhausted { sequence, count: held.count.into(), delivered, refused };
        cx.raise(self.about(held.holder), AckFinding::Exhausted(found));
    }

    /// Part of the consumer is out of view, and this holder's acks may be too.
    pub(super) fn is_shared_unseen(&self, holder: u32) -> bool {
        self.view.share().is_some() && self.holder(holder).last_sign.is_none()
    }

    pub(super) fn review_deadlines(&mut self, cx: &mut ConsumerContext<'_>) {
        let now = cx.now;
        match self.deadlines.near.map(|(_, near)| near.acked + SETTLING) {
            Some(due) if due <= now => self.tell_near(cx),
            due => self.wake_by(due),
        }
        if self.deadlines.expiry.is_some_and(|due| due <= now) {
            let is_expired =
                |held: &&PendingAck| self.expiry_of(held).is_some_and(|due| due <= now);
            for held in self.pending.iter().filter(is_expired).copied().collect::<Vec<_>>() {
                self.give_up(cx, &held, None);
            }
            // Each look walks the window, so they are spaced out.
            let next = self.pending.iter().filter_map(|held| self.expiry_of(held)).min();
            self.deadlines.expiry = next.map(|due| due.max(now + SETTLING));
        }
        self.wake_by(self.deadlines.expiry);
    }
}
