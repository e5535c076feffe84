//! Acks that come close to AckWait, and messages that run out of deliveries.

use std::time::Duration;

use super::consumer::Consumer;
use super::event::{Exhausted, Near, Queue, What};
use super::terms::Origin;
use super::window::{Held, State};
use super::{SETTLING, Scene};
use crate::time::{Time, earliest};

/// With AckWait unknown, the first ack that takes this long is worth a lookup.
const WORTH_ASKING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Deadlines {
    /// Kept back until a copy that crossed the ack has had time to show.
    near: Option<(u32, Near)>,
    last_near: Option<Near>,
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
    pub(super) fn check_margin(&mut self, scene: &Scene<'_>, by: u32, held: &Held) {
        let wait = self.terms_of(held.holder).map(|terms| terms.wait_after(held.count.into()));
        let took = scene.now - held.timer;
        let percent = u128::from(scene.shared.thresholds.ack_deadline_percent);
        let is_near = match wait {
            Some(wait) => took.as_nanos() * 100 >= wait.as_nanos() * percent,
            None => took >= WORTH_ASKING && matches!(self.origin, Origin::JetStream(_)),
        };
        if is_near {
            if by == held.holder {
                self.note_overdue(scene.now, held, wait);
            }
            self.note_near(scene.now, by, held, wait);
        }
    }

    fn note_near(&mut self, now: Time, by: u32, held: &Held, wait: Option<Duration>) {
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
            .map(|last| Queue {
                ahead: holder.finished_since(held).into(),
                last,
                behind: holder.holding.into(),
            });
        let near = Near {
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
    fn is_wait_outdated(&self, now: Time, held: &Held) -> bool {
        self.terms_of(held.holder).is_some_and(|terms| {
            let wait = terms.wait_after(held.count.into());
            let could_send = if terms.is_pull { self.last_served() } else { Some(now) };
            could_send > Some(held.timer + wait + wait / 4 + SETTLING)
                && !terms.is_last_attempt(held.count.into())
                && self.view.share().is_none()
        })
    }

    pub(super) fn tell_near(&mut self, scene: &mut Scene<'_>) {
        if let Some((holder, near)) = self.deadlines.near.take() {
            scene.raise(self.about(holder), What::NearDeadline(near));
        }
    }

    /// When the server will have given up on a message that is on its last attempt.
    #[inline]
    fn expiry_of(&self, held: &Held) -> Option<Time> {
        let terms = self.terms.as_ref()?;
        (terms.is_last_attempt(held.count.into()) && held.state == State::Waiting)
            .then(|| held.timer + terms.wait_after(held.count.into()) + SETTLING)
    }

    #[inline]
    pub(super) fn expect_expiry(&mut self, held: &Held) {
        if let Some(due) = self.expiry_of(held) {
            self.look_for_expiry_by(due);
        }
    }

    pub(super) fn look_for_expiry_by(&mut self, due: Time) {
        self.deadlines.expiry = earliest([self.deadlines.expiry, Some(due)]);
        self.wake_by(Some(due));
    }

    pub(super) fn check_last_refusal(&mut self, scene: &mut Scene<'_>, held: &Held, count: u64) {
        if self.terms.as_ref().is_some_and(|terms| terms.is_last_attempt(count)) {
            self.give_up(scene, held, Some(scene.now));
        }
    }

    fn give_up(&mut self, scene: &mut Scene<'_>, held: &Held, refused: Option<Time>) {
        self.forget(held.sequence);
        let is_unsure = || {
            held.delivered < self.deadlines.doubt
                || self.is_blind_since(held.timer)
                || self.is_shared_unseen(held.holder)
        };
        if self.is_denied(scene.now) || (refused.is_none() && is_unsure()) {
            return;
        }
        let Held { sequence, delivered, .. } = *held;
        let found = Exhausted { sequence, count: held.count.into(), delivered, refused };
        scene.raise(self.about(held.holder), What::Exhausted(found));
    }

    /// Part of the consumer is out of view, and this holder's acks may be too.
    pub(super) fn is_shared_unseen(&self, holder: u32) -> bool {
        self.view.share().is_some() && self.holder(holder).last_sign.is_none()
    }

    pub(super) fn review_deadlines(&mut self, scene: &mut Scene<'_>) {
        let now = scene.now;
        match self.deadlines.near.map(|(_, near)| near.acked + SETTLING) {
            Some(due) if due <= now => self.tell_near(scene),
            due => self.wake_by(due),
        }
        if self.deadlines.expiry.is_some_and(|due| due <= now) {
            let is_expired = |held: &&Held| self.expiry_of(held).is_some_and(|due| due <= now);
            for held in self.window.iter().filter(is_expired).copied().collect::<Vec<_>>() {
                self.give_up(scene, &held, None);
            }
            // Each look walks the window, so they are spaced out.
            let next = self.window.iter().filter_map(|held| self.expiry_of(held)).min();
            self.deadlines.expiry = next.map(|due| due.max(now + SETTLING));
        }
        self.wake_by(self.deadlines.expiry);
    }
}
