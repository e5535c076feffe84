//! What becomes of a message that comes again: one case per holder, one cause per episode.

use std::collections::BTreeMap;
use std::time::Duration;

use smallvec::SmallVec;

use super::ack::AckKind;
use super::case::{Case, Outcome, SeenAck};
use super::context::ConsumerContext;
use super::crossing::{OverdueAck, OverdueAcks};
use super::event::{AckFinding, Verdict};
use super::holder::Holder;
use super::ledger::Ledger;
use super::pending::{AckState, CopyRole, PendingAck};
use super::unexpected::UnexpectedCopies;
use super::verdicts::{decide, join_episode, report};
use crate::time::{Time, earliest};

const LOOKUP_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Redeliveries {
    /// By holder.
    cases: BTreeMap<u32, Box<Case>>,
    pub overdue: OverdueAcks,
    unexpected: UnexpectedCopies,
    last_undecided: Option<Time>,
}

impl Redeliveries {
    #[inline]
    pub fn has_cases(&self) -> bool {
        !self.cases.is_empty()
    }

    pub fn drop_cases(&mut self, ledger: &mut Ledger) {
        for index in std::mem::take(&mut self.cases).into_keys() {
            ledger.holder_mut(index).has_case = false;
        }
    }

    /// Whether the holder's messages are coming back, or it has yet to catch up after that.
    pub fn is_behind(&self, ledger: &Ledger, index: u32) -> bool {
        let holder = ledger.holder(index);
        self.cases.get(&index).is_some_and(|case| !case.is_dormant(holder))
            || holder.episode.as_ref().is_some_and(|episode| episode.ended.is_none())
    }

    /// `copy` is about to be held, and takes over what is known of the message. Returns whether
    /// it will be reported, by itself or as part of an episode.
    pub fn copied(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        copy: &mut PendingAck,
    ) -> bool {
        let before = ledger.pending.get_mut(copy.sequence).copied();
        copy.naks = before.map_or(0, |before| before.naks);
        if ledger.is_denied(cx.now) {
            return false;
        }
        let Some(before) = before else {
            let was_acked =
                ledger.pending.was_acked(copy.sequence) && ledger.sequence.share().is_none();
            return self.crossed(cx, ledger, copy)
                || self.unexpected.add(cx.now, ledger, copy, was_acked);
        };
        if before.state != AckState::Waiting {
            return false;
        }
        if before.role != CopyRole::Followed && !ledger.holder(before.holder).covers(before.timer..)
        {
            return self.unexpected.add(cx.now, ledger, copy, false);
        }
        let is_followed = before.role == CopyRole::Followed && self.follow(cx, ledger, copy);
        if ledger.holder(before.holder).left().is_some_and(|left| left <= cx.now) {
            if is_followed {
                copy.role = CopyRole::Followed;
            } else if !ledger.holder(before.holder).is_departure_told {
                let mut case = open_case(cx.now, ledger, &before);
                add_copy(ledger, &mut case, before.holder, copy);
                decide(cx, ledger, before.holder, case, Verdict::HolderLeft);
            }
            return true;
        }
        if copy.holder == before.holder {
            *copy = PendingAck { delivered: cx.now, timer: cx.now, count: copy.count, ..before };
        }
        copy.first = before.first;
        copy.unanswered = before.unanswered.saturating_add(1);
        copy.role = match before.role {
            CopyRole::Followed => CopyRole::Followed,
            _ => self.account_for(cx, ledger, &before, copy),
        };
        true
    }

    /// Accounts for a copy of a settled message, if it crossed an overdue ack.
    fn crossed(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        copy: &mut PendingAck,
    ) -> bool {
        let Some(overdue) = self.overdue.crossed_by(cx.now, copy.sequence) else { return false };
        let OverdueAck { held, mut case, verdict, .. } = *overdue;
        copy.role = CopyRole::Counted;
        if !self.join_case(ledger, &held) && !join_episode(cx, ledger, &held) {
            case.trace.copies.first = cx.now;
            add_copy(ledger, &mut case, held.holder, copy);
            decide(cx, ledger, held.holder, case, verdict);
        }
        true
    }

