//! What becomes of a message that comes again: one inquiry per holder, one cause per episode.

use std::time::Duration;

use super::context::ConsumerContext;
use super::event::{AckFinding, Verdict};
use super::inquiries::{Inquiries, add_copy};
use super::inquiry::Inquiry;
use super::ledger::Ledger;
use super::model::job::Job;
use super::pending::{AckState, CopyRole, PendingAck};
use super::settings::is_overdue;
use super::unexpected::UnexpectedCopies;
use super::verdicts::{decide, join_episode};
use crate::time::Time;

/// A copy that follows an ack this closely was on its way already.
const CROSSING: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Redeliveries {
    pub inquiries: Inquiries,
    unexpected: UnexpectedCopies,
}

impl Redeliveries {
    /// Whether the holder's messages are coming back, or it has yet to catch up after that.
    pub fn is_behind(&self, ledger: &Ledger, index: u32) -> bool {
        self.inquiries.is_going_on(ledger, index)
            || ledger.holder(index).episode.as_ref().is_some_and(|episode| episode.ended.is_none())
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
        let is_followed =
            before.role == CopyRole::Followed && self.inquiries.follow(cx, ledger, copy);
        if ledger.holder(before.holder).left().is_some_and(|left| left <= cx.now) {
            if is_followed {
                copy.role = CopyRole::Followed;
            } else if !ledger.holder(before.holder).is_departure_told {
                let mut inquiry = inquire(cx.now, ledger, &before);
                add_copy(ledger, &mut inquiry, before.holder, copy);
                decide(cx, ledger, before.holder, inquiry, Verdict::HolderLeft);
            }
            return true;
        }
        if copy.holder == before.holder {
            copy.since = before.since;
        }
        (copy.first, copy.progress_ms) = (before.first, before.progress_ms);
        copy.unanswered = before.unanswered.saturating_add(1);
        copy.role = match before.role {
            CopyRole::Followed => CopyRole::Followed,
            _ => self.account_for(cx, ledger, &before, copy),
        };
        true
    }

    /// Accounts for a copy of a settled message, if the server sent it before it had handled an
    /// overdue ack. A pull consumer keeps its copy until the next pull, which a worker sends right
    /// behind its ack. For one that takes a message at a time, this is how most late acks end.
    fn crossed(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        copy: &mut PendingAck,
    ) -> bool {
        let Some((index, job)) = overdue_ack(cx.now, ledger, copy.sequence) else { return false };
        copy.role = CopyRole::Counted;
        if !self.inquiries.join(ledger, index, true)
            && !join_episode(cx, ledger, index, job.arrived, true)
        {
            let inquiry = Inquiry::open(
                cx.now,
                ledger,
                index,
                Job { is_extended: false, ..job },
                job.arrived,
                1,
            );
            self.inquiries.begin(cx, ledger, index, inquiry, copy);
        }
        true
    }

    /// Puts a copy down to its holder's inquiry or episode, or opens an inquiry into it.
    fn account_for(
        &mut self,
        cx: &mut ConsumerContext<'_>,
        ledger: &mut Ledger,
        before: &PendingAck,
        copy: &PendingAck,
    ) -> CopyRole {
        let (index, is_new) = (before.holder, before.role == CopyRole::No);
        if self.inquiries.join(ledger, index, is_new) {
            return CopyRole::Counted;
        }
        // One that still comes after its holder has caught up is a fault of its own.
        let may_be_dropped = u32::from(copy.unanswered)
            >= cx.resources.thresholds.load().never_acked_deliveries
            && !self.is_behind(ledger, index)
            && ledger.holder(index).log.has_passed(earliest_job(ledger, before).place);
        if !may_be_dropped && join_episode(cx, ledger, index, before.since, is_new) {
            return CopyRole::Counted;
        }
        let inquiry = inquire(cx.now, ledger, before);
        self.inquiries.begin(cx, ledger, index, inquiry, copy);
        CopyRole::Followed
    }

    pub fn tick(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        self.inquiries.tick(cx, ledger);
        match self.unexpected.due() {
            Some(due) if due <= cx.now => self.report_unexpected(cx, ledger),
            due => ledger.wake_by(due),
        }
    }

    /// Acks and copies cross all the time while a client is behind, which is then the thing to report.
    fn report_unexpected(&mut self, cx: &mut ConsumerContext<'_>, ledger: &Ledger) {
        let Some((holder, copy)) = self.unexpected.take() else { return };
        let is_any_behind = (0..ledger.holders.len() as u32).any(|it| self.is_behind(ledger, it));
        if !ledger.is_denied(cx.now) && !is_any_behind {
            ledger.raise(cx, holder, AckFinding::UnexpectedCopy(copy));
        }
    }

    /// The input has ended.
    pub fn conclude_all(&mut self, cx: &mut ConsumerContext<'_>, ledger: &mut Ledger) {
        self.inquiries.conclude_all(cx, ledger);
        self.report_unexpected(cx, ledger);
    }
}

fn inquire(now: Time, ledger: &Ledger, before: &PendingAck) -> Inquiry {
    let subject = earliest_job(ledger, before);
    Inquiry::open(now, ledger, before.holder, subject, before.timer, before.unanswered.into())
}

/// The first of the deliveries of this message that its holder has not answered.
fn earliest_job(ledger: &Ledger, held: &PendingAck) -> Job {
    let is_it = |job: &&Job| job.sequence == held.sequence && job.arrived == held.since;
    let earlier = ledger.holder(held.holder).log.superseded().find(is_it);
    earlier.copied().unwrap_or(held.job())
}

/// The holder that has just acked this message too late, and its job.
fn overdue_ack(now: Time, ledger: &Ledger, sequence: u64) -> Option<(u32, Job)> {
    let is_recent = |at: Time| now - at < CROSSING;
    let overdue =
        (0..).zip(&ledger.holders).filter(|(_, holder)| holder.last_overdue.is_some_and(is_recent));
    overdue.into_iter().find_map(|(index, holder)| {
        let mut recent = holder.log.answered().rev().take_while(|job| is_recent(job.answered));
        let job = recent.find(|job| job.sequence == sequence && job.is_arrival_seen())?;
        let wait = ledger.settings_of(index).map(|it| it.wait_after(job.count.into()));
        wait.is_none_or(|wait| is_overdue(job.answered - job.arrived, wait))
            .then_some((index, *job))
    })
}
