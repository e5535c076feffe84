//! One stream, from its creation to its deletion, with its consumers.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::contents::{Contents, Purge, stored_subject};
use super::cursor::{Audited, Cursor};
use super::fate::{Fates, Loss, Undelivered};
use super::removals::{Removal, RemovalCause};
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::client::{Client, Whose};
use crate::track::base::counters::Counters;
use crate::track::base::ids::StreamId;
use crate::track::base::table::Table;
use crate::track::configs::{Known, Source};
use crate::wire::jetstream::kv;

use crate::track::writes::history::{StoredMessage, StreamHistory};
use crate::wire::jetstream::info::{Discard, Retention, StreamInfo, StreamSettings, StreamState};
use crate::wire::nats::Headers;
use crate::wire::subject::Name;

pub(super) const MOST_ENDED: usize = 64;
/// No real stream gets this far. Staying below it keeps every sum of sequences from overflowing.
pub const LAST_SEQUENCE: u64 = 1 << 60;

/// Messages that the stream dropped, and for which no consumer is known.
#[derive(Clone)]
pub struct Dropped {
    pub loss: Loss,
    /// Their publisher or, if that was not seen, the client that found them gone.
    pub client: Arc<Client>,
}

pub struct Stream {
    pub id: StreamId,
    pub info: Option<Known<StreamInfo>>,
    pub first_seen: Time,
    pub deleted: Option<Time>,
    /// How many acknowledged publishes were seen.
    pub stored: u64,
    pub(super) contents: Contents,
    pub(super) cursors: Table<Name, Cursor>,
    pub(super) ended: VecDeque<Cursor>,
    /// At its latest description, it had more consumers than are known.
    pub(super) has_unseen_consumers: bool,
    /// How far the ack subjects show that it has come, and since when.
    reached: (u64, Time),
    pub(super) dropped: Option<Dropped>,
    /// What consumers were seen to jump over since the last audit.
    pub(super) skipped: Vec<(Name, Loss)>,
    pub(super) audited: Audited,
    pub(super) next_audit: Time,
    lease: Lease,
    charged: usize,
}

impl Stream {
    pub fn new(
        now: Time,
        id: StreamId,
        info: Option<Known<StreamInfo>>,
        counters: &Counters,
    ) -> Self {
        let mut stream = Self {
            id,
            info,
            first_seen: now,
            deleted: None,
            stored: 0,
            contents: Contents::new(StreamHistory::new(counters.lease(&limits::WRITE_HISTORIES))),
            cursors: Table::new(&limits::STREAM_CONSUMERS),
            ended: VecDeque::new(),
            has_unseen_consumers: false,
            reached: (0, now),
            dropped: None,
            skipped: Vec::new(),
            audited: Audited::default(),
            next_audit: Time::MAX,
            lease: counters.lease(&limits::STREAM_CONTENTS),
            charged: 0,
        };
        stream.charge(counters);
        stream
    }

    pub fn config(&self) -> Option<&StreamSettings> {
        config_of(&self.info)
    }

    /// A key-value or object bucket, where old values are meant to go.
    pub fn is_bucket(&self) -> bool {
        kv::is_bucket(&self.id.name)
    }

    /// Its consumers, the ended ones first.
    pub fn cursors(&self) -> impl Iterator<Item = &Cursor> {
        self.ended.iter().chain(self.live())
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &Cursor> {
        self.cursors.iter().map(|(_, cursor)| cursor)
    }

    /// The consumer that had a name at a time, or was the next to have it.
    pub fn cursor_at(&self, name: &str, at: Time) -> Option<&Cursor> {
        let ended = self.ended.iter().find(|it| it.name == name && it.ended >= Some(at));
        ended.or_else(|| self.cursors.get(name))
    }

    pub(super) fn fates(&self) -> Fates<'_> {
        Fates { contents: &self.contents, config: self.config() }
    }

    /// `None` if its transform is not understood.
    pub fn stored_subject(&self, published: &str) -> Option<Name> {
        stored_subject(self.config(), published)
    }

