//! What a stream holds, by the server's own rules for limits, expiry, rollups and purges.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use ahash::AHashMap;
use serde::Deserialize;
use smallvec::SmallVec;

use super::removals::{Removal, RemovalCause, Removals};
use crate::time::Time;
use crate::track::writes::history::{StoredMessage, StreamHistory};
use crate::wire::jetstream::info::{Discard, Retention, StreamSettings, StreamState};
use crate::wire::jetstream::{header, kv};
use crate::wire::nats::Headers;
use crate::wire::subject::{Name, matches};

/// Of the subjects under a limit of their own, and of the messages with a TTL.
const MOST_TRACKED: usize = 8192;
/// Of the messages on one such subject.
const MOST_PER_SUBJECT: usize = 1024;
const MOST_AGES: usize = 128;

/// The body of a purge request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Purge {
    /// The first sequence to keep.
    seq: u64,
    filter: Name,
    keep: u64,
}

pub struct Contents {
    pub history: StreamHistory,
    pub removals: Removals,
    /// All below it have gone.
    pub first: u64,
    pub last: u64,
    pub messages: u64,
    bytes: u64,
    /// Some sequences were not seen being published, so their subjects and sizes are unknown.
    has_unseen: bool,
    /// Some between the first and the last are known to have gone, but not which.
    has_unknown_holes: bool,
    /// All up to each sequence were stored by its time. These reach beyond the history.
    ages: VecDeque<(u64, Time)>,
    /// The sequences on each subject, where their number is limited.
    by_subject: AHashMap<Name, SmallVec<[u64; 2]>>,
    by_subject_weight: usize,
    ttls: BinaryHeap<Reverse<(Time, u64)>>,
}

impl Contents {
    pub fn new(history: StreamHistory) -> Self {
        Self {
            history,
            removals: Removals::default(),
            first: 1,
            last: 0,
            messages: 0,
            bytes: 0,
            has_unseen: false,
            has_unknown_holes: false,
            ages: VecDeque::new(),
            by_subject: AHashMap::new(),
            by_subject_weight: 0,
            ttls: BinaryHeap::new(),
        }
    }

    pub fn holds(&self, sequence: u64) -> bool {
        sequence >= self.first && self.removals.get(sequence).is_none()
    }

    /// Counts a write, which is yet to be recorded in the history.
    #[inline]
    pub fn count(&mut self, write: &StoredMessage, config: Option<&StreamSettings>) {
        if write.sequence > self.last {
            self.reach(write.sequence - 1, write.acked, config);
            (self.last, self.messages) = (write.sequence, self.messages + 1);
            self.bytes = self.bytes.saturating_add(stored_size(write, config));
        }
    }

    /// The stream has come this far, by publishes that were not seen.
    #[inline]
    pub fn reach(&mut self, last: u64, at: Time, config: Option<&StreamSettings>) {
        if last > self.last {
            let unseen = last - self.last;
            self.bytes = self.bytes.saturating_add(self.usual_size().saturating_mul(unseen));
            (self.last, self.messages, self.has_unseen) = (last, self.messages + unseen, true);
            self.mark_age(at, config);
        }
    }

    pub fn mark_age(&mut self, at: Time, config: Option<&StreamSettings>) {
        if self.ages.back().is_some_and(|(last, _)| *last >= self.last) {
            return;
        }
        let max_age = config.and_then(|config| config.max_age.get());
        let step = max_age.map_or(Duration::from_secs(1), |age| age / (MOST_AGES as u32 / 2));
        let is_close = self.ages.iter().nth_back(1).is_some_and(|(_, before)| at - *before < step);
        if is_close || self.ages.len() == MOST_AGES {
            self.ages.pop_back();
        }
        self.ages.push_back((self.last, at));
    }

