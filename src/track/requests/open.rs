//! One connection's open requests, found by reply subject.
//!
//! Replies mostly come in the order of their requests, and are then paired with no hashing. The
//! requests are indexed only once another message comes between.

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
struct Inbox(u64);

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
    pub was_blank: bool,
}

impl Answered {
    /// A few of ordinary size are part of what any connection costs, and leave the budget to open requests.
    fn excess(&self) -> usize {
        const ORDINARY: usize = 512;
        self.request.weight().saturating_sub(ORDINARY)
    }
}

pub struct OpenRequests {
    /// Oldest first. It is empty unless the next two are.
    in_line: VecDeque<Box<Request>>,
    /// Oldest first.
    waiting: Queue,
    /// Past the timeout and reported as such. A late reply is still paired.
    overdue: Queue,
    /// With the [`ending`] of each reply subject.
    answered: VecDeque<(u64, Answered)>,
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
    /// They may all have to be indexed at once.
    const MOST_IN_LINE: usize = 8192;
    const MOST_TURNS: u8 = 8;
    const MOST_ANSWERED: usize = 16;
    const ANSWERED_LIFETIME: Duration = Duration::from_secs(5);
    const OVERDUE_LIFETIME: Duration = Duration::from_secs(120);
    /// What the map adds to each entry.
    const OVERHEAD: usize = 64;

