//! One stream, from its creation to its deletion, with its consumers.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::contents::{Contents, Purge, stored_subject};
use super::cursor::{Audited, Cursor, End, FirstDelivery};
use super::fate::{Fates, Loss, Undelivered};
use super::removals::{Removal, RemovalCause};
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::client::{Client, Whose};
use crate::track::base::counters::Counters;
use crate::track::base::ids::StreamId;
use crate::track::base::table::Table;
use crate::track::configs::{Known, Source};

use crate::track::writes::history::{StoredMessage, StreamHistory};
use crate::wire::jetstream::ack::Numbers;
use crate::wire::jetstream::info::{
    AckPolicy, ConsumerInfo, Discard, Retention, StreamInfo, StreamSettings,
};
use crate::wire::nats::Headers;
use crate::wire::subject::Name;

const MOST_ENDED: usize = 64;
const MOST_UNSETTLED: usize = 4096;
/// No real stream gets this far. Staying below it keeps every sum of sequences from overflowing.
pub const LAST_SEQUENCE: u64 = 1 << 60;

/// Messages that the stream dropped, and for which no consumer is known.
#[derive(Clone)]
pub struct Dropped {
    pub loss: Loss,
    pub writer: Arc<Client>,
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
        Self {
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
        }
    }

    pub fn config(&self) -> Option<&StreamSettings> {
        config_of(&self.info)
    }

    /// A key-value or object bucket, where old values are meant to go.
    pub fn is_bucket(&self) -> bool {
        self.id.name.starts_with("KV_") || self.id.name.starts_with("OBJ_")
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
            let removal = Removal::new(RemovalCause::NoInterest, write.acked);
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
            None => self.dropped = Some(Dropped { loss, writer: Arc::clone(&write.writer) }),
        }
        Some(())
    }

    pub fn describe(&mut self, known: &Known<StreamInfo>) {
        let StreamInfo { config, state, .. } = &*known.info;
        self.catch_up(known.seen);
        self.info = Some(known.clone());
        self.contents.correct(known.seen, state, config);
        self.has_unseen_consumers = state.consumer_count > self.live().count() as u64;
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

    /// Makes sure that a consumer is known.
    pub(super) fn open(&mut self, cursor: Cursor, counters: &Counters) {
        let now = cursor.first_seen;
        self.cursors.insert(now, cursor.name.clone(), cursor, counters);
    }

    /// `asked` is when the description was requested.
    pub fn describe_consumer(
        &mut self,
        known: &Known<ConsumerInfo>,
        is_change: bool,
        asked: Time,
        counters: &Counters,
    ) {
        let (info, now) = (&known.info, known.seen);
        if self.cursors.get(&info.name).is_some_and(|it| it.is_replaced_by(info, asked)) {
            self.end(now, &info.name, End::Vanished);
        }
        if self.cursors.get(&info.name).is_none() {
            self.open(Cursor::new(now, info.name.clone(), None), counters);
        }
        let reached = info.delivered.stream_seq + info.num_pending;
        if info.delivered.consumer_seq > 0 || info.num_pending > 0 {
            self.reach(reached, now);
        }
        let is_current = |it: &&Cursor| it.is_next(info.delivered.consumer_seq + 1);
        if let Some(position) =
            self.cursors.get(&info.name).filter(is_current).map(|it| it.position)
        {
            self.skip(now, &info.name, position + 1..info.delivered.stream_seq + 1, 0);
        }
        if let Some(cursor) = self.cursors.touch(now, &info.name) {
            cursor.describe(known, is_change);
        }
    }

    #[inline]
    fn reach(&mut self, sequence: u64, now: Time) {
        if sequence > self.reached.0 {
            self.reached = (sequence, now);
        }
    }

    /// False if the consumer is unknown, or is not the one that had its name until now.
    #[inline]
    pub(super) fn deliver(
        &mut self,
        now: Time,
        client: &Arc<Client>,
        name: &Name,
        numbers: &Numbers,
        first: impl FnOnce() -> FirstDelivery,
    ) -> bool {
        let retention = self.config().map(|config| config.retention).unwrap_or_default();
        let cursor = self.cursors.touch(now, name).filter(|it| !it.is_restarted_by(numbers));
        let Some(cursor) = cursor else { return false };
        let (sequence, is_first) = (numbers.stream_sequence, numbers.count == 1);
        let jumped = cursor.position + 1..sequence;
        let has_jumped =
            is_first && cursor.is_next(numbers.consumer_sequence) && !jumped.is_empty();
        let vanished = cursor.pending.saturating_sub(numbers.pending + 1);
        cursor.deliver(now, client, numbers);
        if is_first && cursor.first_delivery.is_none() {
            cursor.first_delivery = Some(first());
        }
        let is_settled = retention == Retention::Interest
            && cursor.config().is_some_and(|config| config.ack_policy == AckPolicy::None);
        if retention == Retention::Interest
            && !is_settled
            && cursor.unsettled.len() < MOST_UNSETTLED
        {
            cursor.unsettled.insert(sequence);
        }
        self.reach(sequence + numbers.pending, now);
        if has_jumped {
            self.skip(now, name, jumped, vanished);
        }
        if is_settled {
            self.release(now, sequence, RemovalCause::Acked);
        }
        true
    }

    /// A consumer passed over these sequences, and has `vanished` fewer pending than it should.
    fn skip(&mut self, now: Time, name: &Name, jumped: Range<u64>, vanished: u64) -> Option<()> {
        let fates = self.fates();
        let is_plain = |cursor: &Cursor| cursor.delivered > 1 && fates.is_unfiltered(cursor);
        let may_have_lost = vanished > 0
            || self.contents.removals.highest_unacked >= jumped.start
            || self.cursors.get(name).is_some_and(is_plain);
        if !may_have_lost || self.is_bucket() {
            return None;
        }
        self.catch_up(now);
        let cursor = self.cursors.get(name)?;
        let jumped = jumped.start.max(cursor.audited.losses_through.get() + 1)..jumped.end;
        let counts = |removal: &Removal| match removal.cause {
            RemovalCause::Acked | RemovalCause::NoInterest | RemovalCause::Unknown => false,
            _ => removal.at >= cursor.first_seen,
        };
        let by_pending = || {
            let removal = self.contents.removals.within(jumped.clone()).map(|it| it.1).find(counts);
            let removal = removal.unwrap_or(Removal::new(RemovalCause::Unknown, now));
            let is_possible = (1..=jumped.end.saturating_sub(jumped.start)).contains(&vanished);
            is_possible.then(|| Loss {
                removal,
                subject: None,
                count: vanished,
                sequences: jumped.clone(),
            })
        };
        let loss = self.fates().loss(cursor, jumped.clone(), counts).or_else(by_pending)?;
        match self.skipped.iter_mut().find(|(known, _)| known == name) {
            Some((_, earlier)) => earlier.extend(&loss),
            None => self.skipped.push((name.clone(), loss)),
        }
        Some(())
    }

    /// A client acked or terminated a message.
    #[inline]
    pub fn ack(&mut self, now: Time, name: &Name, sequence: u64) {
        let retention = self.config().map(|config| config.retention).unwrap_or_default();
        let Some(cursor) = self.cursors.touch(now, name) else { return };
        cursor.acked += 1;
        (cursor.highest_acked, cursor.last_ack) = (cursor.highest_acked.max(sequence), Some(now));
        if retention == Retention::Limits {
            return;
        }
        if cursor.config().is_some_and(|config| config.ack_policy == AckPolicy::All) {
            let later = cursor.unsettled.split_off(&sequence);
            for earlier in std::mem::replace(&mut cursor.unsettled, later) {
                self.release(now, earlier, RemovalCause::Acked);
            }
        }
        if let Some(cursor) = self.cursors.touch(now, name) {
            cursor.unsettled.remove(&sequence);
        }
        self.release(now, sequence, RemovalCause::Acked);
    }

    /// Removes a message from a work queue, or from an interest stream if no consumer needs it.
    fn release(&mut self, now: Time, sequence: u64, cause: RemovalCause) {
        let Some(config) = config_of(&self.info) else { return };
        let is_shared = config.retention == Retention::Interest;
        let subject = || self.fates().writes(sequence..sequence + 1).next().map(|(_, it)| it);
        let needs_it = |cursor: &Cursor| match sequence > cursor.position {
            true => subject().is_none_or(|it| cursor.takes(sequence, &it) != Some(false)),
            false => cursor.unsettled.contains(&sequence),
        };
        if !is_shared || !self.live().any(needs_it) {
            let is_certain = !(is_shared && self.has_unseen_consumers);
            let removal = Removal { is_certain, ..Removal::new(cause, now) };
            self.contents.reach(sequence, now, Some(config));
            self.contents.remove(sequence..sequence + 1, removal, Some(config));
        }
    }

    pub fn pause(&mut self, now: Time, name: &Name, remaining: Option<Duration>) {
        if let Some(cursor) = self.cursors.touch(now, name) {
            cursor.paused_until = remaining.map(|remaining| now + remaining);
        }
    }

    pub fn end(&mut self, now: Time, name: &Name, end: End) {
        let Some(mut cursor) = self.cursors.remove(name) else { return };
        let unsettled = std::mem::take(&mut cursor.unsettled);
        if end != End::Reset && self.config().is_some_and(|it| it.retention == Retention::Interest)
        {
            let unread = self.fates().writes(cursor.position + 1..u64::MAX);
            let unread: Vec<_> = unread.map(|(write, _)| write.sequence).collect();
            for sequence in unsettled.into_iter().chain(unread) {
                self.release(now, sequence, RemovalCause::ConsumerDeleted);
            }
        }
        if self.ended.len() == MOST_ENDED {
            self.ended.pop_front();
        }
        (cursor.ended, cursor.end) = (Some(now), Some(end));
        self.ended.push_back(cursor);
    }

    /// Pays for what has grown since the last audit, or lets go of it.
    pub(super) fn charge(&mut self, counters: &Counters) {
        let weight = self.contents.weight()
            + self.ended.len() * size_of::<Cursor>()
            + self.cursors().map(Cursor::weight).sum::<usize>();
        self.lease.give_back(std::mem::take(&mut self.charged));
        if self.lease.take(weight) {
            self.charged = weight;
        } else {
            counters.evicted(&limits::STREAM_CONTENTS);
            self.contents.shed();
            (self.ended, self.cursors) = (VecDeque::new(), Table::new(&limits::STREAM_CONSUMERS));
            self.has_unseen_consumers = true;
        }
    }

    /// Whether all that is known of it was seen by those clients.
    pub(super) fn is_of(&self, whose: Whose<'_>) -> bool {
        let asker = self.info.iter().filter_map(|known| match &known.source {
            Source::Reply(client) => Some(client),
            _ => None,
        });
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
fn config_of(info: &Option<Known<StreamInfo>>) -> Option<&StreamSettings> {
    Some(&info.as_ref()?.info.config)
}
