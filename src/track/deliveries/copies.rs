//! What a consumer does with a message that comes again: one case per holder, one cause per episode.

use std::sync::Arc;
use std::time::Duration;

use super::answers::{AckKind, ClientAck};
use super::case::{Case, Outcome, SeenAck};
use super::consumer::Consumer;
use super::context::ConsumerContext;
use super::event::{AckFinding, PreviousDelivery, RedeliveryTrace, UnexpectedCopy, Verdict};
use super::holder::Episode;
use super::pending::{AckState, CopyRole, PendingAck};
use crate::time::{Time, earliest};
use crate::track::base::thresholds::SETTLING;

/// Copies are put down to a denied ack for this long after the denial, or for longer than AckWait.
const DENIAL_LIFETIME: Duration = Duration::from_secs(600);

const LOOKUP_TIME: Duration = Duration::from_secs(2);

/// What it takes to judge a copy of a message that is not in the window.
#[derive(Default)]
pub struct Strays {
    /// The first and the last sequence between which a message has left the window only by being acked.
    vouched: Option<(u64, u64)>,
    pending: Option<(u32, UnexpectedCopy)>,
    has_told_unseen: bool,
    last_denial: Option<Time>,
    last_undecided: Option<Time>,
}

impl Strays {
    #[inline]
    pub fn vouch_for(&mut self, sequence: u64) {
        let (_, last) = self.vouched.get_or_insert((sequence, sequence));
        *last = sequence.max(*last);
    }

    pub fn forget(&mut self, sequence: u64) {
        if let Some((first, _)) = &mut self.vouched {
            *first = sequence.saturating_add(1).max(*first);
        }
    }

    pub fn forget_all(&mut self) {
        self.vouched = None;
    }
}

impl Consumer {
    /// The server refused a publish to an ack subject. That explains the copies, and is told elsewhere.
    pub fn ack_denied(&mut self, now: Time) {
        self.strays.last_denial = Some(now);
        for index in std::mem::take(&mut self.cases) {
            self.holder_mut(index).case = None;
        }
    }

    pub(super) fn is_denied(&self, now: Time) -> bool {
        let wait =
            self.settings.as_ref().map_or(Duration::ZERO, |settings| settings.wait_after(u64::MAX));
        self.strays.last_denial.is_some_and(|at| now < at + DENIAL_LIFETIME + wait)
    }

    /// `copy` is about to enter the window, and takes over what is known of the message.
    pub(super) fn copied(&mut self, cx: &mut ConsumerContext<'_>, copy: &mut PendingAck) {
        let before = self.pending.get_mut(copy.sequence).copied();
        copy.naks = before.map_or(0, |before| before.naks);
        if self.is_denied(cx.now) {
            return;
        }
        let Some(before) = before else {
            if !self.crossed(cx, copy) {
                self.strayed(cx.now, copy, true);
            }
            return;
        };
        if before.state != AckState::Waiting {
            return;
        }
        let presence = Arc::clone(&self.holder(before.holder).presence);
        if before.role != CopyRole::Followed && presence.was_missed_since(before.timer) {
            return self.strayed(cx.now, copy, false);
        }
        self.deadlines.cancel_near();
        let is_followed = before.role == CopyRole::Followed && self.follow(cx, copy);
        if presence.left().is_some_and(|left| left <= cx.now) {
            if is_followed {
                copy.role = CopyRole::Followed;
            } else {
                self.tell_departure(cx, &before, copy);
            }
            return;
        }
        if copy.holder == before.holder {
            *copy = PendingAck { delivered: cx.now, timer: cx.now, count: copy.count, ..before };
        }
        copy.first = before.first;
        copy.unanswered = before.unanswered.saturating_add(1);
        copy.role = match before.role {
            CopyRole::Followed => CopyRole::Followed,
            _ => self.account_for(cx, &before, copy),
        };
    }

    fn strayed(&mut self, now: Time, copy: &PendingAck, may_be_acked: bool) {
        let is_vouched = may_be_acked
            && self
                .strays
                .vouched
                .is_some_and(|(first, last)| (first..=last).contains(&copy.sequence))
            && self.view.share().is_none();
        let past = if is_vouched {
            let mut acks = self.holders.iter().filter_map(|holder| holder.last_done);
            PreviousDelivery::Acked(acks.find(|done| done.sequence == copy.sequence))
        } else if std::mem::replace(&mut self.strays.has_told_unseen, true) {
            return;
        } else {
            PreviousDelivery::Unseen
        };
        let stray =
            UnexpectedCopy { sequence: copy.sequence, count: copy.count.into(), at: now, past };
        self.strays.pending.get_or_insert((copy.holder, stray));
        self.deadlines.cancel_near();
        self.wake_by(Some(now + SETTLING));
    }