    pub fn new(lease: Lease) -> Self {
        Self {
            in_line: VecDeque::new(),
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

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.in_line.is_empty() && self.answered.is_empty() && !self.is_indexed()
    }

    fn is_indexed(&self) -> bool {
        !self.waiting.is_empty() || !self.overdue.is_empty()
    }

    fn inbox(&self, reply_subject: &[u8]) -> Inbox {
        Inbox(self.keys.hash_one(reply_subject))
    }

    /// The number that the next request will get.
    pub fn next_number(&self) -> u64 {
        self.opened + 1
    }

    /// No request with a lower number is still open.
    pub fn oldest_number(&self) -> u64 {
        let oldest = self.overdue.values().map(|request| &**request).chain(self.waiting()).next();
        oldest.map_or(self.next_number(), |request| request.number)
    }

    /// Oldest first.
    pub fn waiting(&self) -> impl DoubleEndedIterator<Item = &Request> {
        self.waiting.values().chain(&self.in_line).map(|request| &**request)
    }

    /// Whether a message on this subject would answer a request.
    pub fn awaits(&mut self, subject: &[u8]) -> bool {
        if self.in_line.front().is_some_and(|first| *first.reply == *subject) {
            return true;
        }
        self.index_all();
        let inbox = self.inbox(subject);
        (0..self.turns()).any(|turn| self.waiting.contains_key(&(inbox, turn)))
            || self.overdue.contains_key(&(inbox, 0))
    }

    /// The latest few that have had a reply, oldest first.
    pub fn answered(&self) -> impl Iterator<Item = &Answered> {
        self.answered.iter().map(|(_, answered)| answered)
    }

    /// Whether a message on this subject would answer an API request with JSON.
    pub fn awaits_api_reply(&mut self, subject: &[u8]) -> bool {
        self.index_all();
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

    #[inline]
    pub fn open(&mut self, mut request: Box<Request>, counters: &Counters) {
        self.opened += 1;
        request.number = self.opened;
        let weight = request.weight() + Self::OVERHEAD;
        if !self.lease.take(weight) && !self.evict_for(weight, counters) {
            return;
        }
        let is_in_line = !self.takes_turns
            && !self.is_indexed()
            && self.in_line.len() < Self::MOST_IN_LINE
            && self.in_line.back().is_none_or(|last| ending(&last.reply) != ending(&request.reply));
        if is_in_line {
            self.in_line.push_back(request);
        } else {
            self.index_all();
            self.index(request);
        }
    }

    /// Drops the oldest requests until the lease has taken this weight, or there are none.
    #[cold]
    fn evict_for(&mut self, weight: usize, counters: &Counters) -> bool {
        self.index_all();
        loop {
            counters.evicted(&limits::REQUESTS);
            let Some((_, oldest)) = self.overdue.pop_front().or_else(|| self.waiting.pop_front())
            else {
                return false;
            };
            self.release(&oldest);
            if self.lease.take(weight) {
                return true;
            }
        }
    }

    #[inline]
    fn index_all(&mut self) {
        while let Some(request) = self.in_line.pop_front() {
            self.index(request);
        }
    }

    fn index(&mut self, mut request: Box<Request>) {
        let inbox = self.inbox(&request.reply);
        // A new request on an overdue inbox is a retry, and the next reply is its own.
        if !self.overdue.is_empty()
            && let Some(superseded) = self.overdue.remove(&(inbox, 0))
        {
            self.release(&superseded);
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

    /// Takes the request that a message on this subject answers.
    #[inline]
    pub fn close(&mut self, subject: &[u8]) -> Option<Box<Request>> {
        let first = self.in_line.pop_front_if(|first| *first.reply == *subject);
        let request = first.or_else(|| self.close_out_of_order(subject))?;
        self.release(&request);
        Some(request)
    }

    fn close_out_of_order(&mut self, subject: &[u8]) -> Option<Box<Request>> {
        self.index_all();
        let inbox = self.is_indexed().then(|| self.inbox(subject))?;
        (0..self.turns())
            .find_map(|turn| self.waiting.remove(&(inbox, turn)))
            .or_else(|| self.overdue.remove(&(inbox, 0)))
    }

    /// Forgets the latest open request to a subject, because it is known that no reply will come.
    pub fn withdraw(&mut self, subject: &[u8]) -> Option<Box<Request>> {
        self.withdraw_where(|request| *request.subject == *subject)
    }

    pub fn withdraw_where(&mut self, is_it: impl Fn(&Request) -> bool) -> Option<Box<Request>> {
        const DEEPEST: usize = 1024;
        self.index_all();
        let (key, _) =
            self.waiting.iter().rev().take(DEEPEST).find(|(_, request)| is_it(request))?;
        let request = self.waiting.remove(&{ *key })?;
        self.release(&request);
        Some(request)
    }

    #[inline]
    pub fn remember(&mut self, answered: Answered) {
        if self.answered.len() == Self::MOST_ANSWERED
            && let Some((_, oldest)) = self.answered.pop_front()
        {
            match oldest.excess() {
                0 => self.spare.push(oldest.request),
                excess => self.lease.give_back(excess),
            }
        }
        if answered.excess() == 0 || self.lease.take(answered.excess()) {
            self.answered.push_back((ending(&answered.request.reply), answered));
        }
    }

    /// Takes the request that this inbox has already had one reply for.
    pub fn recall(&mut self, subject: &[u8]) -> Option<Answered> {
        let end = ending(subject);
        let position = self
            .answered
            .iter()
            .rposition(|(known, it)| *known == end && *it.request.reply == *subject)?;
        self.forget(position)
    }

    fn forget(&mut self, position: usize) -> Option<Answered> {
        let (_, answered) = self.answered.remove(position)?;
        self.lease.give_back(answered.excess());
        Some(answered)
    }

    pub fn deadline(&self, timeout: Duration) -> Option<Time> {
        earliest([
            self.waiting().next().map(|request| request.sent + timeout),
            self.overdue
                .front()
                .map(|(_, request)| request.sent + timeout + Self::OVERDUE_LIFETIME),
            self.answered.back().map(|(_, answered)| answered.at + Self::ANSWERED_LIFETIME),
        ])
    }

    /// The next request that has waited out the timeout.
    pub fn next_overdue(&mut self, now: Time, timeout: Duration) -> Option<Box<Request>> {
        self.waiting().next().filter(|request| request.sent + timeout <= now)?;
        self.index_all();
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
        if self.waiting().next().is_none() {
            (self.in_line, self.spare) = Default::default();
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
        self.index_all();
        let (_, request) = self.waiting.pop_front()?;
        self.release(&request);
        Some(request)
    }

    fn release(&mut self, request: &Request) {
        self.lease.give_back(request.weight() + Self::OVERHEAD);
    }
}

/// A reply subject's last bytes, in which one library's inboxes differ.
#[inline]
fn ending(subject: &[u8]) -> u64 {
    subject.last_chunk().map_or(0, |end| u64::from_le_bytes(*end))
}
