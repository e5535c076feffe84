//! A consumer whose window is full and still while messages wait.

use super::consumer::Consumer;
use super::context::ConsumerContext;
use super::event::{AckFinding, ConsumerStall};
use super::holder::Holder;
use super::pending::AckState;
use crate::time::Time;
use crate::track::base::client::ConnectionId;
use crate::track::base::thresholds::SETTLING;

/// A `no_wait` pull on a full window is never answered. So many pulls show that some came to nothing.
const FRUITLESS_PULLS: u64 = 3;

/// What has happened since the latest delivery or verb.
#[derive(Default)]
pub struct StallWatch {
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

impl StallWatch {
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
    pub fn pulled(&mut self, cx: &ConsumerContext<'_>, by: ConnectionId) {
        self.used(cx.now);
        if self.is_full() {
            let is_puller = |holder: &&Holder| holder.presence.client.connection == by;
            let puller = self.holders.iter().find(is_puller);
            self.stall.holder_pulled |= puller.is_some_and(|holder| holder.holding > 0);
        }
        self.stall.puller = Some(by);
        self.stall.pulls += 1;
        if self.stall.pulls >= FRUITLESS_PULLS {
            self.note_empty_pull(cx);
        }
    }

    pub fn pull_served(&mut self, now: Time) {
        self.responded(now);
        self.stall.last_served = Some(now);
    }

    pub fn last_served(&self) -> Option<Time> {
        self.stall.last_served
    }

    pub fn pull_ended(&mut self, cx: &ConsumerContext<'_>) {
        self.pull_served(cx.now);
        self.note_empty_pull(cx);
    }

    fn note_empty_pull(&mut self, cx: &ConsumerContext<'_>) {
        if self.stall.pulls > 0 {
            self.stall.first_empty.get_or_insert(cx.now);
        }
        self.expect_stall(cx);
    }

    /// More than the window means that some acks were missed, so it must be exactly full.
    #[inline]
    fn is_full(&self) -> bool {
        self.settings
            .as_ref()
            .is_some_and(|settings| settings.max_ack_pending == Some(self.pending.len() as u64))
    }

    /// A small window is also how work is kept in order, or to a few workers at a time. The idle
    /// ones then pull in vain while each of the others is busy with one message.
    fn is_taking_turns(&self) -> bool {
        let is_busy = |holder: &Holder| holder.holding == 1 && holder.presence.left().is_none();
        !self.stall.holder_pulled
            && self.holders.iter().all(|holder| holder.holding == 0 || is_busy(holder))
    }

    #[inline]
    fn stall_due(&self, cx: &ConsumerContext<'_>) -> Option<Time> {
        let StallWatch { since, waiting, first_empty, is_told, .. } = self.stall;
        (self.is_full() && waiting > 0 && !is_told).then(|| {
            let settled = first_empty.map_or(since, |empty| empty + SETTLING);
            settled.max(since + cx.resources.thresholds.consumer_stall)
        })
    }

    #[inline]
    pub(super) fn expect_stall(&mut self, cx: &ConsumerContext<'_>) {
        if let Some(due) = self.stall_due(cx) {
            self.wake_by(Some(due));
        }
    }

    pub(super) fn review_stall(&mut self, cx: &mut ConsumerContext<'_>) {
        let Some(due) = self.stall_due(cx) else { return };
        if due > cx.now {
            return self.wake_by(Some(due));
        }
        let Some(&oldest) = self.pending.oldest() else { return };
        let StallWatch { since, waiting, pulls, first_empty, .. } = self.stall;
        let unsettled = self.pending.len() as u64;
        let delayed =
            self.pending.iter().filter(|held| held.state == AckState::Postponed).count() as u64;
        if delayed < unsettled && first_empty.is_none() {
            return;
        }
        let patience = self.settings.as_ref().map(|settings| since + settings.ack_wait / 2);
        if delayed == 0 && patience > Some(cx.now) && self.is_taking_turns() {
            return self.wake_by(patience);
        }
        self.stall.is_told = true;
        if self.tally.forgotten == 0
            && !self.is_blind_since(oldest.since)
            && !self.is_shared_unseen(oldest.holder)
            && !self.is_denied(cx.now)
        {
            let stall = ConsumerStall {
                sequence: oldest.sequence,
                since,
                unsettled,
                delayed,
                waiting,
                pulls,
            };
            cx.raise(self.about(oldest.holder), AckFinding::Stalled(stall));
        }
    }
}
