//! One message that came back, followed until the model can say why.
//!
//! The first copy shows a queue. Any other cause takes the holder's late ack, and often the acks
//! behind that one, which tell whether the work came before the ack or after it.

use std::sync::Arc;
use std::time::Duration;

use super::ack::{AckKind, ClientAck};
use super::event::{Completion, Copies, LateAnswer, RedeliveryTrace, Verdict};
use super::history::{begins_midway, history_of, stands_out};
use super::holder::Holder;
use super::ledger::Ledger;
use super::long_pulls::LongPull;
use super::model::fit::{Cause, Explanation, fit};
use super::model::job::{History, Job};
use super::settings::is_overdue;
use super::work_log::{MOST_JOBS, is_for};
use crate::time::{Time, earliest};
use crate::track::base::client::Client;
use crate::track::base::thresholds::SETTLING;

/// After the late answer, an inquiry waits for this many more, which the log still has room for;
/// or for this many times as long as that answer took; or for a silence of this many.
const MOST_ANSWERS: u32 = MOST_JOBS as u32 / 2;
const LONGEST_WATCH: u32 = 4;
const LONGEST_SILENCE: u32 = 2;
/// The time from one fit to the next is at least this part of the inquiry's age.
const FIT_SPACING: u32 = 8;
/// A message that has stopped coming for this many AckWaits has been dealt with somehow.
const LULL: u32 = 3;
/// An answer within this part of AckWait after a copy may be for that copy.
const RIGHT_BEHIND: u32 = 10;
/// A cause that is less probable than this is not worth naming as a candidate.
const CONCEIVABLE: f64 = 0.02;
const MOST_COPY_TIMES: usize = 32;

pub struct Inquiry {
    pub trace: RedeliveryTrace,
    /// AckWait, or else the gap before the first copy.
    pub wait: Duration,
    pub is_announced: bool,
    /// When the model should next be asked.
    pub next_fit: Option<Time>,
    subject: Job,
    /// Deliveries of the message in a row that drew no verb.
    unanswered: u32,
    /// A copy came after a later message had been answered, so that answer did not settle this one.
    is_passed_over: bool,
    has_progressed: bool,
    /// The late answer came right behind a copy and does not say which delivery it is for. Until
    /// another comes, the handler may have dropped the message and then dealt with the copy at once.
    is_doubtful: bool,
    answers_after: u32,
    last_answer: Time,
    /// The cause that was likeliest at the last fit.
    leading: Option<Cause>,
}

pub enum Outcome {
    Open,
    /// The inquiry stays open, since a very late ack would prove this wrong.
    Accused(Verdict),
    Decided(Verdict),
    /// There is nothing more to learn.
    Spent,
}

impl Inquiry {
    /// A copy of `subject` came `now`. The server had counted from `timer`, and had sent
    /// `unanswered` deliveries of the message in vain.
    pub fn open(
        now: Time,
        ledger: &Ledger,
        index: u32,
        subject: Job,
        timer: Time,
        unanswered: u32,
    ) -> Self {
        let (holder, gap) = (ledger.holder(index), now - timer);
        let earlier_copies = u64::from(unanswered.saturating_sub(1));
        let before = holder.log.answered().rfind(|job| job.sequence != subject.sequence);
        let pull = ledger.long_pulls.of(holder.id.connection);
        let trace = RedeliveryTrace {
            sequence: subject.sequence,
            delivered: subject.arrived,
            count: subject.count.into(),
            progress: subject.is_extended.then_some(timer),
            gap,
            copies: Copies {
                first: now,
                last: now,
                seen: earlier_copies,
                untimed: earlier_copies,
                times: Vec::new(),
                count: subject.count.into(),
                taker: None,
            },
            lead: before.and_then(Completion::of),
            holding: holder.holding.into(),
            overtaken: holder.log.has_passed(subject.place),
            late: subject
                .is_answered()
                .then_some(LateAnswer { at: subject.answered, is_nak: false }),
            pull: pull.filter(|pull| pull.sent <= subject.arrived),
            ..RedeliveryTrace::default()
        };
        let settings = ledger.settings_of(index);
        Self {
            wait: settings.map_or(gap, |settings| settings.wait_after(trace.count)),
            trace,
            is_announced: false,
            next_fit: Some(now),
            subject,
            unanswered,
            is_passed_over: false,
            has_progressed: subject.is_extended,
            is_doubtful: false,
            answers_after: 0,
            last_answer: now,
            leading: None,
        }
    }

    /// `taker` is whoever got the copy, if not the holder.
    pub fn copied(&mut self, now: Time, count: u64, taker: Option<&Arc<Client>>, holder: &Holder) {
        let copies = &mut self.trace.copies;
        let was_missed = !holder.covers(copies.last..);
        self.unanswered = if was_missed { 1 } else { self.unanswered.saturating_add(1) };
        (copies.last, copies.count, copies.seen) = (now, count, copies.seen + 1);
        copies.times.truncate(MOST_COPY_TIMES - 1);
        copies.times.push(now);
        copies.taker = taker.cloned().or(copies.taker.take());
        self.is_passed_over = holder.log.has_passed(self.subject.place);
        self.fit_soon(now);
    }

