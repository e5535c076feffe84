//! The streams of one account, and when each is next audited.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::audit::{self, Audit};
use super::cursor::{Cursor, End, FirstDelivery};
use super::event::RoutingEvent;
use super::removals::{Removal, RemovalCause};
use super::stream::{LAST_SEQUENCE, Stream};
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::{Client, Whose};
use crate::track::base::counters::Counters;
use crate::track::base::ids::{ConsumerId, StreamId};
use crate::track::base::table::Table;
use crate::track::configs::{Configs, Known};
use crate::track::resources::Resources;
use crate::track::writes::history::{KvRead, StoredMessage, StreamHistory};
use crate::wire::jetstream::ack::Numbers;
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo};
use crate::wire::nats::Headers;

const MOST_DELETED: usize = 16;
/// How soon after any change a stream is audited.
const AUDIT_DELAY: Duration = Duration::from_millis(500);

pub struct Streams {
    live: Table<StreamId, Stream>,
    deleted: VecDeque<Stream>,
    /// An entry counts only while it is its stream's `next_audit`. The number breaks ties.
    agenda: BTreeMap<(Time, u64), StreamId>,
    bookings: u64,
    /// What the last audits of deleted streams found, which the next tick raises.
    found: Vec<RoutingEvent>,
}

impl Default for Streams {
    fn default() -> Self {
        Self {
            live: Table::new(&limits::WRITE_HISTORIES),
            deleted: VecDeque::new(),
            agenda: BTreeMap::new(),
            bookings: 0,
            found: Vec::new(),
        }
    }
}

impl Streams {
    pub fn get(&self, id: &StreamId) -> Option<&Stream> {
        self.live.get(id)
    }

    /// The stream that had a name at a time.
    pub fn at(&self, id: &StreamId, at: Time) -> Option<&Stream> {
        self.deleted.iter().find(|it| it.id == *id && it.deleted >= Some(at)).or(self.get(id))
    }

    /// The deleted ones first.
    pub fn iter(&self) -> impl Iterator<Item = &Stream> {
        self.deleted.iter().chain(self.live.iter().map(|(_, stream)| stream))
    }

    /// `None` unless it was seen being written to.
    pub fn history(&self, id: &StreamId) -> Option<&StreamHistory> {
        Some(&self.get(id)?.contents.history).filter(|history| !history.is_empty())
    }

    fn book(&mut self, id: &StreamId, due: Time) {
        if self.agenda.len() >= 2 * limits::WRITE_HISTORIES.capacity {
            let live = &self.live;
            self.agenda.retain(|(due, _), id| live.get(id).is_some_and(|it| it.next_audit == *due));
        }
        self.bookings += 1;
        self.agenda.insert((due, self.bookings), id.clone());
    }

    pub fn deadline(&self) -> Option<Time> {
        self.agenda.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn tick(&mut self, now: Time, counters: &Counters) -> Vec<RoutingEvent> {
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((due, _), id) = entry.remove_entry();
            let Some(stream) = self.live.touch(now, &id).filter(|it| it.next_audit == due) else {
                continue;
            };
            let next = audit::run(stream, Audit::new(now, false), &mut self.found);
            stream.charge(counters);
            stream.next_audit = next.map_or(Time::MAX, |next| next.max(now + AUDIT_DELAY));
            let next = stream.next_audit;
            if next < Time::MAX {
                self.book(&id, next);
            }
        }
        std::mem::take(&mut self.found)
    }

    /// The input has ended.
    pub fn finish(&mut self, now: Time) -> Vec<RoutingEvent> {
        for (_, stream) in self.live.iter_mut() {
            audit::run(stream, Audit::new(now, true), &mut self.found);
        }
        std::mem::take(&mut self.found)
    }

    pub fn delete(&mut self, now: Time, id: &StreamId) {
        let Some(mut stream) = self.live.remove(id) else { return };
        audit::run(&mut stream, Audit::new(now, true), &mut self.found);
        self.found.truncate(limits::WRITE_HISTORIES.capacity);
        self.book(id, now + AUDIT_DELAY);
        stream.remove(1..LAST_SEQUENCE, Removal::new(RemovalCause::StreamDeleted, now));
        stream.contents.history.clear();
        for (_, cursor) in stream.cursors.iter_mut() {
            (cursor.ended, cursor.end) = (Some(now), Some(End::Deleted));
        }
        stream.deleted = Some(now);
        if self.deleted.len() == MOST_DELETED {
            self.deleted.pop_front();
        }
        self.deleted.push_back(stream);
    }

    /// Moves the streams that only those clients dealt with.
    pub fn transfer(&mut self, to: &mut Self, whose: Whose<'_>, counters: &Counters) {
        let absorb = |own: &mut Stream, other| own.absorb(other, counters);
        self.live.transfer(&mut to.live, counters, |stream| stream.is_of(whose), absorb);
        let booked = to.live.iter().filter(|(_, stream)| stream.next_audit < Time::MAX);
        let numbered = booked.zip(to.bookings + 1..);
        let missing =
            numbered.map(|((id, stream), number)| ((stream.next_audit, number), id.clone()));
        let missing: Vec<_> = missing.collect();
        to.bookings += missing.len() as u64;
        to.agenda = missing.into_iter().collect();
        if whose.is_all() {
            to.found.append(&mut self.found);
        }
    }
}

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
            self.with(id, |stream| stream.describe(known));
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
            self.with(id, |stream| stream.describe_consumer(known, is_change, asked, counters));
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
                stream.open(cursor, &resources.counters);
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
