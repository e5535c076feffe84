//! An ack that is overdue, and the copy that the server sends before it has handled that ack.
//!
//! A pull consumer keeps its copy until the next pull, which a worker sends right behind its ack.
//! For one that takes a message at a time, this is how most late acks end.

use std::collections::BTreeMap;
use std::time::Duration;

use super::case::Case;
use super::event::Verdict;
use super::ledger::Ledger;
use super::pending::PendingAck;
use super::settings::is_overdue;
use crate::time::Time;

/// A copy that follows an ack this closely was on its way already.
const CROSSING: Duration = Duration::from_millis(250);

/// Each holder's latest overdue ack.
#[derive(Default)]
pub struct OverdueAcks(BTreeMap<u32, Box<OverdueAck>>);

/// What to say of an overdue ack, should a copy cross it.
pub struct OverdueAck {
    pub held: PendingAck,
    acked: Time,
    pub case: Case,
    pub verdict: Verdict,
}

impl OverdueAcks {
    pub fn acked(&mut self, now: Time, ledger: &Ledger, held: &PendingAck) {
        let wait = ledger.wait_for(held);
        if wait.is_none_or(|wait| is_overdue(now - held.timer, wait)) {
            let (case, verdict) = Case::overdue(now, held, ledger.holder(held.holder), wait);
            let overdue = OverdueAck { held: *held, acked: now, case, verdict };
            // A client that is behind comes here with every ack, so the box is used again.
            match self.0.get_mut(&held.holder) {
                Some(previous) => **previous = overdue,
                None => drop(self.0.insert(held.holder, Box::new(overdue))),
            }
        }
    }

    /// Takes the ack that a copy of this message has crossed.
    pub fn crossed_by(&mut self, now: Time, sequence: u64) -> Option<Box<OverdueAck>> {
        let is_it = |it: &OverdueAck| it.held.sequence == sequence && now - it.acked < CROSSING;
        let holder = self.0.values().find(|it| is_it(it))?.held.holder;
        self.0.remove(&holder)
    }

    pub fn forget(&mut self, holder: u32) {
        self.0.remove(&holder);
    }
}
