//! Why a consumer did not get a stored message.

use std::ops::Range;

use super::contents::{Contents, stored_subject};
use super::cursor::Cursor;
use super::removals::{Removal, RemovalCause};
use crate::time::Time;
use crate::track::writes::history::StoredMessage;
use crate::wire::jetstream::info::{DeliverPolicy, StreamSettings};
use crate::wire::subject::{Name, includes};

/// How many writes or runs one question may look at.
const MOST_SCANNED: usize = 512;

/// The first of these that holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    FilteredOut,
    /// By its deliver policy.
    BeforeStart,
    Removed(Removal),
    Waiting {
        is_paused: bool,
    },
    /// The consumer is beyond it, and may have given it to a client out of sight.
    Passed,
    Unknown,
}

/// Messages that left a stream unread.
#[derive(Clone)]
pub struct Loss {
    /// Of the first.
    pub removal: Removal,
    pub subject: Option<Name>,
    /// At least so many, among these sequences.
    pub count: u64,
    pub sequences: Range<u64>,
}

impl Loss {
    pub fn of(sequence: u64, subject: Name, removal: Removal) -> Self {
        Self { removal, subject: Some(subject), count: 1, sequences: sequence..sequence + 1 }
    }

    pub fn extend(&mut self, later: &Self) {
        self.count = self.count.saturating_add(later.count);
        self.sequences.end = self.sequences.end.max(later.sequences.end);
    }
}

/// Questions to a stream's contents.
#[derive(Clone, Copy)]
pub struct Fates<'a> {
    pub contents: &'a Contents,
    pub config: Option<&'a StreamSettings>,
}

impl<'a> Fates<'a> {
    pub fn removal(self, sequence: u64, now: Time) -> Option<Removal> {
        let Contents { removals, history, first, .. } = self.contents;
        let Some(removal) = removals.get(sequence) else {
            let forgotten = (sequence < *first).then(|| Removal::new(RemovalCause::Unknown, now));
            return forgotten.or_else(|| self.expiry(sequence).filter(|expiry| expiry.at <= now));
        };
        // A run has only the time of its latest removal.
        let exactly = match removal.cause {
            RemovalCause::MaxAge(max_age) => history.at(sequence).map(|it| it.acked + max_age),
            RemovalCause::NoInterest => history.at(sequence).map(|it| it.acked),
            _ => removal.by_sequence.and_then(|by| Some(history.at(by)?.acked)),
        };
        Some(Removal { at: exactly.unwrap_or(removal.at), ..removal })
    }

    fn expiry(self, sequence: u64) -> Option<Removal> {
        let by_ttl = self.contents.ttl_of(sequence).map(|at| Removal::new(RemovalCause::Ttl, at));
        let by_age = self.config?.max_age.get().zip(self.contents.stored_by(sequence));
        let by_age =
            by_age.map(|(age, stored)| Removal::new(RemovalCause::MaxAge(age), stored + age));
        by_ttl.into_iter().chain(by_age).min_by_key(|removal| removal.at)
    }

    /// For a message of which no delivery was seen.
    pub fn why_not(self, cursor: &Cursor, sequence: u64, subject: &str, now: Time) -> Undelivered {
        let takes = cursor.takes(sequence, subject);
        if takes == Some(false) {
            return Undelivered::FilteredOut;
        }
        if self.is_before_start(cursor, sequence, subject) {
            return Undelivered::BeforeStart;
        }
        let until = cursor.ended.map_or(now, |ended| ended.min(now));
        let removal = self.removal(sequence, now).filter(|removal| removal.at <= until);
        let is_passed = sequence <= cursor.position;
        match removal {
            _ if takes.is_none() => Undelivered::Unknown,
            Some(removal) if cursor.created > Some(removal.at) => Undelivered::Removed(removal),
            _ if is_passed && sequence <= cursor.unseen_through => Undelivered::Passed,
            _ if is_passed && cursor.start.is_none() && cursor.delivered == 0 => {
                Undelivered::Unknown
            }
            _ if !is_passed && !cursor.is_wholly_seen() => Undelivered::Unknown,
            Some(removal) => Undelivered::Removed(removal),
            None if is_passed => Undelivered::Removed(Removal::new(RemovalCause::Unknown, until)),
            None if sequence < self.contents.removals.known_from => Undelivered::Unknown,
            None => Undelivered::Waiting { is_paused: cursor.is_paused(until) },
        }
    }