    /// The latest time at which a message can have been stored.
    pub fn stored_by(&self, sequence: u64) -> Option<Time> {
        let marked = self.ages.iter().find(|(last, _)| *last >= sequence).map(|(_, at)| *at);
        let next_write = self.history.within(sequence..u64::MAX).next().map(|write| write.acked);
        marked.into_iter().chain(next_write).min()
    }

    pub fn remove(&mut self, range: Range<u64>, removal: Removal, config: Option<&StreamSettings>) {
        let range = range.start.max(self.first)..range.end.min(self.last + 1);
        let is_sized = config.is_some_and(|config| config.max_bytes.get().is_some());
        let is_one = range.end.checked_sub(range.start) == Some(1);
        let only = (is_sized && is_one).then(|| self.history.at(range.start));
        let size = only.flatten().map_or(self.usual_size(), |write| stored_size(write, config));
        let removed = self.removals.add(range.clone(), removal);
        self.messages = self.messages.saturating_sub(removed);
        self.bytes = self.bytes.saturating_sub(size.saturating_mul(removed));
        if range.start == self.first {
            self.first = self.removals.next_kept(range.end.max(self.first));
        }
    }

    /// Drops the oldest messages while the stream is over `max_msgs` or `max_bytes`.
    #[inline]
    pub fn make_room(&mut self, at: Time, config: &StreamSettings) {
        /// One large message can push out many, but the loop must end soon whatever the wire says.
        const MOST_STEPS: usize = 1024;
        if config.discard == Discard::New {
            return;
        }
        for _ in 0..MOST_STEPS {
            let (cause, count) = match (config.max_msgs.get(), config.max_bytes.get()) {
                _ if self.first > self.last => return,
                (Some(most), _) if self.messages > most => {
                    (RemovalCause::MaxMsgs(most), self.messages - most)
                }
                (_, Some(most)) if self.bytes > most => {
                    let unseen = (self.bytes - most).div_ceil(self.usual_size().max(1));
                    let is_seen = self.history.at(self.first).is_some();
                    (RemovalCause::MaxBytes(most), if is_seen { 1 } else { unseen })
                }
                _ => return,
            };
            let needs_every_message = config.max_msgs_per_subject.get().is_some()
                || matches!(cause, RemovalCause::MaxBytes(_));
            let is_certain = config.retention == Retention::Limits
                && !self.has_unknown_holes
                && !(needs_every_message && self.has_unseen);
            let removal = Removal { cause, at, by_sequence: Some(self.last), is_certain };
            self.remove(self.first..self.first.saturating_add(count), removal, Some(config));
        }
    }

    /// Applies `max_msgs_per_subject` to a new message. Returns the one that it pushed out.
    pub fn limit_subject(
        &mut self,
        write: &StoredMessage,
        subject: Name,
        config: &StreamSettings,
    ) -> Option<u64> {
        let most = config.max_msgs_per_subject.get().filter(|it| *it <= MOST_PER_SUBJECT as u64)?;
        let mut sequences = std::mem::take(self.sequences_on(subject.clone(), write.sequence));
        let before = sequences.len();
        // One that was deleted or acked from among them has left room.
        if before as u64 >= most {
            sequences.retain(|sequence| self.holds(*sequence));
        }
        sequences.push(write.sequence);
        let oldest = (sequences.len() as u64 > most).then(|| sequences.remove(0));
        self.by_subject_weight += sequences.len().saturating_sub(before) * size_of::<u64>();
        self.by_subject.insert(subject, sequences);
        let oldest = oldest?;
        let by = Removal::new(RemovalCause::MaxPerSubject(most), write.acked);
        let removal = Removal { by_sequence: Some(write.sequence), ..by };
        self.remove(oldest..oldest + 1, removal, Some(config));
        Some(oldest)
    }

