//! One consumer, or one NATS Streaming subscription or queue group.
//!
//! It keeps the [`Ledger`] current, and shows each delivery, ack and pull to the watches.

use std::sync::Arc;
use std::time::Duration;

use super::ack::{AckKind, ClientAck, Delivery};
use super::answers::{log_answer, log_cumulative_ack};
use super::context::ConsumerContext;
use super::counts::DeliveryCounts;
use super::holder::{Episode, Holder};
use super::inactivity::Inactivity;
use super::inquiry::Inquiry;
use super::ledger::Ledger;
use super::long_pulls::LongPull;
use super::max_deliver::MaxDeliverWatch;
use super::naks::apply_nak;
use super::near_deadline::DeadlineWatch;
use super::pending::{AckState, CopyRole, PendingAck};
use super::redeliveries::Redeliveries;
use super::settings::{AckSettings, ConsumerOrigin, is_overdue};
use super::stall::StallWatch;
use crate::memory::limits;
use crate::time::{Time, millis};
use crate::track::base::client::ConnectionId;
use crate::wire::jetstream::info::AckPolicy;
use crate::wire::jetstream::pull::PullRequest;

const MOST_PENDING: usize = 65_000;
/// Until a consumer shows that it takes acks. Many never do, and would fill any table.
const MOST_PENDING_ON_TRUST: usize = 2000;
const ECHO_LIFETIME: Duration = Duration::from_secs(1);

pub struct Consumer {
    pub ledger: Ledger,
    pub counts: DeliveryCounts,
    pub inactivity: Inactivity,
    pub last_delivery: Option<Time>,
    highest_acked: u64,
    redeliveries: Redeliveries,
    deadline: DeadlineWatch,
    max_deliver: MaxDeliverWatch,
    stall: StallWatch,
}

impl Consumer {
    pub fn new(now: Time, origin: ConsumerOrigin) -> Self {
        Self {
            ledger: Ledger::new(origin),
            counts: DeliveryCounts::default(),
            inactivity: Inactivity::since(now),
            last_delivery: None,
            highest_acked: 0,
            redeliveries: Redeliveries::default(),
            deadline: DeadlineWatch::default(),
            max_deliver: MaxDeliverWatch::default(),
            stall: StallWatch::default(),
        }
    }

    /// Roughly how much memory it holds. Any holder may come to have an inquiry and an episode.
    #[inline]
    pub fn weight(&self) -> usize {
        const HOLDER: usize = size_of::<(Holder, Inquiry, Episode)>();
        const TRACE_ID: usize = 48;
        let Ledger { pending, trace_ids, holders, early, log_weight, .. } = &self.ledger;
        pending.weight()
            + trace_ids.len() * TRACE_ID
            + self.counts.weight()
            + holders.capacity() * HOLDER
            + early.weight()
            + log_weight
    }

    /// Returns the holder's index, by which its deliveries and acks name it.
    pub fn admit(&mut self, holder: Holder) -> u32 {
        self.ledger.admit(holder)
    }

    /// Nothing more will be seen of this holder.
    pub fn release(&mut self, cx: &mut ConsumerContext<'_>, index: u32) {
        self.redeliveries.inquiries.conclude(cx, &mut self.ledger, index);
    }

    pub fn configure(&mut self, now: Time, settings: AckSettings) {
        match settings.policy {
            AckPolicy::Explicit => {}
            AckPolicy::All => drop(self.ledger.settle_through(self.highest_acked)),
            AckPolicy::None | AckPolicy::Other => self.start_again(),
        }
        if settings.max_deliver.is_some() && self.ledger.pending.len() > 0 {
            self.max_deliver.look_by(&mut self.ledger, now);
        }
        (self.ledger.settings, self.inactivity.idle) = (Some(Arc::new(settings)), None);
    }

    /// The consumer is gone, or is a new one of the same name.
    pub fn start_again(&mut self) {
        self.ledger.forget_all();
        self.highest_acked = 0;
    }

    /// Some holders have turned out to be in another account, so nothing that is open can be judged.
    pub fn lose_holders(&mut self) {
        self.redeliveries.inquiries.clear(&mut self.ledger);
        self.start_again();
    }

    pub fn takes_acks(&self) -> bool {
        let shows_it = self.highest_acked > 0 || self.counts.redelivered > 0;
        self.ledger.settings.as_ref().map_or(shows_it, |settings| settings.needs_acks())
    }

