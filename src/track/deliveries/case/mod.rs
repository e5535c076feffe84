//! Decides why one message came back, from what its holder does before and after.
//!
//! The first copy seldom settles it. The holder's late ack tells a queue from a long handler,
//! and the acks behind that one tell whether the work came before the ack or after it.

mod watch;

use std::sync::Arc;
use std::time::Duration;

use self::watch::{Suspicion, Watch};
use super::ack::{AckKind, ClientAck};
use super::event::{Copies, LateAnswer, RedeliveryTrace, Verdict};
use super::holder::Holder;
use super::pending::PendingAck;
use super::settings::is_overdue;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::thresholds::SETTLING;

pub struct Case {
    pub trace: RedeliveryTrace,
    /// AckWait, or else the gap before the first copy.
    pub wait: Duration,
    place: u32,
    /// The holder was working through earlier messages when the first copy came.
    was_busy: bool,
    /// Just one message was ahead of it, which was first in line and acked at once.
    was_second: bool,
    has_progressed: bool,
    /// The holder got a copy itself, and so has that to ack too.
    holds_copy: bool,
    unanswered: u32,
    pub is_announced: bool,
    watch: Option<Watch>,
}

pub enum Outcome {
    Open,
    Decided(Verdict),
    /// There is nothing more to learn.
    Spent,
}

/// An answer, and what the consumer made of it.
pub struct SeenAck<'a> {
    pub at: Time,
    pub answer: &'a ClientAck,
    /// It was for a message that had already been settled.
    pub is_duplicate: bool,
    /// It settles all earlier messages too.
    pub is_cumulative: bool,
}

impl Case {
    /// `held` is the message as it was before the copy that came `now`.
    pub fn open(now: Time, held: &PendingAck, holder: &Holder, ack_wait: Option<Duration>) -> Self {
        let gap = now - held.timer;
        let wait = ack_wait.unwrap_or(gap);
        let earlier_copies = held.unanswered.saturating_sub(1);
        let trace = RedeliveryTrace {
            sequence: held.sequence,
            delivered: held.since,
            count: u64::from(held.count.saturating_sub(earlier_copies.into())).max(1),
            progress: (held.timer > held.delivered).then_some(held.timer),
            gap,
            copies: Copies {
                first: now,
                last: now,
                seen: earlier_copies.into(),
                untimed: earlier_copies.into(),
                count: held.count.into(),
                taker: None,
            },
            lead: holder.last_done,
            finished_meanwhile: holder.finished_since(held).into(),
            holding: holder.holding.into(),
            overtaken: holder.beyond(held.place) > 0,
            late: None,
            next_ack: None,
            copy_answered: None,
            left: None,
            was_dropped: false,
            others: 0,
            never_acks: false,
            ignored_body: false,
            was_accused: false,
        };
        let first_in_line = holder.last_unqueued.map(|done| done.sequence);
        Self {
            was_second: trace.finished_meanwhile == 1
                && trace.lead.is_some_and(|lead| {
                    Some(lead.sequence) == first_in_line && lead.took <= wait / 10
                }),
            has_progressed: trace.progress.is_some(),
            was_busy: is_working_towards(now, held, holder, wait),
            trace,
            wait,
            place: held.place,
            holds_copy: false,
            unanswered: held.unanswered.into(),
            is_announced: false,
            watch: None,
        }
    }

    /// The case of a message that was acked `now`, too late, before any copy had come.
    pub fn overdue(
        now: Time,
        held: &PendingAck,
        holder: &Holder,
        ack_wait: Option<Duration>,
    ) -> (Self, Verdict) {
        let mut case = Self::open(now, held, holder, ack_wait);
        case.trace.late = Some(LateAnswer { at: now, is_nak: false, is_for_unseen: false });
        let own_time = case.own_time(now, holder);
        // A copy that was held back shows that the client takes no message while it is busy.
        let was_held_back = case.trace.gap > case.wait.saturating_add(case.wait / 10);
        let verdict = case.queued(own_time, holder).unwrap_or(Verdict::SlowHandler {
            clear: (case.trace.finished_meanwhile == 0 || case.trace.overtaken)
                && (was_held_back || case.suspicion(holder) == Suspicion::None),
        });
        (case, verdict)
    }

