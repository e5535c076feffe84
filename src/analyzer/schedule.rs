//! Work that waits for a time: the accounts' ticks, and verdicts that rules have put off.

use std::collections::{BTreeMap, HashMap};

use crate::rules::context::Continuation;
use crate::time::Time;
use crate::track::account::AccountRef;
use crate::track::ids::Realm;
use crate::track::lookup::Lookup;

/// A verdict that a rule has put off.
pub struct Pending {
    pub rule: &'static str,
    pub event_at: Time,
    pub not_before: Time,
    pub account: AccountRef,
    /// Where its questions were asked.
    pub realm: Realm,
    /// Until an answer comes, why there is none.
    pub lookup: Lookup,
    pub then: Continuation,
}

pub enum Task {
    Tick(AccountRef),
    Resume(Box<Pending>),
}

#[derive(Default)]
pub struct Schedule {
    /// The id breaks ties, so that tasks due together run in the order they were added.
    tasks: BTreeMap<(Time, u64), Task>,
    /// When each pending verdict is due.
    verdicts: HashMap<u64, Time>,
    last_id: u64,
}

impl Schedule {
    const MOST_VERDICTS: usize = 10_000;

    pub fn is_full(&self) -> bool {
        self.verdicts.len() >= Self::MOST_VERDICTS
    }

    pub fn add(&mut self, due: Time, task: Task) -> u64 {
        self.last_id += 1;
        if matches!(task, Task::Resume(_)) {
            self.verdicts.insert(self.last_id, due);
        }
        self.tasks.insert((due, self.last_id), task);
        self.last_id
    }

    pub fn take_verdict(&mut self, id: u64) -> Option<Box<Pending>> {
        let due = self.verdicts.remove(&id)?;
        match self.tasks.remove(&(due, id))? {
            Task::Resume(pending) => Some(pending),
            Task::Tick(_) => None,
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.tasks.keys().next().map(|(due, _)| *due)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<(Time, Task)> {
        let ((due, id), task) =
            self.tasks.first_entry().filter(|first| first.key().0 <= now)?.remove_entry();
        self.verdicts.remove(&id);
        Some((due, task))
    }
}