    #[inline]
    pub fn delivered(&mut self, cx: &mut ConsumerContext<'_>, to: u32, delivery: &Delivery<'_>) {
        let now = cx.now;
        if delivery.number.is_some_and(|number| self.is_echo(now, to, number)) {
            return;
        }
        self.last_delivery = Some(now);
        self.responded(now);
        self.counts.count(delivery.count > 1);
        if let Some(number) = delivery.number {
            if number <= self.ledger.holder(to).last_number
                || self.ledger.sequence.starts_again_at(number)
            {
                self.start_again();
            }
            self.ledger.holder_mut(to).last_number = number;
            self.ledger.sequence.saw(now, number);
        }
        if self.ledger.ignores_acks() {
            return;
        }
        if !delivery.headers.is_empty() {
            self.ledger.note_trace_id(delivery);
        }
        let mut held = self.ledger.line_up(now, to, delivery);
        if delivery.count <= 1 {
            self.ledger.pending.track(delivery.sequence);
        } else if self.redeliveries.copied(cx, &mut self.ledger, &mut held) {
            self.deadline.cancel();
        }
        self.ledger.hold(held);
        if self.ledger.pending.len() > MOST_PENDING_ON_TRUST {
            self.make_room(cx);
        }
        self.max_deliver.delivered(&mut self.ledger, &held);
        self.stall.delivered(now, delivery.waiting);
        if let Some(ack) = self.ledger.early.take(now, delivery) {
            self.acked_early(cx, to, &ack);
        }
        self.stall.schedule(cx, &mut self.ledger);
    }

    /// A wildcard subscriber is sent the very deliveries that the worker is.
    #[inline]
    fn is_echo(&self, now: Time, to: u32, number: u64) -> bool {
        self.ledger.sequence.has_seen(number)
            && number >= self.ledger.holder(to).last_number
            && self.last_delivery.is_some_and(|last| now - last < ECHO_LIFETIME)
    }

    fn make_room(&mut self, cx: &ConsumerContext<'_>) {
        let takes_acks = self.takes_acks();
        if (self.ledger.pending.len() > MOST_PENDING || !takes_acks)
            && let Some(&PendingAck { sequence, .. }) = self.ledger.pending.oldest()
        {
            self.ledger.forget(sequence);
            if takes_acks {
                self.counts.forgotten += 1;
                cx.resources.counters.evicted(&limits::UNSETTLED_MESSAGES);
            }
        }
    }

    /// Keeps the handling of an ack out of the inlined path of a delivery.
    #[cold]
    fn acked_early(&mut self, cx: &mut ConsumerContext<'_>, from: u32, ack: &ClientAck) {
        self.acked(cx, from, ack);
    }

    #[inline]
    pub fn acked(&mut self, cx: &mut ConsumerContext<'_>, from: u32, ack: &ClientAck) {
        let (now, ledger) = (cx.now, &mut self.ledger);
        let unacked = self.last_delivery.filter(|_| ledger.pending.len() > 0);
        self.inactivity.used(now, ledger.settings.as_deref(), unacked);
        if ledger.ignores_acks() {
            return;
        }
        let held = ledger.pending.get_mut(ack.sequence).copied();
        if let Some(count) = ack.count
            && held.is_none_or(|held| count > held.count.into())
        {
            ledger.early.keep(now, ack.sequence, count, ack.kind);
        }
        let by = ledger.worker_behind(from, held.as_ref());
        let is_cumulative = ack.kind.settles()
            && ledger.settings.as_ref().is_some_and(|settings| settings.policy == AckPolicy::All);
        if !is_cumulative && !matches!(ack.kind, AckKind::InProgress | AckKind::Ignored) {
            log_answer(now, ledger, by, ack, held.as_ref());
        }
        match (ack.kind, held) {
            (AckKind::Ignored, _) => return ledger.holder_mut(by).sent_ignored_body = true,
            (AckKind::InProgress, _) => self.extend(now, ack.sequence),
            (AckKind::Nak { is_delayed }, Some(held)) => {
                apply_nak(cx, ledger, &held, ack, is_delayed)
            }
            (AckKind::Nak { .. }, None) => {}
            (AckKind::Ack | AckKind::Terminate, _) => self.settle(cx, by, ack, is_cumulative),
        }
        let holder = self.ledger.holder_mut(by);
        if let Some(own) = held.filter(|held| held.holder == by && ack.kind != AckKind::InProgress)
        {
            holder.finish(now, &own);
        }
        holder.last_sign = Some(now);
        if !self.redeliveries.inquiries.is_empty() {
            self.redeliveries.inquiries.heard(cx, &mut self.ledger, by, ack, is_cumulative);
        }
        self.stall.moved(now);
        self.stall.schedule(cx, &mut self.ledger);
    }

