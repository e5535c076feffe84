//! What came closest to a selector, for as long as nothing has matched it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::selector::{Condition, Selector};
use super::sighting::Sighting;
use crate::wire::jetstream::header;
use crate::wire::secret::is_secret_name;
use crate::wire::subject::{Name, name};

const MOST_STREAMS: usize = 1024;
const LONGEST_TEXT: usize = 512;

#[derive(Clone, Default)]
pub struct Closest {
    /// Publishes and deliveries that were looked at.
    pub searched: u64,
    /// Those of them whose body was not there in full.
    pub cut_short: u64,
    /// One for each of the selector's conditions.
    pub conditions: Vec<Search>,
    /// The lowest and highest sequence seen of each stream.
    pub sequences: BTreeMap<Name, RangeInclusive<u64>>,
}

#[derive(Clone, Default)]
pub struct Search {
    /// How often this condition held, whatever the others did.
    pub held: u64,
    /// Subjects or values. For a text, the subjects and header names in which it stood instead.
    pub values: Nearest,
    /// The names of other headers.
    pub names: Nearest,
    /// The header was seen, and its values are not to be shown.
    pub has_secret_values: bool,
}

/// The few texts most like a wanted one, best first.
#[derive(Clone, Default)]
pub struct Nearest(Vec<(usize, Name)>);

impl Closest {
    pub fn new(selector: &Selector) -> Self {
        Self { conditions: vec![Search::default(); selector.conditions.len()], ..Self::default() }
    }

    pub fn consider(&mut self, selector: &Selector, message: &Sighting<'_>) {
        self.searched += 1;
        self.cut_short += u64::from(message.body.len() < message.size);
        let is_alone = selector.conditions.len() == 1 && selector.stored_as.is_none();
        for (condition, search) in selector.conditions.iter().zip(&mut self.conditions) {
            // A lone condition that held would have been a match.
            match !is_alone && condition.holds_for(message) {
                true => search.held += 1,
                false => search.consider(condition, message),
            }
        }
    }

    pub fn stored(&mut self, stream: &[u8], sequence: u64) {
        let (stream, has_room) = (name(stream), self.sequences.len() < MOST_STREAMS);
        if let Some(seen) = self.sequences.get_mut(&stream) {
            *seen = sequence.min(*seen.start())..=sequence.max(*seen.end());
        } else if has_room && stream.len() <= LONGEST_TEXT {
            self.sequences.insert(stream, sequence..=sequence);
        }
    }
}

impl Search {
    fn consider(&mut self, condition: &Condition, message: &Sighting<'_>) {
        match condition {
            Condition::Subject { pattern, as_topic } => match message.topic {
                Some(topic) if as_topic.is_some() => self.values.offer(pattern, topic),
                _ => self.values.offer(pattern, message.subject),
            },
            Condition::MsgId(id) => {
                message.headers.get(header::MSG_ID).iter().for_each(|it| self.values.offer(id, it))
            }
            Condition::Header { name, value } => {
                for (key, found) in message.headers.iter() {
                    if !key.eq_ignore_ascii_case(name.as_bytes()) {
                        self.names.offer(name, key);
                    } else if is_secret_name(key) || key == header::REQUEST_INFO.as_bytes() {
                        self.has_secret_values = true;
                    } else {
                        self.values.offer(value, found);
                    }
                }
            }
            Condition::Contains(text) => {
                if text.find(message.subject).is_some() {
                    self.values.offer("", message.subject);
                }
                let holders = message.headers.iter().filter(|(_, it)| text.find(it).is_some());
                holders.for_each(|(key, _)| self.names.offer("", key));
            }
        }
    }
}

impl Nearest {
    const MOST: usize = 3;

    pub fn texts(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().map(|(_, text)| text)
    }

    /// Runs for every message of a capture, so likeness is only how much of both ends they share.
    fn offer(&mut self, wanted: &str, found: &[u8]) {
        let is_same = |(one, other): &(&u8, &u8)| one.eq_ignore_ascii_case(other);
        let wanted = wanted.as_bytes();
        let start = wanted.iter().zip(found).take_while(is_same).count();
        let ends = wanted[start..].iter().rev().zip(found[start..].iter().rev());
        let score = 1000 * (start + ends.take_while(is_same).count())
            / wanted.len().max(found.len()).max(1);

        let place = self.0.partition_point(|(better, _)| *better >= score);
        if place < Self::MOST
            && found.len() <= LONGEST_TEXT
            && self.texts().all(|text| *text != name(found))
        {
            self.0.insert(place, (score, name(found)));
            self.0.truncate(Self::MOST);
        }
    }
}
