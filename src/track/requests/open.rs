//! One connection's open requests, found by reply subject.

use std::collections::VecDeque;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;
use hashlink::linked_hash_map::Entry;

use super::request::Request;
use crate::memory::{Lease, limits};
use crate::time::{Time, earliest};
use crate::track::base::counters::Counters;
use crate::wire::jetstream::api::Operation;
use crate::wire::subject::Name;

/// A keyed hash of a reply subject, which is all that pairing needs of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inbox(u64);

/// Requests that share a reply subject are told apart by their turn.
type Key = (Inbox, u8);
/// Boxed, because moving requests from table to table took a tenth of their instructions.
type Queue = LinkedHashMap<Key, Box<Request>, RandomState>;

/// A request that has had a reply, kept in case a second one comes.
pub struct Answered {
    pub request: Box<Request>,
    pub at: Time,
    /// The stream, if the first reply was a publish ack.
    pub stored_in: Option<Name>,
}

impl Answered {
    /// A few of ordinary size are part of what any connection costs, and leave the budget to open requests.
    fn excess(&self) -> usize {
        const ORDINARY: usize = 512;
        self.request.weight().saturating_sub(ORDINARY)
    }
}

pub struct OpenRequests {
    /// Oldest first.
    waiting: Queue,
    /// Past the timeout and reported as such. A late reply is still paired.
    overdue: Queue,
    answered: VecDeque<(Inbox, Answered)>,
    /// The boxes of requests that are done with, so that steady traffic allocates nothing.
    #[expect(clippy::vec_box, reason = "the boxes are what is kept")]
    spare: Vec<Box<Request>>,
    /// Whether any reply subject has been shared; until then only turn 0 exists.
    takes_turns: bool,
    opened: u64,
    keys: RandomState,
    lease: Lease,
}

impl OpenRequests {
    const MOST_TURNS: u8 = 8;
    const MOST_ANSWERED: usize = 16;
    const ANSWERED_LIFETIME: Duration = Duration::from_secs(5);
    const OVERDUE_LIFETIME: Duration = Duration::from_secs(120);
    /// What the map adds to each entry.
    const OVERHEAD: usize = 64;

