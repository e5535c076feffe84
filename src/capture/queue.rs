//! The only thing that forwarding shares with the capture's thread: a bounded buffer of copies.

use std::ops::Range;
use std::path::PathBuf;

use ahash::AHashMap;

use super::annotation::Annotation;
use super::aside::HandshakeFailure;
use crate::analyzer::{Aside, ConnectionId, Input, Record, Side, Step};
use crate::memory::Lease;
use crate::time::Time;

/// Beyond this, or what its lease allows, traffic is dropped and a gap takes its place.
const MAX_WEIGHT: usize = 16 << 20;
/// The gaps, opens and closes that a full buffer still takes.
const MAX_UNLEASED: usize = 1 << 20;
/// What an emptied buffer keeps of each of its two lists.
const IDLE_CAPACITY: usize = 1 << 20;

pub enum Item {
    Bytes {
        time: Time,
        connection: ConnectionId,
        from: Side,
        range: Range<usize>,
    },
    Other(Record<'static>),
    Aside(Time, Box<Aside>),
    HandshakeFailed {
        time: Time,
        connection: ConnectionId,
        failure: Box<HandshakeFailure>,
    },
    /// With the flight recorder's file for it.
    Annotation(Box<(Annotation, Option<PathBuf>)>),
}

pub struct RecordBuffer {
    pub items: Vec<Item>,
    pub bytes: Vec<u8>,
    /// The item that counts what each direction has dropped. A full buffer stays full.
    gaps: AHashMap<(ConnectionId, Side), usize>,
    pub dropped_bytes: u64,
    /// Items are missing from its end.
    pub overflowed: bool,
    annotations_weight: usize,
    lease: Lease,
    unleased: usize,
}

impl RecordBuffer {
    pub fn new(lease: Lease) -> Self {
        Self {
            items: Vec::new(),
            bytes: Vec::new(),
            gaps: AHashMap::new(),
            dropped_bytes: 0,
            overflowed: false,
            annotations_weight: 0,
            lease,
            unleased: 0,
        }
    }

    pub fn weight(&self) -> usize {
        self.bytes.len() + self.items.len() * size_of::<Item>() + self.annotations_weight
    }

    pub fn record(&mut self, Record { time, connection, step }: Record<'_>) {
        let step = match step {
            Step::Open(opened) => Step::Open(opened),
            Step::Finish => Step::Finish,
            Step::Input(input) => Step::Input(match input {
                Input::Bytes { from, bytes } => return self.copy(time, connection, from, bytes),
                Input::Aside(aside) => {
                    return self.push(Item::Aside(time, Box::new(aside.clone())));
                }
                Input::Gap { from, length } => Input::Gap { from, length },
                Input::Blocked { reader } => Input::Blocked { reader },
                Input::Unblocked { reader } => Input::Unblocked { reader },
                Input::Closed { by, how } => Input::Closed { by, how },
                Input::TlsFailed { .. } | Input::ProxyHeaderRefused { .. } => {
                    let Some(failure) = HandshakeFailure::of(input).map(Box::new) else { return };
                    return self.push(Item::HandshakeFailed { time, connection, failure });
                }
                Input::WentDark { .. } | Input::CameBack | Input::Tick => return,
            }),
        };
        self.push(Item::Other(Record { time, connection, step }));
    }

    pub fn push(&mut self, item: Item) {
        let text = match &item {
            Item::Annotation(annotation) => annotation.0.weight(),
            Item::Aside(_, aside) => aside.weight(),
            _ => 0,
        };
        if !self.overflowed && !self.lease.take(size_of::<Item>() + text) {
            self.unleased += size_of::<Item>() + text;
            self.overflowed = self.unleased > MAX_UNLEASED;
        }
        if !self.overflowed {
            self.annotations_weight += text;
            self.items.push(item);
        }
    }

    /// Its traffic alone, in order.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = Record<'_>> {
        self.items.iter().filter_map(|item| self.record_of(item))
    }

    pub fn record_of<'a>(&'a self, item: &'a Item) -> Option<Record<'a>> {
        match *item {
            Item::Bytes { time, connection, from, ref range } => {
                let input = Input::Bytes { from, bytes: self.bytes.get(range.clone())? };
                Some(Record { time, connection, step: Step::Input(input) })
            }
            Item::Other(record) => Some(record),
            Item::HandshakeFailed { time, connection, ref failure } => {
                Some(Record { time, connection, step: Step::Input(failure.as_input()) })
            }
            Item::Aside(time, ref aside) => Some(Record::aside(time, aside)),
            Item::Annotation(_) => None,
        }
    }

    pub fn clear(&mut self) {
        self.items.clear();
        self.items.shrink_to(IDLE_CAPACITY / size_of::<Item>());
        self.bytes.clear();
        self.bytes.shrink_to(IDLE_CAPACITY);
        self.gaps = AHashMap::new();
        (self.dropped_bytes, self.overflowed, self.annotations_weight, self.unleased) =
            (0, false, 0, 0);
        self.lease.give_back(usize::MAX);
    }

    fn copy(&mut self, time: Time, connection: ConnectionId, from: Side, bytes: &[u8]) {
        let is_full = self.dropped_bytes > 0 || self.overflowed || self.weight() >= MAX_WEIGHT;
        if !is_full && self.lease.take(size_of::<Item>() + bytes.len()) {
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
