//! The records of the chosen messages, in the order of publishing, and the ways to find one.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};
use smallvec::SmallVec;

use super::closest::Closest;
use super::record::{Record, StoryId, WriteResult};
use super::selector::Selector;
use super::sighting::{Sighting, Vantage};
use super::twins::Twins;
use crate::memory::Lease;
use crate::time::Time;
use crate::track::account::lock::AccountRef;
use crate::track::account::placement::Accounts;
use crate::track::base::inbox::stable_hash;

/// A record's place in the book and in its indexes.
const INDEXED: usize = 384;
/// With `--sequence`, so many publishes may wait to learn theirs.
const MOST_CANDIDATES: usize = 32_768;
/// Two messages with one body, sent within this time, cannot be told apart by their body.
const CONFUSABLE: Duration = Duration::from_secs(10);

/// What to follow.
#[derive(Clone, Default)]
pub struct Following {
    pub selector: Selector,
    pub keeps_payloads: bool,
}

pub struct Book {
    pub following: Following,
    pub accounts: Arc<Accounts>,
    /// `None` once a message has been chosen.
    pub closest: Option<Closest>,
    pub(super) records: BTreeMap<StoryId, Box<Record>>,
    pub(super) twins: AHashMap<u64, Twins>,
    pub(super) by_body: AHashMap<u64, Latest>,
    pub(super) by_reply: AHashMap<u64, StoryId>,
    /// Accounts may have streams of one name, and a stream may be made anew.
    pub(super) by_sequence: AHashMap<(u64, u64), SmallVec<[StoryId; 1]>>,
    /// By stream, the sequences whose stories have been told, and must not begin again.
    pub(super) told: AHashMap<u64, RangeInclusive<u64>>,
    /// Deliveries that an ack of a later sequence may yet settle: consumer, sequence and story.
    pub(super) ack_all: BTreeSet<(u64, u64, StoryId)>,
    /// The consumers whose clients have been seen to ack.
    pub(super) acking: AHashSet<u64>,
    /// When something that a server sent was last lost.
    pub last_gap: Option<Time>,
    candidates: VecDeque<StoryId>,
    last_id: StoryId,
    weight: usize,
    /// How much of that the lease covers. Beyond it, the oldest stories are told early.
    leased: usize,
    lease: Lease,
}

/// The latest story with some body.
pub(super) struct Latest {
    pub id: StoryId,
    pub at: Time,
    /// Another message, chosen or not, had that body at much the same time.
    pub is_shared: bool,
}