    /// `taker` is whoever got the copy, if not the holder.
    pub fn copied(&mut self, now: Time, count: u64, taker: Option<&Arc<Client>>, holder: &Holder) {
        let copies = &mut self.trace.copies;
        let was_missed = !holder.covers(copies.last..);
        self.unanswered = if was_missed { 1 } else { self.unanswered.saturating_add(1) };
        (copies.last, copies.count, copies.seen) = (now, count, copies.seen + 1);
        copies.taker = taker.cloned().or(copies.taker.take());
        self.holds_copy |= taker.is_none();
    }

    /// Asked at a copy, since only a copy shows that a later ack did not settle this message too.
    pub fn is_passed_over(&self, holder: &Holder, deliveries: u32) -> bool {
        self.is_ignored(deliveries) && holder.beyond(self.place) > 0
    }

    fn is_ignored(&self, deliveries: u32) -> bool {
        self.unanswered >= deliveries
            && !self.has_progressed
            && !self.trace.was_accused
            && self.trace.late.is_none()
    }

    /// The holder has moved on, so the case need not stand in the way of another.
    pub fn is_dormant(&self, holder: &Holder) -> bool {
        let has_stopped_coming = holder
            .last_sign
            .is_some_and(|sign| sign - self.trace.copies.last > self.wait.saturating_mul(3));
        let is_over = match &self.watch {
            Some(watch) => watch.is_inconclusive(),
            None => self.trace.copy_answered.is_some() || has_stopped_coming,
        };
        self.trace.was_accused || (self.is_announced && is_over && holder.beyond(self.place) > 0)
    }

    /// Whether the answer is for the delivery that went unanswered, whichever connection it is on.
    pub fn is_answered_by(&self, answer: &ClientAck) -> bool {
        answer.sequence == self.trace.sequence
            && answer.count.is_some_and(|count| count <= self.trace.count)
    }

    /// A NAK on one connection can be analysed after the copy that it asked for on another.
    pub fn was_asked_for(&self, at: Time, answer: &ClientAck) -> bool {
        matches!(answer.kind, AckKind::Nak { .. })
            && self.is_answered_by(answer)
            && at < self.trace.copies.first + SETTLING
    }

    /// The holder answered this message or another. `holder` is as it was before that.
    pub fn heard(&mut self, heard: &SeenAck<'_>, holder: &Holder) -> Outcome {
        let SeenAck { at, answer, .. } = *heard;
        let is_same = answer.sequence == self.trace.sequence;
        let is_covered = heard.is_cumulative && answer.sequence > self.trace.sequence;
        match answer.kind {
            AckKind::InProgress if is_same && self.watch.is_none() => self.progressed(at, holder),
            AckKind::InProgress | AckKind::Ignored => Outcome::Open,
            _ if self.watch.is_some() => self.watched(heard, holder),
            _ if !is_same && !is_covered => Outcome::Open,
            _ if answer.count.is_some_and(|count| count >= self.trace.copies.count) => {
                self.trace.copy_answered.get_or_insert(at);
                self.unanswered = 0;
                Outcome::Open
            }
            _ => self.answered_late(heard, holder),
        }
    }

    /// The handler's time, if it takes one message at a time.
    fn own_time(&self, at: Time, holder: &Holder) -> Duration {
        at - holder.last_sign.unwrap_or_default().max(self.trace.delivered)
    }

    fn progressed(&mut self, at: Time, holder: &Holder) -> Outcome {
        let is_first = !std::mem::replace(&mut self.has_progressed, true);
        if is_first && self.was_busy && self.own_time(at, holder) < self.wait {
            return Outcome::Decided(Verdict::Queued { clear: true });
        }
        Outcome::Open
    }

