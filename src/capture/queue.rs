//! The only thing that forwarding shares with the capture's thread: a bounded buffer of copies.

use std::ops::Range;
use std::path::PathBuf;

use ahash::AHashMap;

use super::annotation::Annotation;
use crate::analyzer::{ConnectionId, Input, Record, Side, Step};
use crate::time::Time;

/// Beyond this, traffic is dropped and a gap takes its place.
const MAX_WEIGHT: usize = 16 << 20;
/// Beyond this, so is everything else.
const MAX_WEIGHT_OF_ALL: usize = MAX_WEIGHT + (8 << 20);

pub enum Item {
    Bytes {
        time: Time,
        connection: ConnectionId,
        from: Side,
        range: Range<usize>,
    },
    Other(Record<'static>),
    /// With the flight recorder's file for it.
    Annotation(Box<(Annotation, Option<PathBuf>)>),
}

#[derive(Default)]
pub struct RecordBuffer {
    pub items: Vec<Item>,
    pub bytes: Vec<u8>,
    /// The item that counts what each direction has dropped. A full buffer stays full.
    gaps: AHashMap<(ConnectionId, Side), usize>,
    pub dropped_bytes: u64,
    /// Items are missing from its end.
    pub overflowed: bool,
    annotations_weight: usize,
}

impl RecordBuffer {
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.items.len() * size_of::<Item>() + self.annotations_weight
    }

    pub fn record(&mut self, Record { time, connection, step }: Record<'_>) {
        let step = match step {
            Step::Open(opened) => Step::Open(opened),
            Step::Finish => Step::Finish,
            Step::Input(input) => Step::Input(match input {
                Input::Bytes { from, bytes } => return self.copy(time, connection, from, bytes),
                Input::Gap { from, length } => Input::Gap { from, length },
                Input::Blocked { reader } => Input::Blocked { reader },
                Input::Unblocked { reader } => Input::Unblocked { reader },
                Input::Closed { by, how } => Input::Closed { by, how },
                Input::TlsFailed { .. } | Input::ProxyHeaderRefused { .. } | Input::Tick => return,
            }),
        };
        self.push(Item::Other(Record { time, connection, step }));
    }

    pub fn push(&mut self, item: Item) {
        self.overflowed |= self.weight() > MAX_WEIGHT_OF_ALL;
        if !self.overflowed {
            if let Item::Annotation(annotation) = &item {
                self.annotations_weight += size_of::<Annotation>() + annotation.0.text.len();
            }
            self.items.push(item);
        }
    }

    /// Its traffic alone, in order.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = Record<'_>> {
        self.items.iter().filter_map(|item| match *item {
            Item::Bytes { time, connection, from, ref range } => {
                let input = Input::Bytes { from, bytes: self.bytes.get(range.clone())? };
                Some(Record { time, connection, step: Step::Input(input) })
            }
            Item::Other(record) => Some(record),
            Item::Annotation(_) => None,
        })
    }

    pub fn clear(&mut self) {
        let Self { mut items, mut bytes, .. } = std::mem::take(self);
        items.clear();
        bytes.clear();
        *self = Self { items, bytes, ..Self::default() };
    }

    fn copy(&mut self, time: Time, connection: ConnectionId, from: Side, bytes: &[u8]) {
        if self.weight() < MAX_WEIGHT {
            let range = self.bytes.len()..self.bytes.len() + bytes.len();
            self.bytes.extend_from_slice(bytes);
            return self.items.push(Item::Bytes { time, connection, from, range });
        }
        let lost = bytes.len() as u64;
        self.dropped_bytes += lost;
        match self.gaps.get(&(connection, from)).and_then(|&index| self.items.get_mut(index)) {
            Some(Item::Other(Record {
                step: Step::Input(Input::Gap { length: Some(length), .. }),
                ..
            })) => {
                *length += lost;
            }
            _ if self.overflowed => {}
            _ => {
                self.gaps.insert((connection, from), self.items.len());
                self.record(Record {
                    time,
                    connection,
                    step: Step::Input(Input::Gap { from, length: Some(lost) }),
                });
            }
        }
    }
}