    fn extend(&mut self, now: Time, sequence: u64) {
        if let Some(held) = self.ledger.pending.get_mut(sequence) {
            if held.state == AckState::Waiting {
                self.counts.record_progress(now, held);
            }
            (held.timer, held.unanswered) = (now, 1);
            held.progress_ms = millis(now - held.first).try_into().unwrap_or(u32::MAX);
        }
    }

    #[inline]
    fn settle(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        by: u32,
        ack: &ClientAck,
        is_cumulative: bool,
    ) {
        // Settings that come later may show a `+TERM` to have been cumulative too.
        self.highest_acked = self.highest_acked.max(ack.sequence);
        let ledger = &mut self.ledger;
        let settled = if is_cumulative {
            let oldest = ledger.settle_through(ack.sequence);
            log_cumulative_ack(cx.now, ledger, by, ack, oldest.as_ref());
            oldest
        } else {
            ledger.settle(ack.sequence)
        };
        let Some(held) = settled else { return };
        if held.state != AckState::Waiting {
            return ledger.pending.untrack(held.sequence);
        }
        self.counts.record(cx, &ledger.origin, &held);
        let is_for_another_delivery = ack.sequence == held.sequence
            && ack.count.is_some_and(|count| count != u64::from(held.count));
        let is_first_try =
            held.role == CopyRole::No && held.unanswered == 1 && !is_for_another_delivery;
        // Whoever acks in the holder's place was probably sent a copy that was not seen.
        if is_first_try && by == held.holder && DeadlineWatch::is_near(cx, ledger, &held) {
            if ledger.wait_for(&held).is_none_or(|wait| is_overdue(cx.now - held.timer, wait)) {
                ledger.holder_mut(by).last_overdue = Some(cx.now);
            }
            if !self.redeliveries.is_behind(ledger, by) {
                self.deadline.acked(cx.now, ledger, &held);
            }
        }
    }

    /// The server refused a publish to an ack subject.
    pub fn ack_denied(&mut self, now: Time) {
        self.ledger.last_denial = Some(now);
        self.redeliveries.inquiries.clear(&mut self.ledger);
    }

    pub fn pulled(&mut self, cx: &ConsumerContext<'_>, by: ConnectionId, request: &PullRequest) {
        if let (Some(batch @ 2..), Some(expires)) = (request.batch.get(), request.expires.get())
            && self.ledger.settings.as_ref().is_none_or(|settings| expires >= settings.ack_wait)
        {
            self.ledger.long_pulls.sent(by, LongPull { sent: cx.now, expires, batch });
        }
        let unacked = self.last_delivery.filter(|_| self.ledger.pending.len() > 0);
        self.inactivity.used(cx.now, self.ledger.settings.as_deref(), unacked);

        self.ledger.puller = Some(by);
        self.stall.pulled(cx, &mut self.ledger, by);
    }

    /// The consumer sent something, so it had not expired.
    #[inline]
    pub fn responded(&mut self, now: Time) {
        self.inactivity = Inactivity::since(now);
    }

    /// A pull got a heartbeat.
    pub fn pull_served(&mut self, now: Time) {
        self.responded(now);
        self.ledger.last_served = Some(now);
    }

    pub fn pull_ended(&mut self, cx: &ConsumerContext<'_>) {
        self.pull_served(cx.now);
        self.stall.pull_was_empty(cx, &mut self.ledger);
    }

    pub fn tick(&mut self, cx: &mut ConsumerContext<'_>) {
        let ledger = &mut self.ledger;
        ledger.wake = None;
        self.redeliveries.tick(cx, ledger);
        self.deadline.tick(cx, ledger);
        self.max_deliver.tick(cx, ledger);
        self.stall.tick(cx, ledger, self.counts.forgotten == 0);
    }

    /// The input has ended.
    pub fn conclude(&mut self, cx: &mut ConsumerContext<'_>) {
        self.redeliveries.conclude_all(cx, &mut self.ledger);
        self.deadline.report(cx, &self.ledger);
    }
}
