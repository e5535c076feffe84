//! What follows a late ack, which tells whether the work came before it or after.

use std::time::Duration;

use super::{Case, Outcome, SeenAck};
use crate::time::Time;
use crate::track::deliveries::event::Verdict;
use crate::track::deliveries::holder::Holder;

/// Acks of other messages to sit through while waiting for that of a copy.
const LONGEST_WATCH: u32 = 8;

pub(super) struct Watch {
    last_ack: Time,
    acks: u32,
    /// The silence after the late ack, once it is over.
    silence: Option<Duration>,
    suspicion: Suspicion,
    /// The ack came right behind a copy and does not say which delivery it answers. The handler
    /// may have dropped the message and then dealt with the copy at once.
    is_doubtful: bool,
    others_before: u64,
    has_copy_ack: bool,
    /// A message that was acked right behind that copy, and so was quick or was acked early.
    prompt: Option<u64>,
    /// Each of those acks followed a silence longer than AckWait.
    is_all_slow: bool,
}

/// That the client acks before it works.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Suspicion {
    None,
    /// It takes a silence, and then copies that are skipped in a burst, to show it.
    Weak,
    /// The message came right behind a prompt ack, so a silence shows it.
    Strong,
}

impl Watch {
    pub(super) fn is_inconclusive(&self) -> bool {
        self.is_doubtful && self.suspicion == Suspicion::None
    }
}

impl Case {
    /// Decides at once if no later ack could change the verdict.
    pub(super) fn begin_watch(
        &mut self,
        heard: &SeenAck<'_>,
        own_time: Duration,
        holder: &Holder,
    ) -> Outcome {
        let (at, wait) = (heard.at, self.wait);
        let suspicion = if heard.is_cumulative { Suspicion::None } else { self.suspicion(holder) };
        let is_doubtful = heard.answer.count.is_none()
            && self.holds_copy
            && at - self.trace.copies.last <= wait / 10;
        if !is_doubtful && (suspicion == Suspicion::None || !self.holds_copy) {
            let may_have_queued = self.trace.finished_meanwhile > 0 && !self.trace.overtaken;
            let may_have_waited = own_time < wait || suspicion == Suspicion::Weak;
            let clear = suspicion != Suspicion::Strong && !(may_have_queued && may_have_waited);
            return Outcome::Decided(Verdict::SlowHandler { clear });
        }
        self.watch = Some(Watch {
            last_ack: at,
            acks: 0,
            silence: None,
            suspicion,
            is_doubtful,
            others_before: self.trace.others,
            has_copy_ack: false,
            prompt: None,
            is_all_slow: true,
        });
        Outcome::Open
    }

    pub(super) fn suspicion(&self, holder: &Holder) -> Suspicion {
        let trace = &self.trace;
        let moved_on = holder.last_done.is_some_and(|done| done.at > trace.copies.first);
        if self.has_progressed || trace.overtaken || moved_on {
            return Suspicion::None;
        }
        let soon = self.wait / 10;
        let has_done_so = holder
            .episode
            .as_ref()
            .is_some_and(|episode| matches!(episode.verdict, Verdict::AckBeforeWork { .. }));
        match trace.lead.filter(|lead| lead.took <= soon) {
            Some(lead) if lead.at <= trace.delivered && trace.delivered - lead.at <= soon => {
                Suspicion::Strong
            }
            Some(_) => Suspicion::Weak,
            None if has_done_so => Suspicion::Strong,
            None if !holder.is_seen_from_start() => Suspicion::Weak,
            None => Suspicion::None,
        }
    }

