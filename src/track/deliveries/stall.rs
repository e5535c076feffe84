//! A consumer whose window is full and still while messages wait.

use super::consumer::Consumer;
use super::event::{Stall, What};
use super::holder::Holder;
use super::window::State;
use super::{SETTLING, Scene};
use crate::time::Time;
use crate::track::client::ConnectionId;

/// A `no_wait` pull on a full window is never answered. So many pulls show that some came to nothing.
const FRUITLESS_PULLS: u64 = 3;

/// What has happened since the latest delivery or verb.
#[derive(Default)]
pub struct Stillness {
    since: Time,
    /// Messages that had yet to be delivered at the latest delivery.
    waiting: u64,
    pulls: u64,
    /// When one of those pulls first came back empty.
    first_empty: Option<Time>,
    /// One of those pulls came from a client that holds a message.
    holder_pulled: bool,
    is_told: bool,
    /// When any pull last got a heartbeat or came back empty.
    last_served: Option<Time>,
    /// Who sent the latest pull of all.
    pub puller: Option<ConnectionId>,
}

impl Stillness {
    #[inline]
    pub fn delivered(&mut self, now: Time, waiting: u64) {
        (self.since, self.waiting, self.pulls, self.first_empty) = (now, waiting, 0, None);
        self.holder_pulled = false;
    }

    #[inline]
    pub fn moved(&mut self, now: Time) {
        self.delivered(now, self.waiting);
        self.is_told = false;
    }
}

impl Consumer {
    pub fn pulled(&mut self, scene: &Scene<'_>, by: ConnectionId) {
        self.used(scene.now);
        if self.is_full() {
            let is_puller = |holder: &&Holder| holder.presence.client.connection == by;
            let puller = self.holders.iter().find(is_puller);
            self.stillness.holder_pulled |= puller.is_some_and(|holder| holder.holding > 0);
        }
        self.stillness.puller = Some(by);
        self.stillness.pulls += 1;
        if self.stillness.pulls >= FRUITLESS_PULLS {
            self.note_empty_pull(scene);
        }
    }

    pub fn pull_served(&mut self, now: Time) {
        self.responded(now);
        self.stillness.last_served = Some(now);
    }

    pub fn last_served(&self) -> Option<Time> {
        self.stillness.last_served
    }

    pub fn pull_ended(&mut self, scene: &Scene<'_>) {
        self.pull_served(scene.now);
        self.note_empty_pull(scene);
    }

    fn note_empty_pull(&mut self, scene: &Scene<'_>) {
        if self.stillness.pulls > 0 {
            self.stillness.first_empty.get_or_insert(scene.now);
        }
        self.expect_stall(scene);
    }

    /// More than the window means that some acks were missed, so it must be exactly full.
    #[inline]
    fn is_full(&self) -> bool {
        self.terms.as_ref().is_some_and(|terms| terms.window == Some(self.window.len() as u64))
    }

    /// A small window is also how work is kept in order, or to a few workers at a time. The idle
    /// ones then pull in vain while each of the others is busy with one message.
    fn is_taking_turns(&self) -> bool {
        let is_busy = |holder: &Holder| holder.holding == 1 && holder.presence.left().is_none();
        !self.stillness.holder_pulled
            && self.holders.iter().all(|holder| holder.holding == 0 || is_busy(holder))
    }

    #[inline]
    fn stall_due(&self, scene: &Scene<'_>) -> Option<Time> {
        let Stillness { since, waiting, first_empty, is_told, .. } = self.stillness;
        (self.is_full() && waiting > 0 && !is_told).then(|| {
            let settled = first_empty.map_or(since, |empty| empty + SETTLING);
            settled.max(since + scene.shared.thresholds.consumer_stall)
        })
    }

    #[inline]
    pub(super) fn expect_stall(&mut self, scene: &Scene<'_>) {
        if let Some(due) = self.stall_due(scene) {
            self.wake_by(Some(due));
        }
    }

    pub(super) fn review_stall(&mut self, scene: &mut Scene<'_>) {
        let Some(due) = self.stall_due(scene) else { return };
        if due > scene.now {
            return self.wake_by(Some(due));
        }
        let Some(&oldest) = self.window.oldest() else { return };
        let Stillness { since, waiting, pulls, first_empty, .. } = self.stillness;
        let unsettled = self.window.len() as u64;
        let delayed =
            self.window.iter().filter(|held| held.state == State::Postponed).count() as u64;
        if delayed < unsettled && first_empty.is_none() {
            return;
        }
        let patience = self.terms.as_ref().map(|terms| since + terms.ack_wait / 2);
        if delayed == 0 && patience > Some(scene.now) && self.is_taking_turns() {
            return self.wake_by(patience);
        }
        self.stillness.is_told = true;
        if self.tally.forgotten == 0
            && !self.is_blind_since(oldest.since)
            && !self.is_shared_unseen(oldest.holder)
            && !self.is_denied(scene.now)
        {
            let stall =
                Stall { sequence: oldest.sequence, since, unsettled, delayed, waiting, pulls };
            scene.raise(self.about(oldest.holder), What::Stalled(stall));
        }
    }
}