    /// Whether it was passed over, and has come back often enough to be called never acked.
    pub fn is_ripe(&self, deliveries: u32) -> bool {
        self.is_passed_over && self.is_ignored(deliveries)
    }

    fn is_ignored(&self, deliveries: u32) -> bool {
        self.unanswered >= deliveries
            && !self.has_progressed
            && !self.trace.was_accused
            && self.trace.late.is_none()
    }

    /// The holder has moved on, so this need not stand in the way of another inquiry.
    pub fn is_dormant(&self, holder: &Holder) -> bool {
        let has_stopped_coming = holder
            .last_sign
            .is_some_and(|sign| sign - self.trace.copies.last > self.wait.saturating_mul(LULL));
        let is_over = self.trace.copy_answered.is_some() || has_stopped_coming;
        let has_moved_on =
            self.is_announced && is_over && holder.log.has_passed(self.subject.place);
        self.trace.late.is_none() && (self.trace.was_accused || has_moved_on)
    }

    /// A NAK on one connection can be analysed after the copy that it asked for on another.
    pub fn was_asked_for(&self, at: Time, ack: &ClientAck) -> bool {
        matches!(ack.kind, AckKind::Nak { .. })
            && is_for(ack, &self.subject)
            && at < self.trace.copies.first + SETTLING
    }

    /// Some client of the consumer has answered this message or another. `holder` is given if it was that.
    pub fn heard(
        &mut self,
        at: Time,
        ack: &ClientAck,
        is_cumulative: bool,
        holder: Option<&Holder>,
    ) {
        let is_same = ack.sequence == self.subject.sequence;
        let is_covered = is_cumulative && ack.sequence > self.subject.sequence;
        let is_for_subject =
            is_for(ack, &self.subject) && (holder.is_some() || ack.count.is_some());
        match (ack.kind, holder) {
            (AckKind::Ignored, _) => {}
            (AckKind::InProgress, _) => self.has_progressed |= is_same,
            (_, Some(_)) if self.trace.late.is_some() => {
                self.trace.next_ack.get_or_insert((at, ack.sequence));
                self.is_doubtful &= !is_same;
                (self.answers_after, self.last_answer) = (self.answers_after.saturating_add(1), at);
                self.fit_soon(at);
                // Answers may come so fast that the log loses what matters before the next tick.
                self.next_fit = earliest([
                    self.next_fit,
                    self.answers_after.is_multiple_of(MOST_ANSWERS / 4).then_some(at),
                ]);
            }
            _ if self.trace.late.is_some() => {}
            _ if is_for_subject || (is_covered && holder.is_some()) => {
                self.trace.late =
                    Some(LateAnswer { at, is_nak: matches!(ack.kind, AckKind::Nak { .. }) });
                self.is_doubtful = ack.count.is_none()
                    && self.trace.copies.taker.is_none()
                    && at - self.trace.copies.last <= self.wait / RIGHT_BEHIND;
                (self.subject.answered, self.last_answer) = (at, at);
                self.next_fit = Some(at + SETTLING);
            }
            _ if is_same && ack.count.is_none_or(|count| count > self.trace.count) => {
                self.trace.copy_answered.get_or_insert(at);
                self.unanswered = 0;
            }
            (_, Some(holder)) if !self.is_dormant(holder) => self.fit_soon(at),
            _ => {}
        }
    }

    fn fit_soon(&mut self, now: Time) {
        let age = now - self.trace.late.map_or(self.trace.copies.first, |late| late.at);
        self.next_fit.get_or_insert(now + SETTLING.max(age / FIT_SPACING));
    }

    /// When to say that the message came back, if its cause is still open by then.
    pub fn announcement(&self) -> Option<Time> {
        // In these cases, the ack that shows the cause is only moments away.
        let patience = match self.leading {
            Some(Cause::Queued) => SETTLING.max(self.wait / 2),
            Some(Cause::PullOutlasts) => SETTLING.max(self.wait),
            _ => SETTLING,
        };
        let is_due = !self.is_announced && (self.trace.late.is_none() || self.is_doubtful);
        is_due.then(|| self.trace.copies.first + patience)
    }

    /// When the best that can be said will have to do.
    pub fn end(&self) -> Option<Time> {
        let late = self.trace.late?.at;
        let took = SETTLING.max(late - self.trace.delivered);
        let silence = if self.answers_after < MOST_ANSWERS { LONGEST_SILENCE } else { 0 };
        Some(
            (late + took.saturating_mul(LONGEST_WATCH))
                .min(self.last_answer + took.saturating_mul(silence)),
        )
    }

