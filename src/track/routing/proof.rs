//! What proves that a stream took a subject, where its configuration was not seen, and also across a restart.

use super::stream::Stream;
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::counters::Counters;
use crate::track::base::ids::StreamId;
use crate::track::base::table::Table;
use crate::wire::subject::Name;

/// How many of a stream's latest writes are looked at, and how many of their subjects outlive a restart.
const DEPTH: usize = 64;
const MOST_SUBJECTS: usize = 32;
pub(super) const MOST_STREAMS: usize = 64;

/// The streams of a server's earlier run that have yet to ack a publish in this one.
pub struct BeforeRestart(Table<StreamId, LastSeen>);

struct LastSeen {
    sequence: u64,
    subjects: Vec<Name>,
}

impl Default for BeforeRestart {
    fn default() -> Self {
        Self(Table::new(&limits::RESTARTED_STREAMS))
    }
}

impl BeforeRestart {
    pub fn has(&self, id: &StreamId) -> bool {
        self.0.get(id).is_some()
    }

    /// Gives the last sequence that it had.
    pub fn forget(&mut self, id: &StreamId) -> Option<u64> {
        Some(self.0.remove(id)?.sequence)
    }

    pub(super) fn remember(&mut self, stream: &Stream, counters: &Counters) {
        let mut subjects = Vec::<Name>::new();
        for subject in subjects_of(stream) {
            if subjects.len() < MOST_SUBJECTS && !subjects.contains(subject) {
                subjects.push(subject.clone());
            }
        }
        let bytes = subjects.iter().map(|it| size_of_val(it) + it.len()).sum();
        let last = LastSeen { sequence: stream.contents.last, subjects };
        self.0.insert_holding(Time::MIN, stream.id.clone(), last, bytes, counters);
    }

    pub(super) fn transfer_all(&mut self, to: &mut Self, counters: &Counters) {
        self.0.transfer_all(&mut to.0, counters);
    }

    pub(super) fn taking(&self, subject: &str) -> Option<&StreamId> {
        let mut streams = self.0.iter().rev().take(MOST_STREAMS);
        streams.find(|(_, last)| shows_taking(last.subjects.iter(), subject)).map(|(id, _)| id)
    }
}

pub(super) fn subjects_of(stream: &Stream) -> impl Iterator<Item = &Name> {
    stream.contents.history.newest_first().take(DEPTH).map(|write| &write.subject)
}

/// Whether the subject is among those stored, or two of them differ from it in the same one token, as under `orders.*`.
pub(super) fn shows_taking<'a>(mut stored: impl Iterator<Item = &'a Name>, subject: &str) -> bool {
    let mut sibling = None;
    stored.any(|other| {
        other == subject
            || sole_difference(other, subject).is_some_and(|position| {
                let (first_position, first) = *sibling.get_or_insert((position, other));
                first_position == position && first != other
            })
    })
}

/// The position of the one token in which two subjects differ, unless that is the first.
fn sole_difference(one: &str, other: &str) -> Option<usize> {
    let pairs = one.split('.').zip(other.split('.')).enumerate();
    let mut differences =
        pairs.filter(|(_, (one, other))| one != other).map(|(position, _)| position);
    let position = differences.next().filter(|position| *position > 0)?;
    let is_as_long = || one.split('.').count() == other.split('.').count();
    (differences.next().is_none() && is_as_long()).then_some(position)
}
