//! What a file that starts midway must repeat of a connection: who it is, what
//! it has subscribed to, and the stream and consumer configurations in its API replies.

use std::collections::VecDeque;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::event::{Asset, Event, Role, What};
use crate::memory::Lease;

const MAX_WEIGHT: usize = 128 << 10;
/// A connection starts with at most an HTTP upgrade, two INFOs and a CONNECT.
const MAX_HANDSHAKE: usize = 6;
const MAX_PENDING_REQUESTS: usize = 16;

#[derive(Clone, Default)]
pub struct Preamble {
    handshake: Vec<Event>,
    subscriptions: LinkedHashMap<Box<[u8]>, Event, RandomState>,
    questions: VecDeque<Event>,
    /// The latest API request and reply about each stream or consumer, oldest first.
    exchanges: VecDeque<[Event; 2]>,
    weight: usize,
}

impl Preamble {
    pub fn update(&mut self, event: &Event) {
        let What::Data { role, .. } = &event.what else { return };
        match role {
            Role::Handshake if event.weight() < MAX_WEIGHT / 4 => {
                // Of further INFOs the latest counts, which may announce lame-duck mode.
                if self.handshake.len() == MAX_HANDSHAKE {
                    self.weight -= weight_of(&self.handshake.pop());
                }
                self.weight += event.weight();
                self.handshake.push(event.clone());
            }
            Role::Traffic | Role::Handshake => return,
            Role::Subscribe { id } => {
                self.weight += event.weight();
                self.weight -= weight_of(&self.subscriptions.insert(id.clone(), event.clone()));
            }
            Role::Unsubscribe { id } => self.weight -= weight_of(&self.subscriptions.remove(id)),
            Role::Question { .. } => {
                if self.questions.len() == MAX_PENDING_REQUESTS {
                    self.weight -= weight_of(&self.questions.pop_front());
                }
                self.weight += event.weight();
                self.questions.push_back(event.clone());
            }
            Role::Answer { inbox } => self.answer(inbox, event),
        }
        while self.weight > MAX_WEIGHT && self.forget_one() {}
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn configurations(&self) -> impl Iterator<Item = &Event> {
        self.exchanges.iter().map(|[question, _]| question)
    }

    /// The events to repeat, in their order, with the configurations that are `wanted`.
    pub fn events(&self, wanted: impl Fn(&Asset) -> bool) -> Vec<Event> {
        let exchanges =
            self.exchanges.iter().filter(|[question, _]| asset(question).is_some_and(&wanted));
        let all =
            self.handshake.iter().chain(self.subscriptions.values()).chain(exchanges.flatten());
        let mut events: Vec<_> = all.cloned().collect();
        events.sort_by_key(|event| event.time);
        events
    }

    fn answer(&mut self, answered: &[u8], answer: &Event) {
        let asked = self.questions.iter().position(|question| {
            matches!(&question.what, What::Data { role: Role::Question { inbox, .. }, .. } if **inbox == *answered)
        });
        let Some(question) = asked.and_then(|at| self.questions.remove(at)) else { return };
        if let Some(at) = self.exchanges.iter().position(|[old, _]| asset(old) == asset(&question))
        {
            self.weight -= weight_of(self.exchanges.remove(at).iter().flatten());
        }
        self.weight += answer.weight();
        self.exchanges.push_back([question, answer.clone()]);
    }

    /// The first subscriptions stay longest, since a client's inbox is among them.
    fn forget_one(&mut self) -> bool {
        let freed = (self.questions.pop_front().map(|question| question.weight()))
            .or_else(|| self.exchanges.pop_front().map(|exchange| weight_of(&exchange)))
            .or_else(|| {
                self.subscriptions.pop_back().map(|(_, subscription)| subscription.weight())
            });
        self.weight -= freed.unwrap_or(0);
        freed.is_some()
    }
}

/// What `event` asks about, if it is a question.
pub fn asset(event: &Event) -> Option<&Asset> {
    match &event.what {
        What::Data { role: Role::Question { about, .. }, .. } => Some(about),
        _ => None,
    }
}

fn weight_of<'a>(events: impl IntoIterator<Item = &'a Event>) -> usize {
    events.into_iter().map(Event::weight).sum()
}

/// What all connections' preambles weigh. Past its lease, only handshakes are remembered.
pub struct PreambleBudget {
    lease: Lease,
    weight: usize,
}

impl PreambleBudget {
    pub fn new(lease: Lease) -> Self {
        Self { lease, weight: 0 }
    }

    pub fn update(&mut self, preamble: &mut Preamble, event: &Event) {
        if self.lease.resize(self.weight) || event.is_handshake() {
            self.weight -= preamble.weight();
            preamble.update(event);
            self.weight += preamble.weight();
        }
    }

    pub fn release(&mut self, preamble: &Preamble) {
        self.weight -= preamble.weight();
    }
}
