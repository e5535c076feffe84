//! What a consumer does with an ack, a NAK or any other answer to a delivery.

use std::collections::HashMap;
use std::time::Duration;

use super::consumer::{Consumer, Delivery};
use super::context::ConsumerContext;
use super::crossing::is_overdue;
use super::event::{AckFinding, Completion, NakLoop};
use super::pending::{AckState, CopyRole, PendingAck};
use crate::time::Time;
use crate::track::base::thresholds::SETTLING;
use crate::wire::jetstream::info::AckPolicy;

const MOST_EARLY_ANSWERS: usize = 4096;
const EARLY_ANSWER_LIFETIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct ClientAck {
    pub sequence: u64,
    /// Which delivery it answers. NATS Streaming does not say.
    pub count: Option<u64>,
    pub kind: AckKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AckKind {
    Ack,
    Terminate,
    Nak { is_delayed: bool },
    InProgress,
    Ignored,
}

impl Consumer {
    /// Returns the oldest of the messages that it settles.
    pub(super) fn settle_through(&mut self, sequence: u64) -> Option<PendingAck> {
        let oldest = self.pending.oldest().copied().filter(|held| held.sequence <= sequence)?;
        while let Some(next) = self.pending.oldest().filter(|held| held.sequence <= sequence) {
            self.release(next.sequence);
        }
        Some(oldest)
    }

    pub(super) fn catch_up(&mut self, cx: &mut ConsumerContext<'_>, to: u32, delivery: &Delivery) {
        let Delivery { sequence, count, .. } = *delivery;
        if cx.now - self.last_early > EARLY_ANSWER_LIFETIME {
            self.early = HashMap::default();
        } else if let Some(kind) = self.early.remove(&(sequence, count)) {
            self.answered(cx, to, &ClientAck { sequence, count: Some(count), kind });
        }
    }

    fn keep_for_later(&mut self, now: Time, sequence: u64, count: u64, kind: AckKind) {
        if self.early.len() >= MOST_EARLY_ANSWERS {
            self.early.clear();
            self.deadlines.doubt_until(now + EARLY_ANSWER_LIFETIME);
        }
        self.early.insert((sequence, count), kind);
        self.last_early = now;
    }

    #[inline]
    pub fn answered(&mut self, cx: &mut ConsumerContext<'_>, from: u32, answer: &ClientAck) {
        let now = cx.now;
        self.used(now);
        if self.settings.as_ref().is_some_and(|settings| !settings.needs_acks()) {
            return;
        }
        let held = self.pending.get_mut(answer.sequence).copied();
        if let Some(count) = answer.count
            && held.is_none_or(|held| count > held.count.into())
        {
            self.keep_for_later(now, answer.sequence, count, answer.kind);
        }
        let by = self.worker_behind(from, held.as_ref());
        let is_cumulative = matches!(answer.kind, AckKind::Ack | AckKind::Terminate)
            && self.settings.as_ref().is_some_and(|settings| settings.policy == AckPolicy::All);
        if !self.cases.is_empty() {
            self.tell_cases(cx, by, answer, held.is_none(), is_cumulative);
        }
        match (answer.kind, held) {
            (AckKind::Ignored, _) => return self.holder_mut(by).sent_ignored_body = true,
            (AckKind::InProgress, _) => self.extend(now, by, answer.sequence),
            (AckKind::Nak { is_delayed }, Some(held)) => self.refuse(cx, &held, answer, is_delayed),
            (AckKind::Nak { .. }, None) => {}
            (AckKind::Ack | AckKind::Terminate, _) => self.settle(cx, by, answer, is_cumulative),
        }
        if answer.kind != AckKind::InProgress {
            self.finish(now, by, held.as_ref());
        }
        self.holder_mut(by).last_sign = Some(now);
        self.stall.moved(now);
        self.expect_stall(cx);
    }

    /// A connection that is sent no messages acks on behalf of one that is.
    #[inline]
    fn worker_behind(&mut self, from: u32, held: Option<&PendingAck>) -> u32 {
        let acker = self.holder_mut(from);
        if acker.places > 0 {
            return from;
        }
        acker.acks_for = held.map(|held| held.holder).or(acker.acks_for);
        acker.acks_for.unwrap_or(from)
    }

    fn extend(&mut self, now: Time, by: u32, sequence: u64) {
        self.holder_mut(by).last_progress = Some((now, sequence));
        if let Some(held) = self.pending.get_mut(sequence) {
            (held.timer, held.unanswered) = (now, 1);
        }
    }

    fn refuse(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        held: &PendingAck,
        answer: &ClientAck,
        is_delayed: bool,
    ) {
        let count = answer.count.unwrap_or(held.count.into());
        let is_last =
            self.settings.as_ref().is_some_and(|it| it.is_last_attempt(held.count.into()));
        let Some(entry) = self.pending.get_mut(held.sequence) else { return };
        if count > held.count.into() || held.state != AckState::Waiting {
            return;
        }
        // One that is analysed after the copy that it asked for says nothing of that copy.
        if count < held.count.into() && cx.now < held.delivered + SETTLING {
            (entry.first, entry.since) = (held.delivered, held.delivered);
            (entry.unanswered, entry.role) = (1, CopyRole::No);
        } else if count == u64::from(held.count) || !is_last {
            // A last attempt is left to its own answer, which may yet be an ack.
            entry.state = if is_delayed { AckState::Postponed } else { AckState::Refused };
        }
        entry.naks = entry.naks.saturating_add(u16::from(!is_delayed));
        if entry.naks > held.naks && u32::from(entry.naks) == cx.resources.thresholds.nak_loop_count
        {
            let (sequence, naks, delivered) = (held.sequence, entry.naks.into(), held.delivered);
            let found = NakLoop { sequence, naks, count, delivered, refused: cx.now };
            cx.raise(self.about(held.holder), AckFinding::NakLoop(found));
        }
        self.check_last_refusal(cx, held, count);
    }

    #[inline]
    fn settle(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        by: u32,
        answer: &ClientAck,
        is_cumulative: bool,
    ) {
        // Terms that come later may show a `+TERM` to have been cumulative too.
        self.highest_acked = self.highest_acked.max(answer.sequence);
        let settled = if is_cumulative {
            self.settle_through(answer.sequence)
        } else {
            self.release(answer.sequence)
        };
        let Some(held) = settled else { return };
        if held.state != AckState::Waiting {
            return self.strays.forget(held.sequence);
        }
        self.tally.record(cx, &self.origin, held.first);
        let is_for_another_delivery = answer.sequence == held.sequence
            && answer.count.is_some_and(|count| count != u64::from(held.count));
        if held.role == CopyRole::No && held.unanswered == 1 && !is_for_another_delivery {
            self.check_margin(cx, by, &held);
        }
    }

    #[inline]
    fn finish(&mut self, now: Time, by: u32, held: Option<&PendingAck>) {
        let holder = self.holder_mut(by);
        holder.finished = holder.finished.wrapping_add(1);
        let Some(held) = held.filter(|held| held.holder == by) else { return };
        holder.last_done =
            Some(Completion { sequence: held.sequence, at: now, took: now - held.since });
        if held.has_one_place && holder.finished_since(held) == 1 {
            holder.last_unqueued = holder.last_done;
        }
        if held.has_one_place && holder.beyond(held.place) == 0 {
            holder.furthest = held.place;
        }
        if let Some(episode) = &mut holder.episode
            && held.role == CopyRole::No
            && held.since > episode.decided
            && !is_overdue(now - held.timer, episode.wait)
        {
            episode.ended.get_or_insert(now);
        }
    }
}
