//! A consumer's open inquiries, one for each holder at most: when each is fitted, announced and closed.

use std::collections::BTreeMap;
use std::time::Duration;

use smallvec::SmallVec;

use super::ack::ClientAck;
use super::context::ConsumerContext;
use super::event::Verdict;
use super::history::FitAllowance;
use super::inquiry::{Inquiry, Outcome};
use super::ledger::Ledger;
use super::pending::PendingAck;
use super::verdicts::{decide, report};
use crate::time::{Time, earliest};

const LOOKUP_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Inquiries {
    /// By holder.
    open: BTreeMap<u32, Box<Inquiry>>,
    allowance: FitAllowance,
    last_undecided: Option<Time>,
}

impl Inquiries {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn clear(&mut self, ledger: &mut Ledger) {
        for index in std::mem::take(&mut self.open).into_keys() {
            ledger.holder_mut(index).has_inquiry = false;
        }
    }

    pub fn is_going_on(&self, ledger: &Ledger, index: u32) -> bool {
        self.open.get(&index).is_some_and(|inquiry| !inquiry.is_dormant(ledger.holder(index)))
    }

    /// Takes the place of a dormant one. `copy` is the one that it is opened for.
    pub fn begin(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        index: u32,
        mut inquiry: Inquiry,
        copy: &PendingAck,
    ) {
        add_copy(ledger, &mut inquiry, index, copy);
        ledger.holder_mut(index).has_inquiry = true;
        self.open.insert(index, Box::new(inquiry));
        self.attend(cx, ledger, index);
    }

    /// Counts another message that came back in its holder's inquiry, if that is going on.
    pub fn join(&mut self, ledger: &Ledger, index: u32, is_new: bool) -> bool {
        let inquiry = self.open.get_mut(&index).filter(|it| !it.is_dormant(ledger.holder(index)));
        inquiry.map(|inquiry| inquiry.trace.others += u64::from(is_new)).is_some()
    }

    /// Adds a copy to the inquiry into its message. False if there is none.
    pub fn follow(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        copy: &PendingAck,
    ) -> bool {
        let found = self.open.iter_mut().find(|(_, it)| it.trace.sequence == copy.sequence);
        let Some((&index, inquiry)) = found else { return false };
        let was_ripe = inquiry.is_ripe(never_acked_deliveries(cx));
        add_copy(ledger, inquiry, index, copy);
        if !was_ripe && inquiry.is_ripe(never_acked_deliveries(cx)) {
            inquiry.next_fit = Some(cx.now);
        }
        self.attend(cx, ledger, index);
        true
    }

    /// Shows each inquiry an answer that the holder `by` sent, and that is in its log by now.
    pub fn heard(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        by: u32,
        ack: &ClientAck,
        is_cumulative: bool,
    ) {
        let concerned = self
            .open
            .iter()
            .filter(|(index, it)| **index == by || it.trace.sequence == ack.sequence);
        for index in SmallVec::<[u32; 4]>::from_iter(concerned.map(|(index, _)| *index)) {
            let Some(inquiry) = self.open.get_mut(&index) else { continue };
            if inquiry.was_asked_for(cx.now, ack) {
                self.close(ledger, index);
                continue;
            }
            inquiry.heard(cx.now, ack, is_cumulative, (index == by).then(|| ledger.holder(by)));
            self.attend(cx, ledger, index);
        }
    }

    pub fn tick(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        for index in Vec::from_iter(self.open.keys().copied()) {
            self.attend(cx, ledger, index);
        }
    }

    /// Does what is due in a holder's inquiry, and books a tick for the rest.
    fn attend(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger, index: u32) {
        let now = cx.now;
        let Some(inquiry) = self.open.get_mut(&index) else { return };
        if earliest([inquiry.next_fit, inquiry.end()]).is_some_and(|due| due <= now) {
            if let Err(renewal) = self.allowance.take(now) {
                return ledger.wake_by(Some(renewal));
            }
            let outcome = match has_left(ledger, index, inquiry) {
                true => Outcome::Decided(Verdict::HolderLeft),
                false => inquiry.fit(now, ledger, index, never_acked_deliveries(cx)),
            };
            self.apply(cx, ledger, index, outcome);
        }
        if self.open.get(&index).and_then(|it| it.announcement()).is_some_and(|due| due <= now) {
            self.announce(cx, ledger, index);
        }
        if let Some(inquiry) = self.open.get(&index) {
            ledger.wake_by(earliest([inquiry.next_fit, inquiry.end(), inquiry.announcement()]));
        }
    }