    fn sequences_on(&mut self, subject: Name, newest: u64) -> &mut SmallVec<[u64; 2]> {
        let weight = |subject: &Name| 2 * size_of::<(Name, [u64; 3])>() + subject.len();
        if self.by_subject.len() >= MOST_TRACKED {
            let recent = newest.saturating_sub(MOST_TRACKED as u64 / 2)..=newest;
            self.by_subject.retain(|_, held| held.last().is_some_and(|it| recent.contains(it)));
            let weights =
                self.by_subject.iter().map(|(it, held)| weight(it) + size_of_val(&**held));
            self.by_subject_weight = weights.sum();
        }
        self.by_subject.entry(subject).or_insert_with_key(|subject| {
            self.by_subject_weight += weight(subject);
            SmallVec::new()
        })
    }

    /// Carries out a new message's `Nats-Rollup` and `Nats-TTL`.
    pub fn obey(&mut self, write: &StoredMessage, headers: Headers<'_>, config: &StreamSettings) {
        let [rollup, ttl] = headers.get_each([header::ROLLUP, header::TTL]);
        if let Some(rollup) = rollup.filter(|_| config.allow_rollup_hdrs) {
            let by = Removal::new(RemovalCause::Rollup, write.acked);
            let removal = Removal { by_sequence: Some(write.sequence), ..by };
            if rollup.eq_ignore_ascii_case(b"all") {
                self.remove(1..write.sequence, by, Some(config));
            } else if config.max_msgs_per_subject.get().is_some() {
                let subject = stored_subject(Some(config), &write.subject).unwrap_or_default();
                for old in std::mem::take(self.sequences_on(subject, write.sequence)) {
                    self.remove(old..old + 1, removal, Some(config));
                }
            } else {
                // An earlier rollup of the subject has removed all before it.
                let earlier = self.history.newest_first().take(MOST_PER_SUBJECT);
                let same = earlier.filter(|it| it.subject == write.subject).map(|it| it.sequence);
                let is_rolled_up = |it: &u64| {
                    self.removals.get(*it).is_some_and(|it| it.cause == RemovalCause::Rollup)
                };
                let held = same
                    .take_while(|it| *it >= self.first && !is_rolled_up(it))
                    .filter(|it| *it < write.sequence);
                for old in held.collect::<Vec<_>>() {
                    self.remove(old..old + 1, removal, Some(config));
                }
            }
        }
        if let Some(ttl) = ttl.filter(|_| config.allow_msg_ttl).and_then(kv::ttl)
            && !ttl.is_zero()
            && self.ttls.len() < MOST_TRACKED
        {
            self.ttls.push(Reverse((write.acked + ttl, write.sequence)));
        }
    }

    /// Removes what has outlived its TTL or `max_age`.
    pub fn expire(&mut self, now: Time, config: &StreamSettings) {
        while let Some(&Reverse((at, sequence))) = self.ttls.peek().filter(|next| next.0.0 <= now) {
            self.ttls.pop();
            self.remove(sequence..sequence + 1, Removal::new(RemovalCause::Ttl, at), Some(config));
        }
        let Some(max_age) = config.max_age.get() else { return };
        let mut newest = self.history.last_by(now - max_age).map(|it| (it.sequence, it.acked));
        while let Some(marked) = self.ages.pop_front_if(|(_, at)| *at + max_age <= now) {
            newest = newest.max(Some(marked));
        }
        if let Some((last, stored)) = newest {
            let expired = Removal::new(RemovalCause::MaxAge(max_age), stored + max_age);
            // A message's own TTL can exempt it.
            let removal = Removal { is_certain: !config.allow_msg_ttl, ..expired };
            self.remove(1..last + 1, removal, Some(config));
        }
    }

    /// When the next message after this one expires.
    pub fn next_expiry(&self, after: u64, config: &StreamSettings) -> Option<Time> {
        let by_age = config.max_age.get().zip(self.stored_by(self.first.max(after + 1)));
        let by_ttl = self.ttls.peek().map(|Reverse((at, _))| *at);
        by_age.map(|(max_age, stored)| stored + max_age).into_iter().chain(by_ttl).min()
    }