    /// Puts a copy down to its holder's case or episode, or opens a case for it.
    fn account_for(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        before: &PendingAck,
        copy: &PendingAck,
    ) -> CopyRole {
        let is_passed_over = ledger.holder(before.holder).beyond(before.place) > 0
            && u32::from(copy.unanswered) >= cx.resources.thresholds.load().never_acked_deliveries;
        if self.join_case(ledger, before) || (!is_passed_over && join_episode(cx, ledger, before)) {
            return CopyRole::Counted;
        }
        let case = Box::new(open_case(cx.now, ledger, before));
        self.keep_case(ledger, before.holder, case);
        self.follow(cx, ledger, copy);
        CopyRole::Followed
    }

    /// Counts a message that came back in its holder's case, if that is still going on.
    fn join_case(&mut self, ledger: &mut Ledger, before: &PendingAck) -> bool {
        let case = self.cases.get_mut(&before.holder);
        let Some(case) = case.filter(|it| !it.is_dormant(ledger.holder(before.holder))) else {
            return false;
        };
        case.trace.others += u64::from(before.role == CopyRole::No);
        ledger.wake_by(case.end_of_watch());
        true
    }

    /// Adds a copy to the case of its message. False if that is closed.
    fn follow(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        copy: &PendingAck,
    ) -> bool {
        let found = self.cases.iter_mut().find(|(_, case)| case.trace.sequence == copy.sequence);
        let Some((&index, case)) = found else { return false };
        add_copy(ledger, case, index, copy);
        if case.is_passed_over(
            ledger.holder(index),
            cx.resources.thresholds.load().never_acked_deliveries,
        ) {
            // The case stays open, since a very late ack would prove this wrong.
            report(cx, ledger, index, Verdict::NeverAcked { clear: true }, &mut case.trace);
            (case.trace.was_accused, case.is_announced) = (true, true);
        }
        ledger.wake_by(earliest([case.announcement(), case.end_of_watch()]));
        true
    }

    /// Shows each open case an ack that the holder `by` sent.
    pub fn acked(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        by: u32,
        ack: &SeenAck<'_>,
    ) {
        for index in self.holders_with_cases() {
            let Some(mut case) = self.take_case(ledger, index) else { continue };
            if case.was_asked_for(cx.now, ack.answer) {
                continue;
            }
            let outcome = if index == by || case.is_answered_by(ack.answer) {
                case.heard(ack, ledger.holder(index))
            } else {
                let ends_it = !matches!(ack.answer.kind, AckKind::InProgress | AckKind::Ignored);
                if ends_it && ack.answer.sequence == case.trace.sequence {
                    case.trace.copy_answered.get_or_insert(cx.now);
                }
                Outcome::Open
            };
            self.apply(cx, ledger, index, case, outcome);
        }
    }

    pub fn tick(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        let now = cx.now;
        for index in self.holders_with_cases() {
            let Some(mut case) = self.take_case(ledger, index) else { continue };
            let mut outcome = Outcome::Open;
            if case.end_of_watch().is_some_and(|end| end <= now) {
                outcome = case.conclude(now, ledger.holder(index), None);
            } else if case.announcement().is_some_and(|due| due <= now) {
                outcome = self.announce(cx, ledger, index, &mut case);
            }
            self.apply(cx, ledger, index, case, outcome);
        }
        match self.unexpected.due() {
            Some(due) if due <= now => self.report_unexpected(cx, ledger),
            due => ledger.wake_by(due),
        }
    }