    pub fn removal(&self, sequence: u64, now: Time) -> Option<Removal> {
        self.fates().removal(sequence.min(LAST_SEQUENCE), now)
    }

    /// Why a consumer was not seen to deliver a message. The subject is the stored one.
    pub fn why_not(&self, cursor: &Cursor, sequence: u64, subject: &str, now: Time) -> Undelivered {
        self.fates().why_not(cursor, sequence.min(LAST_SEQUENCE), subject, now)
    }

    /// A publish was acknowledged.
    #[inline]
    pub fn store(&mut self, write: StoredMessage, headers: Headers<'_>) {
        let (at, config) = (write.acked, config_of(&self.info));
        self.stored += 1;
        self.contents.count(&write, config);
        if let Some(config) = config {
            if !headers.is_empty() && (config.allow_rollup_hdrs || config.allow_msg_ttl) {
                self.contents.obey(&write, headers, config);
            }
            if config.retention == Retention::Interest
                || config.max_msgs_per_subject.get().is_some()
            {
                self.route(&write);
            }
        }
        self.contents.history.record(write);
        if let Some(config) = config_of(&self.info) {
            self.contents.make_room(at, config);
        }
    }

    /// Applies the rules that go by a new message's subject.
    fn route(&mut self, write: &StoredMessage) -> Option<()> {
        let config = config_of(&self.info)?;
        let subject = stored_subject(Some(config), &write.subject)?;
        let is_wanted = |cursor: &Cursor| cursor.takes(write.sequence, &subject) != Some(false);
        let dropped = if config.retention == Retention::Interest
            && !self.has_unseen_consumers
            && !self.live().any(is_wanted)
        {
            // A consumer may have been created out of sight since the stream was described.
            let unwanted = Removal::new(RemovalCause::NoInterest, write.acked);
            let removal = Removal { is_certain: false, ..unwanted };
            self.contents.remove(write.sequence..write.sequence + 1, removal, Some(config));
            write.sequence
        } else if config.discard == Discard::New && !self.is_bucket() {
            let oldest = self.contents.limit_subject(write, subject.clone(), config)?;
            // Where it has a consumer, the loss is that consumer's.
            (!self.has_unseen_consumers && !self.live().any(is_wanted)).then_some(oldest)?
        } else {
            return self.contents.limit_subject(write, subject, config).map(drop);
        };
        let loss = Loss::of(dropped, subject, self.contents.removals.get(dropped)?);
        match &mut self.dropped {
            Some(earlier) => earlier.loss.extend(&loss),
            None => self.dropped = Some(Dropped { loss, client: Arc::clone(&write.writer) }),
        }
        Some(())
    }

    pub fn describe(&mut self, known: &Known<StreamInfo>) {
        let StreamInfo { config, state, .. } = &*known.info;
        self.catch_up(known.seen);
        if state.consumer_count == 0 && state.messages == 0 {
            self.found_empty(state.last_seq, known);
        }
        self.has_unseen_consumers = state.consumer_count > self.live().count() as u64;
        if self.info.replace(known.clone()).is_none() {
            self.route_again(state);
        }
        self.contents.correct(known.seen, state, config);
    }

    /// The configuration has come late, as by a lookup. The writes so far were under it too.
    fn route_again(&mut self, state: &StreamState) {
        let writes = self.fates().writes(1..state.last_seq + 1).map(|(write, _)| write.clone());
        // If the stream still has them, a consumer wanted them after all.
        let is_interest =
            self.config().is_some_and(|config| config.retention == Retention::Interest);
        let is_due = |write: &StoredMessage| !is_interest || write.sequence < state.first_seq;
        for write in writes.filter(is_due).collect::<Vec<_>>() {
            self.route(&write);
        }
    }