    pub fn new(lease: Lease) -> Self {
        Self {
            waiting: Queue::default(),
            overdue: Queue::default(),
            answered: VecDeque::new(),
            spare: Vec::new(),
            takes_turns: false,
            opened: 0,
            keys: RandomState::new(),
            lease,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.overdue.is_empty() && self.answered.is_empty()
    }

    pub fn inbox(&self, reply_subject: &[u8]) -> Inbox {
        Inbox(self.keys.hash_one(reply_subject))
    }

    /// The number that the next request will get.
    pub fn next_number(&self) -> u64 {
        self.opened + 1
    }

    /// No request with a lower number is still open.
    pub fn oldest_number(&self) -> u64 {
        let oldest = self.overdue.front().or(self.waiting.front());
        oldest.map_or(self.next_number(), |(_, request)| request.number)
    }

    /// Oldest first.
    pub fn waiting(&self) -> impl DoubleEndedIterator<Item = &Request> {
        self.waiting.values().map(|request| &**request)
    }

    /// Whether a message on this subject would answer an API request with JSON.
    pub fn awaits(&self, subject: &[u8]) -> bool {
        let inbox = self.inbox(subject);
        (0..self.turns()).any(|turn| self.waiting.contains_key(&(inbox, turn)))
            || self.overdue.contains_key(&(inbox, 0))
    }

    pub fn awaits_api_reply(&self, subject: &[u8]) -> bool {
        let call =
            self.waiting.get(&(self.inbox(subject), 0)).and_then(|request| request.api.as_ref());
        call.is_some_and(|call| call.operation != Operation::DirectGet)
    }

    /// Boxes a request, in a spare box if there is one.
    #[inline(always)]
    pub fn boxed(&mut self, request: Request) -> Box<Request> {
        match self.spare.pop() {
            Some(mut spare) => {
                *spare = request;
                spare
            }
            None => Box::new(request),
        }
    }

    pub fn open(&mut self, inbox: Inbox, mut request: Box<Request>, counters: &Counters) {
        self.opened += 1;
        request.number = self.opened;
        // A new request on an overdue inbox is a retry, and the next reply is its own.
        if !self.overdue.is_empty()
            && let Some(superseded) = self.overdue.remove(&(inbox, 0))
        {
            self.release(&superseded);
        }
        while !self.lease.take(request.weight() + Self::OVERHEAD) {
            counters.evicted(&limits::REQUESTS);
            let Some((_, oldest)) = self.overdue.pop_front().or_else(|| self.waiting.pop_front())
            else {
                return;
            };
            self.release(&oldest);
        }

        if !self.takes_turns
            && let Entry::Vacant(unused) = self.waiting.entry((inbox, 0))
        {
            unused.insert(request);
            return;
        }
        let turn = self.next_turn(inbox);
        request.shares_inbox = turn > 0;
        if let Some(replaced) = self.waiting.insert((inbox, turn), request) {
            self.release(&replaced);
        }
    }

    fn next_turn(&mut self, inbox: Inbox) -> u8 {
        let last = (0..self.turns()).rev().find(|turn| self.waiting.contains_key(&(inbox, *turn)));
        self.takes_turns |= last.is_some();
        last.map_or(0, |last| (last + 1).min(Self::MOST_TURNS - 1))
    }

    fn turns(&self) -> u8 {
        if self.takes_turns { Self::MOST_TURNS } else { 1 }
    }

    /// Takes the request that a message on this inbox answers.
    pub fn close(&mut self, inbox: Inbox) -> Option<Box<Request>> {
        let request = (0..self.turns())
            .find_map(|turn| self.waiting.remove(&(inbox, turn)))
            .or_else(|| self.overdue.remove(&(inbox, 0)))?;
        self.release(&request);
        Some(request)
    }

    /// Forgets the latest open request to a subject, because it is known that no reply will come.
    pub fn withdraw(&mut self, subject: &[u8]) -> Option<Box<Request>> {
        self.withdraw_where(|request| *request.subject == *subject)
    }

    pub fn withdraw_where(&mut self, is_it: impl Fn(&Request) -> bool) -> Option<Box<Request>> {
        const DEEPEST: usize = 1024;
        let (key, _) =
            self.waiting.iter().rev().take(DEEPEST).find(|(_, request)| is_it(request))?;
        let request = self.waiting.remove(&{ *key })?;
        self.release(&request);
        Some(request)
    }

    pub fn remember(&mut self, inbox: Inbox, answered: Answered) {
        if self.answered.len() == Self::MOST_ANSWERED
            && let Some((_, oldest)) = self.answered.pop_front()
        {
            self.lease.give_back(oldest.excess());
            if oldest.excess() == 0 {
                self.spare.push(oldest.request);
            }
        }
        if self.lease.take(answered.excess()) {
            self.answered.push_back((inbox, answered));
        }
    }

    /// Takes the request that this inbox has already had one reply for.
    pub fn recall(&mut self, inbox: Inbox) -> Option<Answered> {
        let position = self.answered.iter().rposition(|(known, _)| *known == inbox)?;
        self.forget(position)
    }

    fn forget(&mut self, position: usize) -> Option<Answered> {
        let (_, answered) = self.answered.remove(position)?;
        self.lease.give_back(answered.excess());
        Some(answered)
    }

    pub fn deadline(&self, timeout: Duration) -> Option<Time> {
        earliest([
            self.waiting.front().map(|(_, request)| request.sent + timeout),
            self.overdue
                .front()
                .map(|(_, request)| request.sent + timeout + Self::OVERDUE_LIFETIME),
            self.answered.back().map(|(_, answered)| answered.at + Self::ANSWERED_LIFETIME),
        ])
    }

    /// The next request that has waited out the timeout.
    pub fn next_overdue(&mut self, now: Time, timeout: Duration) -> Option<Box<Request>> {
        self.waiting.front().filter(|(_, request)| request.sent + timeout <= now)?;
        let ((inbox, _), request) = self.waiting.pop_front()?;
        if let Some(replaced) = self.overdue.insert((inbox, 0), request.clone()) {
            self.release(&replaced);
        }
        Some(request)
    }

    /// Drops what is too old to matter, and gives back the memory of a burst that is over.
    pub fn expire(&mut self, now: Time, timeout: Duration) {
        let is_expired = |request: &Request| request.sent + timeout + Self::OVERDUE_LIFETIME <= now;
        while self.overdue.front().is_some_and(|(_, request)| is_expired(request)) {
            if let Some((_, request)) = self.overdue.pop_front() {
                self.release(&request);
            }
        }
        if self
            .answered
            .back()
            .is_some_and(|(_, answered)| answered.at + Self::ANSWERED_LIFETIME <= now)
        {
            while self.forget(0).is_some() {}
            self.answered = VecDeque::new();
        }
        if self.waiting.is_empty() {
            self.spare = Vec::new();
        }
        for queue in [&mut self.waiting, &mut self.overdue] {
            if queue.is_empty() {
                *queue = Queue::default();
            }
        }
        self.lease.trim();
    }

    /// Takes the oldest request that is still within the timeout.
    pub fn next_waiting(&mut self) -> Option<Box<Request>> {
        let (_, request) = self.waiting.pop_front()?;
        self.release(&request);
        Some(request)
    }

    fn release(&mut self, request: &Request) {
        self.lease.give_back(request.weight() + Self::OVERHEAD);
    }
}
