//! The messages that a stream must hold although no client was seen publishing them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ahash::AHashMap;

use super::asset::{Asset, just_after};
use super::task::{BEFOREHAND, SetUp, Task};
use crate::prose::counted;
use crate::replay::script::Message;
use crate::time::Time;
use crate::wire::jetstream::header;

/// Of a backlog that was only counted, this many messages are made up.
pub const MOST_PLACEHOLDERS: u64 = 1000;

#[derive(Default)]
pub struct Contents {
    /// What clients in sight published: by a batch's or message's last sequence, its first and its time.
    published: BTreeMap<u64, (u64, Time)>,
    published_bytes: u64,
    published_by_subject: AHashMap<String, u64>,
    unpublished: BTreeMap<u64, Unpublished>,
    /// The next sequence, when the stream was first described.
    next: Option<u64>,
}

struct Unpublished {
    message: Message,
    stored: Time,
    /// Nothing but its existence is known, or a header.
    is_made_up: bool,
}

impl Contents {
    /// What the server adds to a message's subject, headers and body when it counts bytes.
    const RECORD_OVERHEAD: u64 = 30;

    pub fn was_published(&mut self, sequences: RangeInclusive<u64>, message: &Message, at: Time) {
        self.published.insert(*sequences.end(), (*sequences.start(), at));
        let guessed = self.unpublished.extract_if(sequences, |_, held| held.is_made_up);
        guessed.for_each(drop);
        self.published_bytes +=
            (message.subject.len() + message.size()) as u64 + Self::RECORD_OVERHEAD;
        *self.published_by_subject.entry(message.subject.clone()).or_default() += 1;
    }

    /// How many messages and bytes were published in sight.
    pub fn published(&self) -> (u64, u64) {
        (self.published.len() as u64, self.published_bytes)
    }

    pub fn published_on(&self, subject: &str) -> u64 {
        self.published_by_subject.get(subject).copied().unwrap_or_default()
    }

    pub fn is_accounted_for(&self, sequence: u64) -> bool {
        self.is_published(sequence)
            || self.unpublished.get(&sequence).is_some_and(|held| !held.is_made_up)
    }

    pub fn has_unpublished(&self) -> bool {
        !self.unpublished.is_empty()
    }

    /// Their sequences and subjects, in order.
    pub fn unpublished(&self) -> impl Iterator<Item = (u64, &Message)> {
        self.unpublished.iter().map(|(sequence, held)| (*sequence, &held.message))
    }

    /// A client read this message, which was there from `stored` on.
    pub fn was_read(&mut self, sequence: u64, read: &Message, stored: Time) {
        let mut message = Message { sid: String::new(), reply: None, ..read.clone() };
        // The server added some of its headers, and would act on others again.
        let kept = [header::MSG_ID, header::KV_OPERATION].map(str::as_bytes);
        message.edit_headers(|name, value| {
            (!header::is_protocol(name) || kept.contains(&name)).then(|| value.to_vec())
        });
        self.unpublished.insert(sequence, Unpublished { message, stored, is_made_up: false });
    }

    /// There was a message at this sequence by `stored`. `like` stands in, unless it is known.
    pub fn held(&mut self, sequence: u64, like: Message, stored: Time) {
        if sequence > 0 && !self.is_published(sequence) {
            let made_up = Unpublished { message: like, stored, is_made_up: true };
            let held = self.unpublished.entry(sequence).or_insert(made_up);
            held.stored = held.stored.min(stored);
        }
    }

    /// It held a message before all that are known.
    pub fn held_something(&mut self, like: Message) {
        self.held(self.first_sequence().map_or(1, |first| first - 1), like, BEFOREHAND);
    }

    /// Messages from `first` on were counted, and never read. Returns how many are made up for it.
    pub fn held_backlog(&mut self, first: u64, count: u64, subject: &str, stored: Time) -> u64 {
        let end = first.saturating_add(count.min(MOST_PLACEHOLDERS));
        let (end, before) =
            (end.min(self.first_published().unwrap_or(end)), self.unpublished.len());
        (first..end).for_each(|sequence| self.held(sequence, Message::new(subject, "?"), stored));
        (self.unpublished.len() - before) as u64
    }

    fn first_published(&self) -> Option<u64> {
        self.published.values().next().map(|(first, _)| *first)
    }

    fn is_published(&self, sequence: u64) -> bool {
        self.published.range(sequence..).next().is_some_and(|(_, (first, _))| *first <= sequence)
    }

    pub fn goes_on_at(&mut self, next: u64) {
        self.next.get_or_insert(next);
    }

    pub fn first_sequence(&self) -> Option<u64> {
        let firsts = [self.first_published(), self.unpublished.keys().next().copied(), self.next];
        firsts.into_iter().flatten().min().map(|first| first.max(1))
    }

    /// Each is stored when it was, as far as the order of the sequences allows.
    pub fn store(&self, stream: &Asset, set_up: &mut SetUp) {
        let mut latest = Time::MAX;
        let mut times = Vec::from_iter(self.unpublished.iter().rev().map(|(sequence, held)| {
            let next_published = self.published.range(sequence..).next().map(|(_, (_, at))| *at);
            latest = latest.min(held.stored).min(next_published.unwrap_or(Time::MAX));
            let previous = self.published.range(..sequence).next_back();
            previous.map_or(latest, |(_, (_, at))| latest.max(just_after(*at))).max(stream.ready())
        }));
        times.reverse();
        for ((sequence, held), at) in self.unpublished.iter().zip(&times) {
            let (name, message) = (stream.name.clone(), held.message.clone());
            set_up.add(
                *at,
                stream.account,
                Task::Store { stream: name, sequence: *sequence, message },
            );
        }
        let earlier = times.iter().filter(|at| **at == BEFOREHAND).count();
        let made_up = self.unpublished.values().filter(|held| held.is_made_up).count();
        let parts = [
            (earlier, "from before the capture"),
            (times.len() - earlier, "from publishers out of sight"),
        ];
        let parts = parts.into_iter().filter(|(count, _)| *count > 0);
        let parts =
            parts.map(|(count, whence)| format!("{} {whence}", counted(count as u64, "message")));
        let (name, parts) = (&stream.name, Vec::from_iter(parts).join(" and "));
        match made_up {
            _ if parts.is_empty() => {}
            0 => set_up.assume(format!("stream {name} held {parts}")),
            _ => set_up.assume(format!("stream {name} held {parts}; {made_up} unread, so made up")),
        }
    }
}