    /// Acks and copies cross all the time while a client is behind, which is then the thing to tell.
    pub(super) fn tell_stray(&mut self, cx: &mut ConsumerContext<'_>) {
        let Some((holder, stray)) = self.strays.pending.take() else { return };
        if !self.is_denied(cx.now) && !self.holders.iter().any(|holder| holder.is_in_trouble()) {
            cx.raise(self.about(holder), AckFinding::UnexpectedCopy(stray));
        }
    }

    fn tell_departure(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        before: &PendingAck,
        copy: &PendingAck,
    ) {
        if !self.holder(before.holder).is_departure_told {
            let mut case = self.new_case(cx.now, before);
            self.add_copy(&mut case, before.holder, copy);
            self.decide(cx, before.holder, Box::new(case), Verdict::HolderLeft);
        }
    }

    fn new_case(&self, now: Time, before: &PendingAck) -> Case {
        let wait = self
            .settings_of(before.holder)
            .map(|settings| settings.wait_after(before.count.into()));
        Case::open(now, before, self.holder(before.holder), wait)
    }

    pub(super) fn add_copy(&self, case: &mut Case, holder: u32, copy: &PendingAck) {
        let taker = (copy.holder != holder).then(|| &self.holder(copy.holder).presence.client);
        case.copied(copy.delivered, copy.count.into(), taker, self.holder(holder));
    }

    /// Puts a copy down to its holder's case or episode, or opens a case for it.
    fn account_for(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        before: &PendingAck,
        copy: &PendingAck,
    ) -> CopyRole {
        let index = before.holder;
        let is_passed_over = self.holder(index).beyond(before.place) > 0
            && u32::from(copy.unanswered) >= cx.resources.thresholds.never_acked_deliveries;
        if self.join_case(before) || (!is_passed_over && self.join_episode(cx, before)) {
            return CopyRole::Counted;
        }
        let case = Box::new(self.new_case(cx.now, before));
        self.take_case(index);
        self.keep_case(index, case);
        self.follow(cx, copy);
        CopyRole::Followed
    }

    /// Counts a message that came back in its holder's case, if that is still going on.
    pub(super) fn join_case(&mut self, before: &PendingAck) -> bool {
        let holder = self.holder_mut(before.holder);
        let is_dormant = holder.case.as_ref().is_some_and(|case| case.is_dormant(holder));
        let Some(case) = holder.case.as_mut().filter(|_| !is_dormant) else { return false };
        case.trace.others += u64::from(before.role == CopyRole::No);
        let due = case.end_of_watch();
        self.wake_by(due);
        true
    }

    /// Counts a message that came back in its holder's episode, if that covers it.
    pub(super) fn join_episode(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        before: &PendingAck,
    ) -> bool {
        let episode = self.holder_mut(before.holder).episode.as_mut();
        let Some(episode) = episode.filter(|episode| episode.covers(before)) else { return false };
        let is_new = before.role == CopyRole::No;
        episode.last_copy = cx.now;
        episode.trace.others += u64::from(is_new);
        if is_new && is_milestone(episode.trace.others) {
            let what = AckFinding::Redelivered(episode.verdict, episode.trace.clone());
            cx.raise(self.about(before.holder), what);
        }
        true
    }

    /// Adds a copy to the case of its message. False if that is closed.
    fn follow(&mut self, cx: &mut ConsumerContext<'_>, copy: &PendingAck) -> bool {
        let is_about_it = |index: &u32| {
            let case = self.holder(*index).case.as_ref();
            case.is_some_and(|case| case.trace.sequence == copy.sequence)
        };
        let Some(index) = self.cases.iter().copied().find(is_about_it) else { return false };
        let Some(mut case) = self.take_case(index) else { return false };
        self.add_copy(&mut case, index, copy);
        if case.is_passed_over(self.holder(index), cx.resources.thresholds.never_acked_deliveries) {
            // The case stays open, since a very late ack would prove this wrong.
            self.tell(cx, index, Verdict::NeverAcked { clear: true }, &mut case.trace);
            (case.trace.was_accused, case.is_announced) = (true, true);
        }
        self.keep_case(index, case);
        true
    }

    pub(super) fn tell_cases(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        by: u32,
        answer: &ClientAck,
        is_duplicate: bool,
        is_cumulative: bool,
    ) {
        let heard = SeenAck { at: cx.now, answer, is_duplicate, is_cumulative };
        for position in (0..self.cases.len()).rev() {
            let Some(&index) = self.cases.get(position) else { continue };
            let Some(mut case) = self.holder_mut(index).case.take() else { continue };
            if case.was_asked_for(cx.now, answer) {
                self.take_case(index);
                continue;
            }
            let outcome = if index == by || case.is_answered_by(answer) {
                case.heard(&heard, self.holder(index))
            } else {
                let ends_it = !matches!(answer.kind, AckKind::InProgress | AckKind::Ignored);
                if ends_it && answer.sequence == case.trace.sequence {
                    case.trace.copy_answered.get_or_insert(cx.now);
                }
                Outcome::Open
            };
            self.apply(cx, index, case, outcome);
        }
    }

