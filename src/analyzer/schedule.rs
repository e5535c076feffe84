//! Work that waits for a time: the accounts' ticks, events that are yet to be judged, and verdicts
//! that rules have put off.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

use ahash::RandomState;

use super::repeats::Signature;
use crate::memory::{Lease, Memory, limits};
use crate::rules::context::Continuation;
use crate::time::Time;
use crate::track::account::lock::AccountRef;
use crate::track::base::ids::Realm;
use crate::track::base::lookup::{Lookup, NoAnswer, Question};
use crate::track::event::Event;
use crate::wire::trace_context::TraceId;

/// The event that a rule is deciding on.
#[derive(Clone, Copy)]
pub struct Origin {
    pub rule: &'static str,
    pub at: Time,
    /// Of the event, of which a verdict that waits may hold a copy.
    pub weight: usize,
    /// How many events of the same it stands for.
    pub count: u64,
    pub trace_id: Option<TraceId>,
}

/// An event that is yet to be offered to the rules.
pub struct Deferred {
    pub event: Event,
    pub at: Time,
    pub account: AccountRef,
    /// Set if it takes the place of its earlier twins, which `count` then includes.
    pub signature: Option<Signature>,
    pub count: u64,
}

impl Deferred {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.event.weight()
    }
}

/// A verdict that a rule has put off.
pub struct Pending {
    pub origin: Origin,
    pub not_before: Time,
    pub account: AccountRef,
    /// Where its questions were asked.
    pub realm: Realm,
    /// For which client, and what they were.
    pub asked: Option<(SocketAddr, Vec<Question>)>,
    /// Until an answer comes, why there is none.
    pub lookup: Lookup,
    pub then: Continuation,
}

impl Pending {
    pub fn new(origin: Origin, not_before: Time, account: &AccountRef, then: Continuation) -> Self {
        let (realm, lookup) = (Realm::default(), NoAnswer::Off.into());
        Self { origin, not_before, account: account.clone(), realm, asked: None, lookup, then }
    }
}

pub enum Task {
    Tick(AccountRef),
    Judge(Box<Deferred>),
    Resume(Box<Pending>),
}

pub struct Schedule {
    /// The id breaks ties, so that tasks due together run in the order they were added.
    tasks: BTreeMap<(Time, u64), Task>,
    /// When each pending verdict is due.
    verdicts: HashMap<u64, Time>,
    /// Where the deferred event of each storm is.
    storms: HashMap<Signature, (Time, u64), RandomState>,
    weight: usize,
    last_id: u64,
    lease: Lease,
}

impl Schedule {
    /// A verdict's place in both maps, and what its continuation keeps besides the event.
    const OVERHEAD: usize = size_of::<Pending>() + 512;

    pub fn new(memory: &Memory) -> Self {
        let lease = memory.lease(&limits::PENDING_VERDICTS);
        Self {
            tasks: BTreeMap::new(),
            verdicts: HashMap::new(),
            storms: HashMap::default(),
            weight: 0,
            last_id: 0,
            lease,
        }
    }

    pub fn is_full(&mut self) -> bool {
        self.verdicts.len() >= limits::PENDING_VERDICTS.capacity || !self.lease.resize(self.weight)
    }

    pub fn add(&mut self, due: Time, task: Task) -> u64 {
        self.last_id += 1;
        match &task {
            Task::Tick(_) => {}
            Task::Judge(deferred) => {
                self.weight += deferred.weight();
                self.storms.extend(deferred.signature.map(|it| (it, (due, self.last_id))));
            }
            Task::Resume(pending) => {
                self.weight += Self::OVERHEAD + pending.origin.weight;
                self.verdicts.insert(self.last_id, due);
            }
        }
        self.tasks.insert((due, self.last_id), task);
        self.last_id
    }

    /// Gives the event back if there is no room for it.
    pub fn defer(&mut self, due: Time, mut deferred: Deferred) -> Option<Event> {
        let place = deferred.signature.and_then(|signature| self.storms.get(&signature));
        if let Some(Task::Judge(twin)) = place.and_then(|place| self.tasks.get_mut(place)) {
            deferred.count += twin.count;
            self.weight = self.weight + deferred.weight() - twin.weight();
            **twin = deferred;
            return None;
        }
        // As much room again is left to the verdicts, which these events will lead to.
        if self.tasks.len() >= 2 * limits::PENDING_VERDICTS.capacity
            || !self.lease.resize(2 * self.weight)
        {
            return Some(deferred.event);
        }
        self.add(due, Task::Judge(Box::new(deferred)));
        None
    }

    pub fn take_verdict(&mut self, id: u64) -> Option<Box<Pending>> {
        match self.remove(*self.verdicts.get(&id)?, id)? {
            Task::Resume(pending) => Some(pending),
            Task::Tick(_) | Task::Judge(_) => None,
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.tasks.keys().next().map(|(due, _)| *due)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<(Time, Task)> {
        let &(due, id) = self.tasks.keys().next().filter(|(due, _)| *due <= now)?;
        Some((due, self.remove(due, id)?))
    }

    pub fn remove(&mut self, due: Time, id: u64) -> Option<Task> {
        let task = self.tasks.remove(&(due, id))?;
        match &task {
            Task::Tick(_) => {}
            Task::Judge(deferred) => {
                deferred.signature.and_then(|signature| self.storms.remove(&signature));
                self.weight -= deferred.weight();
                self.lease.give_back(2 * deferred.weight());
            }
            Task::Resume(pending) => {
                self.verdicts.remove(&id);
                self.weight -= Self::OVERHEAD + pending.origin.weight;
                self.lease.give_back(Self::OVERHEAD + pending.origin.weight);
            }
        }
        Some(task)
    }
}
