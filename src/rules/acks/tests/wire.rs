//! One worker's deliveries and acks, on either protocol.

use std::collections::HashMap;

use super::*;

pub struct Wire {
    pub jobs: Jobs,
    member: Option<Member>,
    subjects: HashMap<(u64, u64), String>,
}

impl Wire {
    pub fn new(is_stan: bool, wait: Duration, window: u64) -> Self {
        let settings =
            json!({"ack_wait": wait.as_nanos(), "max_ack_pending": window, "deliver_subject": "d"});
        let mut jobs = Jobs::new(settings);
        let member = is_stan.then(|| Member::join(&mut jobs.sim, "signer", wait, window));
        Self { jobs, member, subjects: HashMap::new() }
    }

    pub fn deliver(&mut self, sequence: u64, count: u64) {
        match self.member {
            Some(member) => member.deliver(&mut self.jobs.sim, sequence, count - 1),
            None => {
                drop(self.subjects.insert((sequence, count), self.jobs.deliver(sequence, count)))
            }
        }
    }

    pub fn ack(&mut self, sequence: u64, count: u64) {
        match self.member {
            Some(member) => member.ack(&mut self.jobs.sim, sequence),
            None => self.jobs.answer(&self.subjects[&(sequence, count)], "+ACK"),
        }
    }
}