    pub(super) fn review_cases(&mut self, cx: &mut ConsumerContext<'_>) {
        let now = cx.now;
        for index in self.cases.clone() {
            let Some(mut case) = self.take_case(index) else { continue };
            let mut outcome = Outcome::Open;
            if case.end_of_watch().is_some_and(|end| end <= now) {
                outcome = case.conclude(now, self.holder(index), None);
            } else if case.announcement().is_some_and(|due| due <= now) {
                outcome = self.announce(cx, index, &mut case);
            }
            self.apply(cx, index, case, outcome);
        }
        match self.strays.pending.map(|(_, stray)| stray.at + SETTLING) {
            Some(due) if due <= now => self.tell_stray(cx),
            due => self.wake_by(due),
        }
    }

    fn announce(&mut self, cx: &mut ConsumerContext<'_>, index: u32, case: &mut Case) -> Outcome {
        case.is_announced = true;
        if self.had_left(index, case) {
            return Outcome::Decided(Verdict::HolderLeft);
        }
        // The diagnosis may bring the terms by a lookup, and those may show this to be the last attempt.
        self.wake_by(self.settings.is_none().then(|| cx.now + LOOKUP_TIME));
        // Workers that fall behind together are one piece of news.
        if self.strays.last_undecided.is_none_or(|last| cx.now - last > case.trace.gap) {
            self.strays.last_undecided = Some(cx.now);
            self.tell(cx, index, Verdict::Undecided, &mut case.trace);
        }
        Outcome::Open
    }

    /// The close may have been analysed after the copy.
    fn had_left(&self, index: u32, case: &Case) -> bool {
        self.holder(index).presence.left().is_some_and(|left| left <= case.trace.copies.first)
    }

    /// Nothing more will be seen of this holder.
    pub fn conclude_case(&mut self, cx: &mut ConsumerContext<'_>, index: u32) {
        let Some(mut case) = self.take_case(index) else { return };
        let least = cx.resources.thresholds.never_acked_deliveries;
        let is_whole = !self.view.is_partial_since(case.trace.delivered);
        let outcome = if self.had_left(index, &case) {
            Outcome::Decided(Verdict::HolderLeft)
        } else {
            case.conclude(cx.now, self.holder(index), is_whole.then_some(least))
        };
        // A stall that has grown since it was announced is told once more, with its final count.
        let has_grown = case.trace.copies.seen >= least.into() && !case.trace.was_accused;
        if has_grown && matches!(outcome, Outcome::Spent) {
            return self.tell(cx, index, Verdict::Undecided, &mut case.trace);
        }
        self.apply(cx, index, case, outcome);
    }

    fn apply(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        index: u32,
        mut case: Box<Case>,
        outcome: Outcome,
    ) {
        match outcome {
            Outcome::Open => return self.keep_case(index, case),
            Outcome::Decided(verdict) => self.decide(cx, index, case, verdict),
            Outcome::Spent if case.is_announced => {}
            Outcome::Spent => drop(self.announce(cx, index, &mut case)),
        }
        self.take_case(index);
    }

    pub(super) fn decide(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        index: u32,
        case: Box<Case>,
        verdict: Verdict,
    ) {
        let Case { mut trace, wait, .. } = *case;
        // The ack just before the delivery tells an early ack from a slow handler.
        let was_missed = self.holder(index).presence.had_gap_since(trace.delivered - wait);
        let verdict = if was_missed { verdict.hedged() } else { verdict };
        self.tell(cx, index, verdict, &mut trace);
        let holder = self.holder_mut(index);
        if matches!(verdict, Verdict::HolderLeft | Verdict::NeverAcked { .. }) {
            holder.is_departure_told = true;
        } else {
            let (decided, last_copy) = (cx.now, cx.now);
            holder.episode =
                Some(Box::new(Episode { verdict, trace, wait, decided, last_copy, ended: None }));
        }
    }

    fn tell(
        &self,
        cx: &mut ConsumerContext<'_>,
        index: u32,
        verdict: Verdict,
        trace: &mut RedeliveryTrace,
    ) {
        let holder = self.holder(index);
        trace.left = holder.presence.left();
        trace.was_dropped = holder.presence.was_dropped();
        trace.never_acks = holder.last_sign.is_none() && trace.late.is_none();
        trace.ignored_body = holder.sent_ignored_body;
        cx.raise(self.about(index), AckFinding::Redelivered(verdict, trace.clone()));
    }

    fn take_case(&mut self, index: u32) -> Option<Box<Case>> {
        self.cases.retain(|other| *other != index);
        self.holder_mut(index).case.take()
    }

    fn keep_case(&mut self, index: u32, case: Box<Case>) {
        self.wake_by(earliest([case.announcement(), case.end_of_watch()]));
        self.holder_mut(index).case = Some(case);
        if !self.cases.contains(&index) {
            self.cases.push(index);
        }
    }
}

/// An episode that goes on is told again at 100, 1,000, 10,000 messages and so on.
fn is_milestone(count: u64) -> bool {
    count >= 100 && count == 10u64.pow(count.ilog10())
}