    fn is_before_start(self, cursor: &Cursor, sequence: u64, subject: &str) -> bool {
        let policy = cursor.config().map(|config| config.deliver_policy);
        let was_replaced = || {
            let later = self.writes(sequence + 1..u64::MAX);
            let mut before_it = later.take_while(|(write, _)| Some(write.acked) <= cursor.created);
            before_it.any(|(_, other)| other == subject)
        };
        cursor.start.is_some_and(|start| sequence < start)
            || policy == Some(DeliverPolicy::LastPerSubject) && was_replaced()
    }

    /// The first writes that were seen in a range, with the subjects that they are stored under.
    pub fn writes(self, range: Range<u64>) -> impl Iterator<Item = (&'a StoredMessage, Name)> {
        let writes = self.contents.history.within(range).take(MOST_SCANNED);
        writes.filter_map(move |write| Some((write, stored_subject(self.config, &write.subject)?)))
    }

    /// The same for the last ones, newest first.
    pub fn last_writes(self, range: Range<u64>) -> impl Iterator<Item = (&'a StoredMessage, Name)> {
        let writes = self.contents.history.within(range).rev().take(MOST_SCANNED);
        writes.filter_map(move |write| Some((write, stored_subject(self.config, &write.subject)?)))
    }

    /// Whether a consumer's filters take all that the stream can hold.
    pub fn is_unfiltered(self, cursor: &Cursor) -> bool {
        let Some(filters) = cursor.filters_at(0).filter(|_| cursor.former_filters.is_empty())
        else {
            return false;
        };
        let is_taken = |subject: &str| {
            filters.iter().any(|filter| includes(filter.as_bytes(), subject.as_bytes()))
        };
        let takes_own_subjects = |config: &StreamSettings| {
            !config.is_fed_by_streams()
                && config.subject_transform.is_none()
                && config.subjects.iter().all(|subject| is_taken(subject))
        };
        filters.is_empty() || is_taken(">") || self.config.is_some_and(takes_own_subjects)
    }

    /// What a consumer lost in passing over a range, with `vanished` fewer pending than it should have.
    pub fn jump(
        self,
        cursor: &Cursor,
        range: Range<u64>,
        vanished: u64,
        now: Time,
    ) -> Option<Loss> {
        /// So many messages in a row show what kind a stream is full of.
        const SAMPLE: u64 = 5;
        let counts = |removal: &Removal| match removal.cause {
            RemovalCause::Acked | RemovalCause::NoInterest | RemovalCause::Unknown => false,
            _ => removal.at >= cursor.first_seen,
        };
        if let Some(loss) = self.loss(cursor, range.clone(), counts) {
            return Some(loss);
        }
        let Contents { removals, first, messages, .. } = self.contents;
        let removal = removals.within(range.clone()).map(|(_, it)| it).find(counts);
        let length = range.end - range.start;
        if (1..=length).contains(&vanished) {
            let removal = removal.unwrap_or(Removal::new(RemovalCause::Unknown, now));
            return Some(Loss { removal, subject: None, count: vanished, sequences: range });
        }
        // Their subjects were not seen, but all that took their place is the consumer's.
        let is_overtaken = *first == range.end
            && *messages == cursor.pending + 1
            && *messages >= SAMPLE
            && self.writes(range.clone()).next().is_none();
        let removal = Removal { is_certain: false, ..removal.filter(|_| is_overtaken)? };
        Some(Loss { removal, subject: None, count: length, sequences: range })
    }

    /// What a consumer would have got from a range, but for the removals that count.
    pub fn loss(
        self,
        cursor: &Cursor,
        range: Range<u64>,
        counts: impl Fn(&Removal) -> bool,
    ) -> Option<Loss> {
        let range = range.start.max(cursor.start.unwrap_or(0))..range.end;
        let (is_unfiltered, mut budget) = (self.is_unfiltered(cursor), MOST_SCANNED);
        let runs = self.contents.removals.within(range).take(MOST_SCANNED);
        let losses = runs.filter(|(_, removal)| counts(removal)).filter_map(|(run, removal)| {
            if is_unfiltered {
                let subject = self.writes(run.start..run.start + 1).next().map(|(_, it)| it);
                return Some(Loss { removal, subject, count: run.end - run.start, sequences: run });
            }
            let writes = self.writes(run).take(budget).inspect(|_| budget -= 1);
            let wanted =
                writes.filter(|(it, subject)| cursor.takes(it.sequence, subject) == Some(true));
            sum(wanted.map(|(write, subject)| Loss::of(write.sequence, subject, removal)))
        });
        let mut loss = sum(losses)?;
        loss.removal = self.removal(loss.sequences.start, loss.removal.at).unwrap_or(loss.removal);
        Some(loss)
    }
}

fn sum(losses: impl Iterator<Item = Loss>) -> Option<Loss> {
    losses.reduce(|mut all, later| {
        all.extend(&later);
        all
    })
}
