//! A consumer whose window is full and still while messages wait.

use super::context::ConsumerContext;
use super::event::{AckFinding, ConsumerStall};
use super::holder::Holder;
use super::ledger::Ledger;
use super::pending::AckState;
use crate::time::Time;
use crate::track::base::client::ConnectionId;
use crate::track::base::thresholds::SETTLING;

/// A `no_wait` pull on a full window is never answered. So many pulls show that some came to nothing.
const FRUITLESS_PULLS: u64 = 3;

/// What has happened since the latest delivery or ack.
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
    is_reported: bool,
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
        self.is_reported = false;
    }

    pub fn pulled(&mut self, cx: &ConsumerContext<'_>, ledger: &mut Ledger, by: ConnectionId) {
        if is_full(ledger) {
            let puller = ledger.holders.iter().find(|holder| holder.id.connection == by);
            self.holder_pulled |= puller.is_some_and(|holder| holder.holding > 0);
        }
        self.pulls += 1;
        if self.pulls >= FRUITLESS_PULLS {
            self.pull_was_empty(cx, ledger);
        }
    }

    pub fn pull_was_empty(&mut self, cx: &ConsumerContext<'_>, ledger: &mut Ledger) {
        if self.pulls > 0 {
            self.first_empty.get_or_insert(cx.now);
        }
        self.schedule(cx, ledger);
    }

    /// A small window is also how work is kept in order, or to a few workers at a time. The idle
    /// ones then pull in vain while each of the others is busy with one message.
    fn is_taking_turns(&self, ledger: &Ledger) -> bool {
        let is_busy = |holder: &Holder| holder.holding == 1 && holder.left().is_none();
        !self.holder_pulled && ledger.holders.iter().all(|it| it.holding == 0 || is_busy(it))
    }

    #[inline]
    fn due(&self, cx: &ConsumerContext<'_>, ledger: &Ledger) -> Option<Time> {
        (is_full(ledger) && self.waiting > 0 && !self.is_reported).then(|| {
            let settled = self.first_empty.map_or(self.since, |empty| empty + SETTLING);
            settled.max(self.since + cx.resources.thresholds.load().consumer_stall)
        })
    }

    #[inline]
    pub fn schedule(&self, cx: &ConsumerContext<'_>, ledger: &mut Ledger) {
        if let Some(due) = self.due(cx, ledger) {
            ledger.wake_by(Some(due));
        }
    }

    /// `is_exact` unless some pending messages were evicted.
    pub fn tick(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger, is_exact: bool) {
        let Some(due) = self.due(cx, ledger) else { return };
        if due > cx.now {
            return ledger.wake_by(Some(due));
        }
        let Some(&oldest) = ledger.pending.oldest() else { return };
        let Self { since, waiting, pulls, first_empty, .. } = *self;
        let unsettled = ledger.pending.len() as u64;
        let delayed =
            ledger.pending.iter().filter(|held| held.state == AckState::Postponed).count() as u64;
        if delayed < unsettled && first_empty.is_none() {
            return;
        }
        let patience = ledger.settings.as_ref().map(|settings| since + settings.ack_wait / 2);
        if delayed == 0 && patience > Some(cx.now) && self.is_taking_turns(ledger) {
            return ledger.wake_by(patience);
        }
        self.is_reported = true;
        if is_exact && ledger.covers(cx, oldest.holder, oldest.since) && !ledger.is_denied(cx.now) {
            let stall = ConsumerStall {
                sequence: oldest.sequence,
                since,
                unsettled,
                delayed,
                waiting,
                pulls,
            };
            ledger.raise(cx, oldest.holder, AckFinding::Stalled(stall));
        }
    }
}

/// More than `max_ack_pending` means that some acks were missed, so it must be exactly that.
#[inline]
fn is_full(ledger: &Ledger) -> bool {
    ledger
        .settings
        .as_ref()
        .is_some_and(|it| it.max_ack_pending == Some(ledger.pending.len() as u64))
}