    pub(super) fn watched(&mut self, heard: &SeenAck<'_>, holder: &Holder) -> Outcome {
        let (wait, trace) = (self.wait, &mut self.trace);
        let Some(watch) = &mut self.watch else { return Outcome::Open };
        let pause = heard.at - std::mem::replace(&mut watch.last_ack, heard.at);
        let silence = *watch.silence.get_or_insert(pause);
        trace.next_ack.get_or_insert((heard.at, heard.answer.sequence));
        watch.acks = watch.acks.saturating_add(1);
        watch.is_all_slow &= pause > wait;
        if watch.has_copy_ack {
            let is_prompt = pause <= wait / 10;
            return match watch.prompt.replace(heard.answer.sequence) {
                None if is_prompt && heard.is_duplicate => {
                    self.worked_after_ack(true, silence, holder)
                }
                None if is_prompt => Outcome::Open,
                // Had the message been a quick one, its copy would be too.
                Some(prompt) if prompt == heard.answer.sequence && pause > wait => {
                    self.worked_after_ack(true, silence, holder)
                }
                _ => self.likelier_of_two(holder),
            };
        }
        let is_copy = heard.answer.sequence == trace.sequence;
        // A handler that runs the copies side by side acks them as far apart as they came.
        let is_abreast = is_copy && pause.abs_diff(trace.gap) <= wait / 20;
        if (pause <= wait || is_abreast) && (is_copy || watch.acks == 1) {
            watch.suspicion = Suspicion::None;
        }
        watch.is_doubtful &= !is_copy;
        match watch.suspicion {
            _ if watch.is_doubtful => Outcome::Open,
            Suspicion::None => Outcome::Decided(Verdict::SlowHandler { clear: true }),
            Suspicion::Strong if is_copy => self.worked_after_ack(true, silence, holder),
            _ if is_copy || watch.acks < LONGEST_WATCH => {
                watch.has_copy_ack = is_copy;
                Outcome::Open
            }
            _ => self.best_after_ack(heard.at, holder),
        }
    }

    fn worked_after_ack(&self, clear: bool, silence: Duration, holder: &Holder) -> Outcome {
        match self.trace.late {
            Some(late) if holder.covers(late.at..) => {
                Outcome::Decided(Verdict::AckBeforeWork { clear, silence })
            }
            _ => Outcome::Spent,
        }
    }

    pub(super) fn best_after_ack(&self, now: Time, holder: &Holder) -> Outcome {
        let Some(watch) = &self.watch else { return Outcome::Spent };
        let silence = watch.silence.unwrap_or(now - watch.last_ack);
        let is_stalled_again = self.trace.others > watch.others_before;
        if watch.suspicion == Suspicion::Strong
            && silence > self.wait
            && (!watch.is_doubtful || is_stalled_again)
        {
            self.worked_after_ack(self.trace.holding <= 1, silence, holder)
        } else if watch.is_doubtful {
            Outcome::Spent
        } else {
            self.likelier_of_two(holder)
        }
    }

    /// In a line of messages that are all worked on in full, an early ack shows only in the first:
    /// it is acked at once, and every other takes longer than AckWait.
    fn likelier_of_two(&self, holder: &Holder) -> Outcome {
        let is_next_another = self.trace.next_ack.is_some_and(|(_, it)| it != self.trace.sequence);
        match self.watch {
            Some(Watch { silence: Some(silence), is_all_slow: true, acks: 2.., .. })
                if self.was_second && is_next_another =>
            {
                self.worked_after_ack(false, silence, holder)
            }
            _ => Outcome::Decided(Verdict::SlowHandler { clear: false }),
        }
    }

    /// When the silence after the late ack has gone on for long enough to decide.
    pub fn end_of_watch(&self) -> Option<Time> {
        let watch = self.watch.as_ref()?;
        let has_only_copies = self.trace.holding <= 1 && watch.acks == 0;
        if watch.suspicion == Suspicion::Strong && has_only_copies {
            let is_stalled_again = self.trace.others > watch.others_before;
            return (!watch.is_doubtful || is_stalled_again)
                .then(|| watch.last_ack + self.wait + self.wait / 2);
        }
        let took = self.trace.late?.at - self.trace.delivered;
        Some(watch.last_ack + took.saturating_mul(3))
    }
}