    /// Acks and copies cross all the time while a client is behind, which is then the thing to report.
    fn report_unexpected(&mut self, cx: &mut ConsumerContext<'_>, ledger: &Ledger) {
        let Some((holder, copy)) = self.unexpected.take() else { return };
        let is_any_behind = (0..ledger.holders.len() as u32).any(|it| self.is_behind(ledger, it));
        if !ledger.is_denied(cx.now) && !is_any_behind {
            cx.raise(ledger.snapshot(holder), AckFinding::UnexpectedCopy(copy));
        }
    }

    fn announce(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        index: u32,
        case: &mut Case,
    ) -> Outcome {
        case.is_announced = true;
        if had_left(ledger.holder(index), case) {
            return Outcome::Decided(Verdict::HolderLeft);
        }
        // The diagnosis may bring the settings by a lookup, which may show this to be the last attempt.
        ledger.wake_by(ledger.settings.is_none().then(|| cx.now + LOOKUP_TIME));
        // Workers that fall behind together are one piece of news.
        if self.last_undecided.is_none_or(|last| cx.now - last > case.trace.gap) {
            self.last_undecided = Some(cx.now);
            report(cx, ledger, index, Verdict::Undecided, &mut case.trace);
        }
        Outcome::Open
    }

    /// Nothing more will be seen of this holder.
    pub fn conclude(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger, index: u32) {
        let Some(mut case) = self.take_case(ledger, index) else { return };
        let least = cx.resources.thresholds.load().never_acked_deliveries;
        let outcome = if had_left(ledger.holder(index), &case) {
            Outcome::Decided(Verdict::HolderLeft)
        } else {
            let is_whole = !cx.is_isolated && ledger.sequence.covers(case.trace.delivered);
            case.conclude(cx.now, ledger.holder(index), is_whole.then_some(least))
        };
        // A stall that has grown since it was announced is reported once more, with its final count.
        let has_grown = case.trace.copies.seen >= least.into() && !case.trace.was_accused;
        if has_grown && matches!(outcome, Outcome::Spent) {
            return report(cx, ledger, index, Verdict::Undecided, &mut case.trace);
        }
        self.apply(cx, ledger, index, case, outcome);
    }

    /// The input has ended.
    pub fn conclude_all(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        for index in self.holders_with_cases() {
            self.conclude(cx, ledger, index);
        }
        self.report_unexpected(cx, ledger);
    }

    fn apply(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        index: u32,
        mut case: Box<Case>,
        outcome: Outcome,
    ) {
        match outcome {
            Outcome::Open => self.keep_case(ledger, index, case),
            Outcome::Decided(verdict) => decide(cx, ledger, index, *case, verdict),
            Outcome::Spent if case.is_announced => {}
            Outcome::Spent => drop(self.announce(cx, ledger, index, &mut case)),
        }
    }

    fn holders_with_cases(&self) -> SmallVec<[u32; 8]> {
        self.cases.keys().copied().collect()
    }

    fn take_case(&mut self, ledger: &mut Ledger, index: u32) -> Option<Box<Case>> {
        ledger.holder_mut(index).has_case = false;
        self.cases.remove(&index)
    }

    fn keep_case(&mut self, ledger: &mut Ledger, index: u32, case: Box<Case>) {
        ledger.wake_by(earliest([case.announcement(), case.end_of_watch()]));
        ledger.holder_mut(index).has_case = true;
        self.cases.insert(index, case);
    }
}

fn open_case(now: Time, ledger: &Ledger, before: &PendingAck) -> Case {
    Case::open(now, before, ledger.holder(before.holder), ledger.wait_for(before))
}

fn add_copy(ledger: &Ledger, case: &mut Case, holder: u32, copy: &PendingAck) {
    let taker = (copy.holder != holder).then(|| &ledger.holder(copy.holder).client);
    case.copied(copy.delivered, copy.count.into(), taker, ledger.holder(holder));
}

/// The close may have been analysed after the copy.
fn had_left(holder: &Holder, case: &Case) -> bool {
    holder.left().is_some_and(|left| left <= case.trace.copies.first)
}
