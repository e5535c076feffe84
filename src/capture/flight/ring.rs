//! Recent traffic in bounded memory.
//!
//! Room is taken from the busiest connections first, so that a firehose cannot
//! flush out the half minute of a quiet client that explains a redelivery.

use std::collections::{BTreeMap, VecDeque};

use crate::analyzer::{ConnectionId, NO_CONNECTION, Opened};
use crate::capture::event::{Asset, Event, What};
use crate::capture::preamble::{Preamble, asset};
use crate::time::Time;

/// What a connection costs before it has any traffic.
const HISTORY_WEIGHT: usize = size_of::<History>();

const MAX_ASIDES: usize = 256;

pub struct Ring {
    capacity: usize,
    weight: usize,
    histories: BTreeMap<ConnectionId, History>,
    /// The latest that belong to no connection.
    pub asides: VecDeque<Event>,
    /// Open connections that had to be forgotten altogether.
    pub evicted: u64,
}

pub struct History {
    pub opened: Opened,
    /// What is still needed of the events that have left.
    pub preamble: Preamble,
    pub events: VecDeque<Event>,
    events_weight: usize,
    finished: bool,
    name: Option<String>,
}

impl Ring {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            weight: 0,
            histories: BTreeMap::new(),
            asides: VecDeque::new(),
            evicted: 0,
        }
    }

    pub fn history(&self, connection: ConnectionId) -> Option<&History> {
        self.histories.get(&connection)
    }

    pub fn histories(&self) -> impl DoubleEndedIterator<Item = &History> {
        self.histories.values()
    }

    pub fn add(&mut self, event: Event) {
        if event.connection == NO_CONNECTION {
            self.asides.drain(..self.asides.len().saturating_sub(MAX_ASIDES - 1));
            return self.asides.push_back(event);
        }
        if let What::Open(opened) = event.what {
            let (preamble, events) = Default::default();
            self.histories.insert(
                opened.id,
                History { opened, preamble, events, events_weight: 0, finished: false, name: None },
            );
            self.weight += HISTORY_WEIGHT;
        }
        let Some(history) = self.histories.get_mut(&event.connection) else { return };
        if let What::Identified { name, .. } = &event.what {
            history.name.clone_from(name);
        }
        history.finished = matches!(event.what, What::Finish);
        history.events_weight += event.weight();
        self.weight += event.weight();
        history.events.push_back(event);
        if self.weight > self.capacity {
            // Freeing an eighth at a time spreads the cost of looking at every connection.
            self.shrink_to(self.capacity / 8 * 7);
        }
    }

    fn shrink_to(&mut self, target: usize) {
        let finished =
            self.histories().filter(|history| history.finished).map(History::weight).sum::<usize>();
        let surplus = finished.saturating_sub(target / 4);
        self.forget(self.weight - surplus, |history| {
            history.finished && history.configured(|_| true).is_none()
        });

        let fixed: usize =
            self.histories().map(|history| history.weight() - history.events_weight).sum();
        let share = fair_share(
            self.histories().map(|history| history.events_weight),
            target.saturating_sub(fixed),
        );
        self.histories.values_mut().for_each(|history| history.trim_to(share));
        self.weight = self.histories().map(History::weight).sum();

        // Trimming can add to the preamble, so only a clear excess costs whole connections.
        let limit = target.midpoint(self.capacity);
        self.forget(limit, |history| history.finished);
        self.evicted += self.forget(limit, |_| true);
    }

    /// Drops `eligible` connections, oldest first, until the ring weighs `target`.
    fn forget(&mut self, target: usize, eligible: impl Fn(&History) -> bool) -> u64 {
        let before = self.histories.len();
        self.histories.retain(|_, history| {
            let goes = self.weight > target && eligible(history);
            if goes {
                self.weight -= history.weight();
            }
            !goes
        });
        (before - self.histories.len()) as u64
    }
}

impl History {
    /// Whether it was the same program's as `other`, by name and host, and closed after `since`.
    pub fn precedes(&self, other: &Self, since: Time) -> bool {
        let is_namesake = self.name.is_some()
            && self.name == other.name
            && self.opened.client.ip() == other.opened.client.ip();
        self.finished && is_namesake && self.was_open_after(since)
    }

    pub fn was_open_after(&self, time: Time) -> bool {
        !self.finished || self.events.back().is_some_and(|last| last.time >= time)
    }

    /// When it last asked about a `wanted` asset.
    pub fn configured(&self, wanted: impl Fn(&Asset) -> bool) -> Option<Time> {
        let questions = self.preamble.configurations().chain(&self.events);
        questions.filter(|event| asset(event).is_some_and(&wanted)).map(|event| event.time).max()
    }

    fn weight(&self) -> usize {
        HISTORY_WEIGHT + self.preamble.weight() + self.events_weight
    }

    fn trim_to(&mut self, weight: usize) {
        while self.events_weight > weight
            && let Some(event) = self.events.pop_front()
        {
            self.events_weight -= event.weight();
            self.preamble.update(&event);
        }
        self.events.shrink_to(self.events.len() * 2);
    }
}

/// The most that each may keep for all to fit in `room`, when the small keep all they have.
pub fn fair_share(weights: impl Iterator<Item = usize>, mut room: usize) -> usize {
    let mut weights: Vec<_> = weights.collect();
    weights.sort_unstable();
    for (served, &weight) in weights.iter().enumerate() {
        let share = room / (weights.len() - served);
        if weight > share {
            return share;
        }
        room -= weight;
    }
    usize::MAX
}