    /// Asks the model. `deliveries` must go unanswered before a message is called never acked.
    pub fn fit(&mut self, now: Time, ledger: &Ledger, index: u32, deliveries: u32) -> Outcome {
        let (ranked, is_midway) = self.rank(now, ledger, index);
        let is_last = self.end().is_some_and(|end| end <= now);
        self.judge(&ranked, is_midway, is_last, deliveries)
    }

    /// The best that can be said when nothing more will be seen of the holder. Unless the view
    /// `is_whole`, acks may have passed elsewhere.
    pub fn conclude(
        &mut self,
        now: Time,
        ledger: &Ledger,
        index: u32,
        deliveries: u32,
        is_whole: bool,
    ) -> Outcome {
        let (ranked, is_midway) = self.rank(now, ledger, index);
        if let Outcome::Decided(verdict) | Outcome::Accused(verdict) =
            self.judge(&ranked, is_midway, true, deliveries)
        {
            return Outcome::Decided(verdict);
        }
        let holder = ledger.holder(index);
        let never_acks = holder.last_sign.is_none();
        // The model cannot tell a dropped message from a handler that hangs, but no ack will come now.
        let is_given_up = never_acks || (holder.left().is_some() && !self.trace.overtaken);
        let is_reached = ranked.first().is_some_and(|best| match best.cause {
            Cause::Queued | Cause::PullOutlasts => false,
            Cause::SlowHandler => best.usual_work.is_none(),
            Cause::AckBeforeWork | Cause::NeverAcked => true,
        });
        let never = ranked.iter().find(|it| it.cause == Cause::NeverAcked && is_reached);
        match never.filter(|_| is_whole && is_given_up && self.is_ignored(deliveries)) {
            Some(&explanation) => {
                let is_clear = never_acks && holder.joined_midway().is_none();
                Outcome::Decided(Verdict::Fitted { explanation, is_clear })
            }
            None => Outcome::Spent,
        }
    }

    /// The causes, and whether the history begins in the middle of a busy period.
    fn rank(&mut self, now: Time, ledger: &Ledger, index: u32) -> (Vec<Explanation>, bool) {
        let holder = ledger.holder(index);
        let mut history = history_of(now, ledger, index, &self.subject);
        let latest_pull = ledger.long_pulls.of(holder.id.connection);
        history.pull = self.pull_waited_for(&history, latest_pull);
        let ranked = fit(&history, self.wait);
        let conceivable = ranked.iter().filter(|it| it.probability >= CONCEIVABLE);
        self.trace.candidates = conceivable.map(|it| it.cause).collect();
        self.trace.overtaken = holder.log.has_passed(self.subject.place)
            && (self.trace.overtaken || self.trace.late.is_none());
        (self.leading, self.next_fit) = (ranked.first().map(|best| best.cause), None);
        (ranked, begins_midway(&history))
    }

    /// The start and the end of a pull that may have kept the message from the handler for all of AckWait.
    fn pull_waited_for(&self, history: &History, latest: Option<LongPull>) -> Option<(Time, Time)> {
        let pull = self.trace.pull?;
        let (end, answered) = (pull.end(&history.jobs), self.subject.answered.min(history.now));
        // A client that pulls again before it answers has not been waiting for this pull.
        let has_pulled_again = latest.is_some_and(|it| it.sent > pull.sent && it.sent < answered);
        let is_answered_soon = !is_overdue(answered - end, self.wait);
        (is_overdue(end - self.subject.arrived, self.wait) && is_answered_soon && !has_pulled_again)
            .then_some((pull.sent, end))
    }

    fn judge(
        &self,
        ranked: &[Explanation],
        is_midway: bool,
        is_last: bool,
        deliveries: u32,
    ) -> Outcome {
        let late = self.trace.late;
        let started = self.trace.progress.unwrap_or(self.trace.delivered);
        if late.is_some_and(|late| !is_overdue(late.at - started, self.wait)) {
            return Outcome::Spent;
        }
        let undecided = if is_last { Outcome::Spent } else { Outcome::Open };
        let is_possible = |it: &&Explanation| late.is_none() || it.cause != Cause::NeverAcked;
        let Some(&explanation) = ranked.iter().find(is_possible) else { return undecided };
        let is_clear = stands_out(&explanation) && !is_midway;
        let verdict = Verdict::Fitted { explanation, is_clear };
        match explanation.cause {
            Cause::NeverAcked
                if self.is_ripe(deliveries) && (stands_out(&explanation) || is_last) =>
            {
                Outcome::Accused(verdict)
            }
            Cause::NeverAcked => undecided,
            _ if !is_clear && !is_last => undecided,
            Cause::Queued if self.trace.copy_answered.is_none() || is_clear || late.is_some() => {
                Outcome::Decided(verdict)
            }
            _ if late.is_some() && !self.is_doubtful => Outcome::Decided(verdict),
            _ => undecided,
        }
    }
}