    fn apply(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        index: u32,
        outcome: Outcome,
    ) {
        match outcome {
            Outcome::Open => {}
            Outcome::Accused(verdict) => {
                if let Some(inquiry) = self.open.get_mut(&index) {
                    report(cx, ledger, index, verdict, &mut inquiry.trace);
                    (inquiry.trace.was_accused, inquiry.is_announced) = (true, true);
                }
            }
            Outcome::Decided(verdict) => {
                if let Some(inquiry) = self.close(ledger, index) {
                    decide(cx, ledger, index, *inquiry, verdict);
                }
            }
            Outcome::Spent => {
                self.announce(cx, ledger, index);
                self.close(ledger, index);
            }
        }
    }

    /// Says that a message came back, unless that has been said.
    fn announce(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger, index: u32) {
        let Some(inquiry) = self.open.get_mut(&index).filter(|it| !it.is_announced) else { return };
        inquiry.is_announced = true;
        if has_left(ledger, index, inquiry) {
            return self.apply(cx, ledger, index, Outcome::Decided(Verdict::HolderLeft));
        }
        // The diagnosis may bring the settings by a lookup, which may show this to be the last attempt.
        ledger.wake_by(ledger.settings.is_none().then(|| cx.now + LOOKUP_TIME));
        // Workers that fall behind together are one piece of news.
        if self.last_undecided.is_none_or(|last| cx.now - last > inquiry.trace.gap) {
            self.last_undecided = Some(cx.now);
            report(cx, ledger, index, Verdict::Undecided, &mut inquiry.trace);
        }
    }

    /// Nothing more will be seen of this holder.
    pub fn conclude(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger, index: u32) {
        let Some(inquiry) = self.open.get_mut(&index) else { return };
        let least = never_acked_deliveries(cx);
        let outcome = if has_left(ledger, index, inquiry) {
            Outcome::Decided(Verdict::HolderLeft)
        } else {
            let is_whole = !cx.is_isolated && ledger.sequence.covers(inquiry.trace.delivered);
            inquiry.conclude(cx.now, ledger, index, least, is_whole)
        };
        // A stall that has grown since it was announced is reported once more, with its final count.
        let has_grown = inquiry.trace.copies.seen >= least.into() && !inquiry.trace.was_accused;
        if has_grown && matches!(outcome, Outcome::Spent) {
            inquiry.is_announced = true;
            report(cx, ledger, index, Verdict::Undecided, &mut inquiry.trace);
        }
        self.apply(cx, ledger, index, outcome);
    }

    /// The input has ended.
    pub fn conclude_all(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        for index in Vec::from_iter(self.open.keys().copied()) {
            self.conclude(cx, ledger, index);
        }
    }

    fn close(&mut self, ledger: &mut Ledger, index: u32) -> Option<Box<Inquiry>> {
        ledger.holder_mut(index).has_inquiry = false;
        self.open.remove(&index)
    }
}

fn never_acked_deliveries(cx: &ConsumerContext<'_>) -> u32 {
    cx.resources.thresholds.load().never_acked_deliveries
}

pub fn add_copy(ledger: &Ledger, inquiry: &mut Inquiry, holder: u32, copy: &PendingAck) {
    let taker = (copy.holder != holder).then(|| &ledger.holder(copy.holder).client);
    inquiry.copied(copy.delivered, copy.count.into(), taker, ledger.holder(holder));
}

/// Whether it was gone, without having answered, before the copy. The close may have been analysed after that.
fn has_left(ledger: &Ledger, index: u32, inquiry: &Inquiry) -> bool {
    inquiry.trace.late.is_none()
        && ledger.holder(index).left().is_some_and(|left| left <= inquiry.trace.copies.first)
}