    /// When a message's own TTL ends.
    pub fn ttl_of(&self, sequence: u64) -> Option<Time> {
        self.ttls.iter().find(|Reverse((_, it))| *it == sequence).map(|Reverse((at, _))| *at)
    }

    pub fn purge(&mut self, now: Time, purge: &Purge, config: Option<&StreamSettings>) {
        let removal = Removal::new(RemovalCause::Purge, now);
        let end = if purge.seq > 0 { purge.seq } else { self.last + 1 };
        if matches!(&*purge.filter, "" | ">") {
            return self.remove(1..self.start_of_last(purge.keep, end), removal, config);
        }
        let is_meant = |write: &&StoredMessage| {
            stored_subject(config, &write.subject)
                .is_some_and(|subject| matches(purge.filter.as_bytes(), subject.as_bytes()))
        };
        let meant = self.history.within(self.first..end).rev().filter(is_meant);
        let held = meant.map(|write| write.sequence).filter(|sequence| self.holds(*sequence));
        for sequence in held.skip(purge.keep as usize).collect::<Vec<_>>() {
            self.remove(sequence..sequence + 1, removal, config);
        }
        self.has_unknown_holes |= self.has_unseen;
    }

    /// The first of the last `count` messages that it holds below `end`.
    fn start_of_last(&self, count: u64, end: u64) -> u64 {
        let holes =
            Vec::from_iter(self.removals.within(self.first.min(end)..end).map(|(hole, _)| hole));
        holes.iter().rev().fold(end.saturating_sub(count), |start, hole| {
            if hole.end > start { start.saturating_sub(hole.end - hole.start) } else { start }
        })
    }

    /// Takes the server's word, after giving the known causes their turn.
    pub fn correct(&mut self, at: Time, state: &StreamState, config: &StreamSettings) {
        self.reach(state.last_seq, at, Some(config));
        self.expire(at, config);
        let is_current = state.last_seq == self.last;
        // What was there before the stream came into view has no cause that could be named.
        if self.history.newest_first().next().is_some() && state.first_seq > self.first {
            let surplus = self.messages.saturating_sub(state.messages);
            if is_current && surplus == state.first_seq - self.first {
                self.make_room(at, config);
            }
        }
        self.remove(1..state.first_seq, Removal::new(RemovalCause::Unknown, at), Some(config));
        if is_current {
            let span = (self.last + 1).saturating_sub(self.first);
            self.has_unknown_holes = state.messages < span
                && (self.has_unknown_holes || state.messages != self.messages);
            (self.messages, self.bytes) = (state.messages.min(span), state.bytes);
            self.has_unseen &= state.messages > 0;
        }
    }

    fn usual_size(&self) -> u64 {
        self.bytes.checked_div(self.messages).unwrap_or(0)
    }

    /// Of all but the history, which has a lease of its own.
    pub fn weight(&self) -> usize {
        let timed = self.ages.capacity() + self.ttls.capacity();
        self.removals.weight() + self.by_subject_weight + timed * size_of::<(u64, Time)>()
    }

    /// Gives up what has weight. The model then knows of fewer removals.
    pub fn shed(&mut self) {
        self.removals.forget();
        (self.by_subject, self.by_subject_weight) = (AHashMap::new(), 0);
        (self.ttls, self.has_unknown_holes) = (BinaryHeap::new(), true);
    }
}

/// The subject under which a stream stores a publish. `None` if its transform is not understood.
pub fn stored_subject(config: Option<&StreamSettings>, published: &str) -> Option<Name> {
    match config.and_then(|config| config.subject_transform.as_ref()) {
        Some(transform) => transform.apply(published),
        None => Some(published.into()),
    }
}

/// As `max_bytes` counts it, with the store's own framing.
fn stored_size(write: &StoredMessage, config: Option<&StreamSettings>) -> u64 {
    let framing = if config.is_some_and(|config| config.storage == "memory") { 16 } else { 30 };
    framing + write.subject.len() as u64 + u64::from(write.size)
}
