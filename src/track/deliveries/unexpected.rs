//! Copies of messages that, as far as was seen, were not waiting for an ack.

use super::event::{Completion, PreviousDelivery, UnexpectedCopy};
use super::ledger::Ledger;
use super::pending::PendingAck;
use crate::time::Time;
use crate::track::base::thresholds::SETTLING;

#[derive(Default)]
pub struct UnexpectedCopies {
    /// With its holder. It is kept back, since its cause may yet show on another connection.
    unreported: Option<(u32, UnexpectedCopy)>,
    has_reported_unseen: bool,
}

impl UnexpectedCopies {
    /// Returns whether the copy will be reported.
    pub fn add(
        &mut self,
        now: Time,
        ledger: &mut Ledger,
        copy: &PendingAck,
        was_acked: bool,
    ) -> bool {
        let past = if was_acked {
            let mut acks =
                ledger.holders.iter().filter_map(|holder| holder.log.answered().next_back());
            PreviousDelivery::Acked(
                acks.find(|job| job.sequence == copy.sequence).and_then(Completion::of),
            )
        } else if std::mem::replace(&mut self.has_reported_unseen, true) {
            return false;
        } else {
            PreviousDelivery::Unseen
        };
        let found =
            UnexpectedCopy { sequence: copy.sequence, count: copy.count.into(), at: now, past };
        self.unreported.get_or_insert((copy.holder, found));
        ledger.wake_by(Some(now + SETTLING));
        true
    }

    pub fn due(&self) -> Option<Time> {
        self.unreported.map(|(_, copy)| copy.at + SETTLING)
    }

    pub fn take(&mut self) -> Option<(u32, UnexpectedCopy)> {
        self.unreported.take()
    }
}