impl Book {
    pub fn new(following: Following, accounts: Arc<Accounts>, lease: Lease) -> Self {
        Self {
            closest: Some(Closest::new(&following.selector)),
            following,
            accounts,
            records: BTreeMap::new(),
            twins: AHashMap::new(),
            by_body: AHashMap::new(),
            by_reply: AHashMap::new(),
            by_sequence: AHashMap::new(),
            told: AHashMap::new(),
            ack_all: BTreeSet::new(),
            acking: AHashSet::new(),
            last_gap: None,
            candidates: VecDeque::new(),
            last_id: 0,
            weight: 0,
            leased: 0,
            lease,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Whether the records fit into the memory that can be had.
    pub fn has_room(&mut self) -> bool {
        const STEP: usize = 64 << 10;
        while self.leased < self.weight && self.lease.take(STEP) {
            self.leased += STEP;
        }
        self.weight <= self.leased
    }

    /// Room is made for many stories at a time.
    fn is_crowded(&self) -> bool {
        self.weight > self.leased - self.leased / 32
    }

    /// Whether the message meets the selector's conditions.
    pub fn fits(&mut self, message: &Sighting<'_>) -> bool {
        let selector = &self.following.selector;
        let fits = selector.fits(message);
        if let Some(closest) =
            self.closest.as_mut().filter(|_| !fits || selector.stored_as.is_some())
        {
            closest.consider(selector, message);
        }
        fits
    }

    pub fn get(&self, id: StoryId) -> Option<&Record> {
        self.records.get(&id).map(|record| &**record)
    }

    /// The first few that are chosen. Those that may yet be are not searched through.
    pub fn first_chosen(&self, most: usize) -> impl Iterator<Item = (StoryId, &Record)> {
        self.records.iter().take(most).filter(|(_, it)| it.is_chosen).map(|(id, it)| (*id, &**it))
    }

    /// `change` returns how much more memory the record holds.
    pub fn update(&mut self, id: StoryId, change: impl FnOnce(&mut Record) -> usize) {
        if let Some(record) = self.records.get_mut(&id) {
            let grown = change(record);
            record.weight += grown;
            self.weight += grown;
        }
    }

    pub(super) fn is_in(&self, id: StoryId, account: &AccountRef) -> bool {
        self.get(id).is_some_and(|record| self.are_one(&record.account, account))
    }

    pub(super) fn are_one(&self, one: &AccountRef, other: &AccountRef) -> bool {
        let current = |account: &AccountRef| self.accounts.current(account.id());
        one.id() == other.id() || current(one) == current(other)
    }

    /// Begins a story. One that is not `is_chosen` is dropped unless it is [chosen](Self::choose).
    pub(super) fn begin(
        &mut self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        is_chosen: bool,
    ) -> StoryId {
        let mut record = Record::new(seen, message, self.following.keeps_payloads);
        self.last_id += 1;
        let (id, at) = (self.last_id, seen.now);
        record.reply = message.reply.map(stable_hash);
        record.is_chosen = is_chosen;
        record.weight += INDEXED + Twins::WEIGHT;
        self.weight += record.weight;

        self.twins.entry(record.likeness.whole).or_default().add(id, at);
        self.by_reply.extend(record.reply.map(|reply| (reply, id)));
        let latest = self.by_body.entry(record.likeness.body);
        let is_shared = matches!(&latest, Entry::Occupied(it) if at - it.get().at < CONFUSABLE);
        latest.insert_entry(Latest { id, at, is_shared });
        self.records.insert(id, Box::new(record));

        if is_chosen {
            self.closest = None;
        } else {
            self.candidates.push_back(id);
        }
        if self.candidates.len() > MOST_CANDIDATES
            && let Some(oldest) = self.candidates.pop_front()
        {
            self.dismiss(oldest);
        }
        id
    }

    pub(super) fn choose(&mut self, id: StoryId) {
        if let Some(record) = self.records.get_mut(&id) {
            (record.is_chosen, self.closest) = (true, None);
        }
    }

    /// Drops a story, unless it has been chosen.
    pub(super) fn dismiss(&mut self, id: StoryId) {
        if self.get(id).is_some_and(|record| !record.is_chosen) {
            self.remove(id);
        }
    }

    /// A message that is not followed was published.
    pub(super) fn pass_over(&mut self, now: Time, message: &Sighting<'_>) {
        if !self.by_body.is_empty()
            && let Some(latest) = self.by_body.get_mut(&message.body_hash())
        {
            (latest.is_shared, latest.at) = (true, now);
        }
    }

    /// Takes the oldest chosen record, or with `only_for_room` the oldest that makes enough room.
    pub fn pop(&mut self, only_for_room: bool) -> Option<(StoryId, Box<Record>)> {
        while only_for_room
            && self.is_crowded()
            && let Some(oldest) = self.candidates.pop_front()
        {
            self.dismiss(oldest);
        }
        while !only_for_room || self.is_crowded() {
            let id = *self.records.first_key_value()?.0;
            let record = self.remove(id)?;
            if record.is_chosen {
                self.note_told(&record);
                return Some((id, record));
            }
        }
        None
    }

    fn note_told(&mut self, record: &Record) {
        const MOST_STREAMS: usize = 10_000;
        for write in &record.writes {
            let Some(sequence) = write.sequence().filter(|_| self.told.len() < MOST_STREAMS) else {
                continue;
            };
            let told = self.told.entry(stream_key(write.stream.name.as_bytes()));
            let told = told.or_insert(sequence..=sequence);
            *told = sequence.min(*told.start())..=sequence.max(*told.end());
        }
    }

    pub(super) fn remove(&mut self, id: StoryId) -> Option<Box<Record>> {
        let record = self.records.remove(&id)?;
        self.weight -= record.weight;
        if let Entry::Occupied(mut twins) = self.twins.entry(record.likeness.whole) {
            twins.get_mut().remove(id);
            if twins.get().is_empty() {
                twins.remove();
            }
        }
        if let Entry::Occupied(latest) = self.by_body.entry(record.likeness.body)
            && latest.get().id == id
        {
            latest.remove();
        }
        if let Some(reply) = record.reply.filter(|reply| self.by_reply.get(reply) == Some(&id)) {
            self.by_reply.remove(&reply);
        }
        for write in &record.writes {
            if let WriteResult::Acked(Some(sequence)) | WriteResult::Read(sequence) = write.result {
                self.unindex(id, write.stream.name.as_bytes(), sequence);
                for reading in record.readings.iter().filter(|it| it.stream == write.stream) {
                    let consumer = consumer_key(&reading.stream.name, &reading.consumer);
                    self.ack_all.remove(&(consumer, sequence, id));
                }
            }
        }
        Some(record)
    }

    pub(super) fn unindex(&mut self, id: StoryId, stream: &[u8], sequence: u64) {
        if let Entry::Occupied(mut ids) = self.by_sequence.entry((stream_key(stream), sequence)) {
            ids.get_mut().retain(|it| *it != id);
            if ids.get().is_empty() {
                ids.remove();
            }
        }
    }
}

pub(super) fn stream_key(stream: &[u8]) -> u64 {
    stable_hash(stream)
}

pub(super) fn consumer_key(stream: &impl AsRef<[u8]>, consumer: &impl AsRef<[u8]>) -> u64 {
    stable_hash((stream.as_ref(), consumer.as_ref()))
}
