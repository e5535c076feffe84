//! The streams of one account, and when each is next audited.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::audit::{self, Audit};
use super::cursor::End;
use super::event::RoutingEvent;
use super::proof::{self, BeforeRestart, MOST_STREAMS, subjects_of};
use super::removals::{Removal, RemovalCause};
use super::stream::{LAST_SEQUENCE, Stream};
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::Whose;
use crate::track::base::counters::Counters;
use crate::track::base::ids::StreamId;
use crate::track::base::table::Table;
use crate::track::writes::history::StreamHistory;

const MOST_DELETED: usize = 16;
/// How soon after any change a stream is audited.
pub(super) const AUDIT_DELAY: Duration = Duration::from_millis(500);

pub struct Streams {
    pub(super) live: Table<StreamId, Stream>,
    deleted: VecDeque<Stream>,
    pub before_restart: BeforeRestart,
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
            before_restart: BeforeRestart::default(),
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

    /// Whether it has acked or delivered a message, or been described, and was not deleted since.
    pub fn has_worked(&self, id: &StreamId) -> bool {
        self.get(id).is_some_and(|stream| stream.contents.last > 0) || self.before_restart.has(id)
    }

    pub fn is_unseen_since_restart(&self, id: &StreamId) -> bool {
        let has_shown_itself = |stream: &Stream| stream.contents.last > 0 || stream.info.is_some();
        self.before_restart.has(id) && !self.at(id, Time::MIN).is_some_and(has_shown_itself)
    }

    /// The stream that has acked publishes to this subject or to its like, among the latest in use.
    pub fn taking(&self, subject: &str) -> Option<&StreamId> {
        let mut latest = self.live.iter().rev().take(MOST_STREAMS);
        let live = latest.find(|(_, stream)| proof::shows_taking(subjects_of(stream), subject));
        live.map(|(id, _)| id).or_else(|| self.before_restart.taking(subject))
    }

    /// The server has restarted, and the other has taken this one's place.
    pub fn carry_over(&mut self, to: &mut Self, counters: &Counters) {
        self.before_restart.transfer_all(&mut to.before_restart, counters);
        let used = self.live.iter().filter(|(_, stream)| stream.contents.last > 0);
        used.for_each(|(_, stream)| to.before_restart.remember(stream, counters));
    }

    pub(super) fn book(&mut self, id: &StreamId, due: Time) {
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
        for (id, due) in booked.map(|(id, it)| (id.clone(), it.next_audit)).collect::<Vec<_>>() {
            to.book(&id, due);
        }
        if whose.is_all() {
            to.found.append(&mut self.found);
            to.deleted.append(&mut self.deleted);
            to.deleted.drain(..to.deleted.len().saturating_sub(MOST_DELETED));
            self.before_restart.transfer_all(&mut to.before_restart, counters);
        }
    }
}
