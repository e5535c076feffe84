//! How traffic reaches the model: each change finds its stream, and books that stream's audit.

use std::sync::Arc;

use super::cursor::{Cursor, End, FirstDelivery};
use super::store::{AUDIT_DELAY, Streams};
use super::stream::{LAST_SEQUENCE, Stream};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::{ConsumerId, StreamId};
use crate::track::configs::{Configs, Known};
use crate::track::resources::Resources;
use crate::track::writes::history::{KvRead, StoredMessage};
use crate::wire::jetstream::ack::Numbers;
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo};
use crate::wire::nats::Headers;

/// Changes to an account's streams at one time.
pub struct Router<'a> {
    pub now: Time,
    pub streams: &'a mut Streams,
    pub configs: &'a Configs,
    pub resources: &'a Resources,
}

impl Router<'_> {
    /// Works on a stream, which is audited soon after. `None` if there is no room for it.
    #[inline]
    pub fn with<T>(&mut self, id: &StreamId, work: impl FnOnce(&mut Stream) -> T) -> Option<T> {
        let due = self.now + AUDIT_DELAY;
        match self.streams.live.touch(self.now, id) {
            Some(stream) if stream.next_audit <= due => Some(work(stream)),
            _ => self.wake(id, due).map(work),
        }
    }

    #[cold]
    fn wake(&mut self, id: &StreamId, due: Time) -> Option<&mut Stream> {
        let Self { now, configs, resources, .. } = *self;
        self.streams.book(id, due);
        let new = || Stream::new(now, id.clone(), current(configs.stream(id)), &resources.counters);
        let stream = self.streams.live.touch_or_insert(now, id, &resources.counters, new)?;
        stream.next_audit = due;
        stream.catch_up(now);
        Some(stream)
    }

    /// A stream acknowledged a publish.
    #[inline]
    pub fn store(&mut self, id: &StreamId, write: StoredMessage, headers: Headers<'_>) {
        if !(1..LAST_SEQUENCE).contains(&write.sequence) {
            return;
        }
        let refused =
            self.with(id, |stream| match stream.contents.history.is_restarted_by(&write) {
                true => Some(write),
                false => {
                    stream.store(write, headers);
                    None
                }
            });
        if let Some(write) = refused.flatten() {
            // It was deleted and created again out of sight, perhaps with other settings.
            self.streams.delete(write.sent, id);
            self.with(id, |stream| {
                stream.info = None;
                stream.store(write, headers);
            });
        }
    }

    pub fn record_read(&mut self, id: &StreamId, read: KvRead) {
        self.with(id, |stream| stream.contents.history.record_read(read));
    }

    pub fn describe_stream(&mut self, id: &StreamId, known: &Known<StreamInfo>) {
        let StreamInfo { created, state, .. } = &*known.info;
        let is_another = |stream: &Stream| {
            stream.info.as_ref().is_some_and(|it| it.info.created != *created)
                && state.last_seq < stream.contents.last
        };
        if self.streams.get(id).is_some_and(is_another) {
            self.streams.delete(self.now, id);
        }
        if state.first_seq.max(state.last_seq) < LAST_SEQUENCE {
            let counters = &self.resources.counters;
            self.with(id, |stream| {
                stream.describe(known);
                stream.prepay(known.info.config.json_size(), counters);
            });
        }
    }

    /// `asked` is when the description was requested.
    pub fn describe_consumer(
        &mut self,
        id: &StreamId,
        known: &Known<ConsumerInfo>,
        is_change: bool,
        asked: Time,
    ) {
        let (ConsumerInfo { delivered, num_pending, config, .. }, counters) =
            (&*known.info, &self.resources.counters);
        let numbers =
            [delivered.stream_seq, delivered.consumer_seq, *num_pending, config.opt_start_seq];
        if numbers.iter().all(|number| *number < LAST_SEQUENCE) {
            self.with(id, |stream| {
                stream.describe_consumer(known, is_change, asked, counters);
                stream.prepay(config.json_size(), counters);
            });
        }
    }

    /// `first` describes the message, and is called only for a consumer's first.
    #[inline]
    pub fn deliver(
        &mut self,
        id: &ConsumerId,
        client: &Arc<Client>,
        numbers: &Numbers,
        first: impl Fn() -> FirstDelivery,
    ) {
        let Self { now, configs, resources, .. } = *self;
        if numbers.stream_sequence | numbers.consumer_sequence | numbers.pending >= LAST_SEQUENCE {
            return;
        }
        self.with(&id.stream, |stream| {
            if !stream.deliver(now, client, &id.name, numbers, &first)
                && !is_in_flight(now, stream, id, numbers)
            {
                stream.end(now, &id.name, End::Vanished);
                let cursor = Cursor::new(now, id.name.clone(), current(configs.consumer(id)));
                let weight = cursor.weight();
                stream.open(cursor, &resources.counters);
                stream.prepay(weight, &resources.counters);
                stream.deliver(now, client, &id.name, numbers, &first);
            }
        });
    }

    #[inline]
    pub fn ack(&mut self, id: &ConsumerId, sequence: u64) {
        let now = self.now;
        if sequence < LAST_SEQUENCE {
            self.with(&id.stream, |stream| stream.ack(now, &id.name, sequence));
        }
    }

    /// A pull does not show that its consumer exists, so it counts only for one that is known.
    pub fn pull(&mut self, id: &ConsumerId, client: &Arc<Client>) {
        let now = self.now;
        if self.streams.get(&id.stream).is_some() {
            self.with(&id.stream, |stream| {
                stream.cursors.touch(now, &id.name)?.reader(now, client)?.last_pull = Some(now);
                Some(())
            });
        }
    }
}

/// Whether a delivery was on its way when its consumer was deleted.
fn is_in_flight(now: Time, stream: &Stream, id: &ConsumerId, numbers: &Numbers) -> bool {
    let has_just_ended = |it: &Cursor| it.name == id.name && it.ended >= Some(now - AUDIT_DELAY);
    numbers.consumer_sequence > 1 && stream.ended.iter().any(has_just_ended)
}

fn current<T>(known: Option<&Known<T>>) -> Option<Known<T>> {
    known.filter(|known| !known.is_before_restart).cloned()
}