    /// Nothing is left of the messages up to `last`. If an interest stream has had no consumer, it
    /// dropped them, also those that were published out of sight or without an ack.
    pub(super) fn found_empty<T>(&mut self, last: u64, by: &Known<T>) {
        let is_unwanted = self.config().is_some_and(|it| it.retention == Retention::Interest)
            && !self.has_unseen_consumers
            && self.cursors().next().is_none();
        let sequences = self.contents.last + 1..last + 1;
        if let Source::Reply(client) = &by.source
            && is_unwanted
            && !sequences.is_empty()
        {
            let removal =
                Removal { is_certain: false, ..Removal::new(RemovalCause::NoInterest, by.seen) };
            let loss = Loss { removal, subject: None, count: last - self.contents.last, sequences };
            self.reach(last, by.seen);
            self.remove(loss.sequences.clone(), removal);
            self.dropped.get_or_insert(Dropped { loss, client: Arc::clone(client) });
        }
    }

    /// Applies what time has done, and the publishes that only deliveries have shown.
    pub fn catch_up(&mut self, now: Time) {
        let config = config_of(&self.info);
        self.contents.reach(self.reached.0, self.reached.1, config);
        if let Some(config) = config {
            self.contents.mark_age(now, Some(config));
            self.contents.expire(now, config);
            self.contents.make_room(now, config);
        }
    }

    pub fn purge(&mut self, now: Time, purge: &Purge) {
        self.catch_up(now);
        self.contents.purge(now, purge, config_of(&self.info));
    }

    pub fn remove(&mut self, sequences: Range<u64>, removal: Removal) {
        self.catch_up(removal.at);
        self.contents.remove(sequences, removal, config_of(&self.info));
    }

    #[inline]
    pub(super) fn reach(&mut self, sequence: u64, now: Time) {
        if sequence > self.reached.0 {
            self.reached = (sequence, now);
        }
    }

    /// Pays for what has grown since the last audit, or lets go of it.
    pub(super) fn charge(&mut self, counters: &Counters) {
        let weight = self.info_weight()
            + self.contents.weight()
            + self.ended.len() * size_of::<Cursor>()
            + self.cursors().map(Cursor::weight).sum::<usize>();
        self.lease.give_back(std::mem::take(&mut self.charged));
        if !self.pay(weight) {
            counters.evicted(&limits::STREAM_CONTENTS);
            self.contents.shed();
            (self.ended, self.cursors) = (VecDeque::new(), Table::new(&limits::STREAM_CONSUMERS));
            self.has_unseen_consumers = true;
            if !self.pay(self.info_weight()) {
                self.info = None;
            }
        }
    }

    /// Pays at once for a configuration that it now keeps alive: many can come before an audit.
    pub(super) fn prepay(&mut self, bytes: usize, counters: &Counters) {
        if !self.pay(bytes) {
            self.charge(counters);
        }
    }

    fn pay(&mut self, bytes: usize) -> bool {
        let is_paid = self.lease.take(bytes);
        self.charged += if is_paid { bytes } else { 0 };
        is_paid
    }

    fn info_weight(&self) -> usize {
        self.info
            .as_ref()
            .map_or(0, |known| size_of::<StreamInfo>() + known.info.config.json_size())
    }

    /// Whether all that is known of it was seen by those clients.
    pub(super) fn is_of(&self, whose: Whose<'_>) -> bool {
        let asker = self.info.iter().filter_map(Known::asker);
        let writers = self.contents.history.newest_first().map(|write| &write.writer);
        let mut clients = writers.chain(self.cursors().filter_map(Cursor::client)).chain(asker);
        clients.all(|client| whose.includes(client))
    }

    /// Takes in another view of the same stream.
    pub(super) fn absorb(&mut self, mut other: Self, counters: &Counters) {
        if other.info.is_some() && self.info.is_none() {
            std::mem::swap(self, &mut other);
        }
        self.stored += other.stored;
        self.reach(other.contents.last.max(other.reached.0), other.reached.1.max(self.reached.1));
        self.contents.history.absorb(other.contents.history);
        other.cursors.transfer(&mut self.cursors, counters, |_| true, Cursor::absorb);
        self.ended.extend(other.ended.into_iter().take(MOST_ENDED - self.ended.len()));
        // Each view judged these without the other's consumers.
        self.dropped = None;
    }
}

/// A function of the field, so that the contents can change meanwhile.
pub(super) fn config_of(info: &Option<Known<StreamInfo>>) -> Option<&StreamSettings> {
    Some(&info.as_ref()?.info.config)
}
