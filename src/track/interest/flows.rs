//! For each pattern of subjects: who publishes, which stream keeps it, and who receives it.

use std::collections::BTreeMap;

use serde::Serialize;
use smallvec::SmallVec;

use super::tally::LONGEST_SUBJECT;
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::client::{Client, ConnectionId};
use crate::track::base::counters::Counters;
use crate::track::latency::pattern::pattern;
use crate::wire::subject::{Name, name};

/// Past these, a new pattern is counted under its first token, and then under `>`.
const MOST_PER_ROOT: usize = 256;
const ROOM_FOR_ROOTS: usize = 256;
const MOST_PARTIES: usize = 16;
const MOST_CONNECTIONS: usize = 32;

#[derive(Clone, Default)]
pub struct Flow {
    pub publishers: Parties,
    pub receivers: Parties,
    /// The stream that was last known to take it.
    pub stream: Option<Name>,
    /// Publishes that a stream acknowledged.
    pub stored: u64,
    /// Requests that got any other reply.
    pub answered: u64,
    /// Publishes without a reply subject that reached no subscription seen and no known stream.
    pub unheard: u64,
    /// One of its subjects, as it was last published or delivered, and when.
    pub latest: Option<(Name, Time)>,
    /// Its subject, for as long as it has had only one.
    pub only_subject: Option<Name>,
    /// Some were delivered to a subscription that is not known.
    pub(super) has_unknown_receiver: bool,
    /// When the rules were last told that it is unheard.
    pub(super) raised: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub struct Parties {
    pub listed: Vec<Party>,
    /// Of all parties, also those for which the list had no room.
    pub messages: u64,
}

/// The connections of one application that publish a pattern, or receive it by one subscription.
#[derive(Clone, Debug, Serialize)]
pub struct Party {
    pub client: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Name>,
    #[serde(serialize_with = "how_many")]
    pub connections: SmallVec<[ConnectionId; 2]>,
    pub messages: u64,
}

fn how_many<S: serde::Serializer>(ids: &[ConnectionId], to: S) -> Result<S::Ok, S::Error> {
    ids.len().serialize(to)
}

impl Party {
    pub fn new(client: &Client, messages: u64) -> Self {
        Self {
            client: client.application(),
            subscription: None,
            queue: None,
            connections: [client.connection].into_iter().collect(),
            messages,
        }
    }

    /// Adds it to its like in the list. If it is new, `has_room` must grant its weight.
    pub fn add_to(self, listed: &mut Vec<Self>, has_room: impl FnOnce(usize) -> bool) {
        if let Some(known) = listed.iter_mut().find(|it| it.key() == self.key()) {
            known.messages += self.messages;
            for id in self.connections {
                if known.connections.len() < MOST_CONNECTIONS && !known.connections.contains(&id) {
                    known.connections.push(id);
                }
            }
        } else if listed.len() < MOST_PARTIES && has_room(self.weight()) {
            listed.push(self);
        }
    }

    fn key(&self) -> (&Name, &Option<Name>, &Option<Name>) {
        (&self.client, &self.subscription, &self.queue)
    }

    fn weight(&self) -> usize {
        let names = self.subscription.iter().chain(&self.queue).chain([&self.client]);
        2 * size_of::<Self>() + names.map(Name::len).sum::<usize>()
    }
}

impl Parties {
    pub(super) fn add(&mut self, party: Party, has_room: impl FnOnce(usize) -> bool) {
        self.messages += party.messages;
        party.add_to(&mut self.listed, has_room);
    }

    fn absorb(&mut self, other: Self, mut has_room: impl FnMut(usize) -> bool) {
        let messages = self.messages + other.messages;
        other.listed.into_iter().for_each(|party| self.add(party, &mut has_room));
        self.messages = messages;
    }
}

impl Flow {
    fn absorb(&mut self, other: Self, mut has_room: impl FnMut(usize) -> bool) {
        self.publishers.absorb(other.publishers, &mut has_room);
        self.receivers.absorb(other.receivers, &mut has_room);
        self.stream = self.stream.take().or(other.stream);
        self.stored += other.stored;
        self.answered += other.answered;
        self.unheard += other.unheard;
        self.latest = self.latest.take().into_iter().chain(other.latest).max_by_key(|(_, at)| *at);
        self.has_unknown_receiver |= other.has_unknown_receiver;
    }
}

/// Nothing is evicted, so the counts add up: what finds no room goes under a wider pattern.
#[derive(Default)]
pub struct Flows {
    by_pattern: BTreeMap<Name, Flow>,
    patterns_by_root: BTreeMap<Name, usize>,
    lease: Option<Lease>,
}

impl Flows {
    /// In the order of their patterns.
    pub fn all(&self) -> impl Iterator<Item = (&Name, &Flow)> {
        self.by_pattern.iter()
    }

    /// Those whose patterns sort next to a filter, which are the likeliest to resemble it.
    pub fn around(&self, filter: &Name, most: usize) -> impl Iterator<Item = &Flow> {
        let before = self.by_pattern.range::<Name, _>(..filter).rev().take(most / 2);
        let after = self.by_pattern.range::<Name, _>(filter..).take(most / 2);
        before.chain(after).map(|(_, flow)| flow)
    }

    /// The flow of a subject, if it has a pattern to itself.
    pub fn of(&self, subject: &str) -> Option<&Flow> {
        self.by_pattern.get(&pattern(subject.as_bytes()))
    }

    /// The flow under which a subject is counted, and the lease for its parties.
    pub(super) fn entry(&mut self, subject: &[u8], counters: &Counters) -> (&mut Flow, &mut Lease) {
        let lease = self.lease.get_or_insert_with(|| counters.lease(&limits::FLOWS));
        let mut key = pattern(subject);
        if !self.by_pattern.contains_key(&key) {
            let root = Name::from(key.split('.').next().unwrap_or_default());
            let siblings = self.patterns_by_root.get(&root).copied().unwrap_or(0);
            let room = limits::FLOWS.capacity.saturating_sub(self.by_pattern.len());
            if room <= ROOM_FOR_ROOTS || siblings >= MOST_PER_ROOT {
                key = format!("{root}.>").into();
            }
            if !self.by_pattern.contains_key(&key) {
                if room > 1
                    && lease.take(2 * size_of::<(Name, Flow)>() + 2 * (key.len() + LONGEST_SUBJECT))
                {
                    self.patterns_by_root.insert(root, siblings + 1);
                } else {
                    key = ">".into();
                }
            }
        }
        let new = || Flow {
            only_subject: (subject.len() <= LONGEST_SUBJECT).then(|| name(subject)),
            ..Flow::default()
        };
        let flow = self.by_pattern.entry(key).or_insert_with(new);
        flow.only_subject.take_if(|only| only.as_bytes() != subject);
        (flow, lease)
    }

    pub(super) fn transfer_all(&mut self, to: &mut Self, counters: &Counters) {
        for (pattern, flow) in std::mem::take(self).by_pattern {
            let (theirs, lease) =
                to.entry(flow.only_subject.as_ref().unwrap_or(&pattern).as_bytes(), counters);
            theirs.absorb(flow, |weight| lease.take(weight));
        }
    }
}
