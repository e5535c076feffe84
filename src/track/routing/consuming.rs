//! What consumers do to a stream: they come, deliver, are acked, and go.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::cursor::{Cursor, End, FirstDelivery};
use super::removals::{Removal, RemovalCause};
use super::stream::{MOST_ENDED, Stream, config_of};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::counters::Counters;
use crate::track::configs::Known;
use crate::wire::jetstream::ack::Numbers;
use crate::wire::jetstream::info::{AckPolicy, ConsumerInfo, DeliverPolicy, Retention};
use crate::wire::subject::Name;

const MOST_UNSETTLED: usize = 4096;

impl Stream {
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
        if is_change
            && info.delivered.consumer_seq == 0
            && info.config.deliver_policy == DeliverPolicy::All
        {
            self.found_empty(info.delivered.stream_seq, known);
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
            cursor.audited.is_unfiltered.set(info.config.filters().is_empty());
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
        let config = config_of(&self.info);
        let cursor =
            self.cursors.touch(now, name).filter(|it| !it.is_restarted_by(now, client, numbers));
        let Some(cursor) = cursor else { return false };
        let Numbers { count, stream_sequence: sequence, consumer_sequence, pending } = *numbers;
        let (jumped, vanished) =
            (cursor.position + 1..sequence, cursor.pending.saturating_sub(pending + 1));
        // A filter makes a jump of nearly every delivery, so it takes a sign of loss to look closer.
        let may_have_lost = !jumped.is_empty()
            && count == 1
            && cursor.is_next(consumer_sequence)
            && (vanished > 0
                || self.contents.removals.highest_unacked >= jumped.start
                || cursor.audited.is_unfiltered.get()
                || config.and_then(|config| config.max_msgs.get()) == Some(pending + 1));
        cursor.deliver(now, client, numbers);
        if count == 1 && cursor.first_delivery.is_none() {
            cursor.first_delivery = Some(first());
        }
        if config.is_some_and(|config| config.retention == Retention::Interest) {
            if cursor.config().is_some_and(|config| config.ack_policy == AckPolicy::None) {
                self.release(now, sequence, RemovalCause::Acked);
            } else if cursor.unsettled.len() < MOST_UNSETTLED {
                cursor.unsettled.insert(sequence);
            }
        }
        self.reach(sequence + pending, now);
        if may_have_lost {
            self.skip(now, name, jumped, vanished);
        }
        true
    }

    /// A consumer passed over these sequences, and has `vanished` fewer pending than it should.
    #[cold]
    fn skip(&mut self, now: Time, name: &Name, jumped: Range<u64>, vanished: u64) -> Option<()> {
        if self.is_bucket() || jumped.is_empty() {
            return None;
        }
        self.catch_up(now);
        let loss = self.fates().jump(self.cursors.get(name)?, jumped, vanished, now)?;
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
}