    fn answered_late(&mut self, heard: &SeenAck<'_>, holder: &Holder) -> Outcome {
        let (at, wait) = (heard.at, self.wait);
        let own_time = self.own_time(at, holder);
        let is_nak = matches!(heard.answer.kind, AckKind::Nak { .. });
        let is_for_unseen = match heard.answer.count {
            Some(count) => count < self.trace.count,
            None => self.trace.count > 1 && !holder.is_seen_from_start(),
        };
        self.trace.late = Some(LateAnswer { at, is_nak, is_for_unseen });
        self.trace.overtaken = holder.beyond(self.place) > 0;
        if let Some(verdict) = self.queued(own_time, holder) {
            return Outcome::Decided(verdict);
        }
        if !is_overdue(at - self.trace.progress.unwrap_or(self.trace.delivered), wait) {
            return Outcome::Spent;
        }
        self.begin_watch(heard, own_time, holder)
    }

    fn queued(&self, own_time: Duration, holder: &Holder) -> Option<Verdict> {
        let RedeliveryTrace { late, finished_meanwhile, overtaken, .. } = self.trace;
        let was_behind =
            late.is_some_and(|late| late.is_for_unseen) && finished_meanwhile > 0 && !overtaken;
        // Without the handler's own time, slow ones that run side by side look the same.
        let clear = self.was_busy && holder.last_unqueued.is_some();
        (own_time < self.wait && (self.was_busy || was_behind || self.keeps_pace(own_time)))
            .then_some(Verdict::Queued { clear })
    }

    /// Only one message was ahead of it, and both took about as long.
    fn keeps_pace(&self, own_time: Duration) -> bool {
        let RedeliveryTrace { lead, finished_meanwhile, overtaken, delivered, .. } = self.trace;
        let pace = lead.map_or(Duration::ZERO, |lead| lead.at - delivered);
        finished_meanwhile == 1
            && !overtaken
            && (pace - pace / 3..pace.saturating_add(pace / 2)).contains(&own_time)
    }

    /// When to say that the message came back, if its cause is still open by then.
    pub fn announcement(&self) -> Option<Time> {
        // The ack that proves a queue is only moments away.
        let patience = if self.was_busy { SETTLING.max(self.wait / 2) } else { SETTLING };
        (!self.is_announced).then(|| self.trace.copies.first + patience)
    }

    /// The best that can be said when nothing more will be seen of the holder, or the watch is over.
    pub fn conclude(&self, now: Time, holder: &Holder, deliveries: Option<u32>) -> Outcome {
        if self.watch.is_some() {
            return self.best_after_ack(now, holder);
        }
        let has_passed = holder.beyond(self.place) > 0;
        if self.was_busy && !has_passed && self.own_time(now, holder) < self.wait {
            return Outcome::Decided(Verdict::Queued { clear: false });
        }
        let never_acks = holder.last_sign.is_none();
        let left_stuck = holder.left().is_some() && !has_passed;
        if deliveries.is_some_and(|least| self.is_ignored(least)) && (never_acks || left_stuck) {
            let clear = never_acks && holder.is_seen_from_start();
            return Outcome::Decided(Verdict::NeverAcked { clear });
        }
        Outcome::Spent
    }
}

/// Whether the holder is busy, lively, and not yet at this message.
fn is_working_towards(now: Time, held: &PendingAck, holder: &Holder, wait: Duration) -> bool {
    let is_recent = |at: Time| at > held.since && now - at <= wait / 2;
    // A pool of workers finishes a few later messages first.
    let passed = holder.beyond(held.place);
    let earlier = holder.finished_since(held).saturating_sub(passed);
    let is_acking = earlier >= 2
        && earlier / 4 >= passed
        && holder.last_sign.is_some_and(is_recent)
        && !holder.works_abreast(now, held);
    let is_extending = passed == 0
        && holder.last_progress.is_some_and(|(at, other)| is_recent(at) && other < held.sequence);
    held.timer == held.delivered && (is_acking || is_extending)
}
