//! What one proxy has sent and the analyzer has yet to get, in order and on the bus's clock.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;

use crate::analyzer::ConnectionId;
use crate::collect::format::{Block, LARGEST_BLOCK, Record};
use crate::memory::Lease;
use crate::time::Time;

/// A larger change of offset would look like a pause in the traffic, or like its opposite.
const CLOCK_STEP: Duration = Duration::from_millis(100);

pub enum Item {
    /// The proxy vouches for the time from here on.
    Heard,
    Record(Record),
    /// Nothing is known of the time from here on. It may yet be told, too late.
    Silence,
    /// Records are missing from here on.
    Loss,
    /// The proxy has stopped, or has been given up.
    End,
}

enum Entry {
    Block { block: Block, since: Time },
    Mark(Time, Item),
}

pub struct Queue {
    /// The proxy has told all that happened before this.
    pub horizon: Time,
    next_number: u64,
    offset: Option<i64>,
    entries: VecDeque<Entry>,
    /// The block that is being read, what is left of its records, and the latest one's time.
    current: Option<(Block, Bytes, Time)>,
    head: Option<(Time, Item)>,
    weight: usize,
    lease: Lease,
}

impl Queue {
    pub fn new(horizon: Time, lease: Lease) -> Self {
        Self {
            horizon,
            next_number: 0,
            offset: None,
            entries: VecDeque::new(),
            current: None,
            head: None,
            weight: 0,
            lease,
        }
    }

    /// False if the block was here before, as it is after a publish whose ack was lost.
    pub fn add(&mut self, block: Block, offset: i64, stored: Time) -> bool {
        if block.number < self.next_number {
            return false;
        }
        let expected = std::mem::replace(&mut self.next_number, block.number.saturating_add(1));
        let step = self.offset.replace(offset).map_or(0, |before| before.abs_diff(offset));
        if expected != block.number {
            self.mark(Item::Loss);
        } else if Duration::from_nanos(step) > CLOCK_STEP {
            self.mark(Item::Silence);
        }
        // A time in the future would hold up all that follows it.
        let on_the_bus =
            |time| Time::from_unix_nanos(time).shifted(offset).min(stored + CLOCK_STEP);
        let [since, until] = [block.since, block.until].map(on_the_bus);
        self.horizon = until;
        self.weight += block.weight();
        self.entries.push_back(Entry::Block { block, since });
        true
    }

    /// Puts a mark behind all that has been sent.
    pub fn mark(&mut self, item: Item) {
        self.entries.push_back(Entry::Mark(self.horizon, item));
    }

    /// Whether there is room for what it holds.
    pub fn fits(&mut self) -> bool {
        let unpacked =
            self.current.as_ref().map_or(0, |(block, ..)| block.size().min(LARGEST_BLOCK));
        self.lease.resize(size_of::<Self>() + self.weight + unpacked)
    }

    /// The time of the next item.
    pub fn peek(&mut self) -> Option<Time> {
        if self.head.is_none() {
            self.head = self.next_record().or_else(|| self.next_entry());
        }
        self.head.as_ref().map(|(time, _)| *time)
    }

    pub fn pop_until(&mut self, limit: Time) -> Option<(Time, Item)> {
        self.peek().filter(|time| *time <= limit).and_then(|_| self.head.take())
    }

    /// The account that the current block, or one behind it, names for a connection.
    pub fn account_of(&self, connection: ConnectionId) -> Option<&str> {
        let waiting = self.entries.iter().filter_map(|entry| match entry {
            Entry::Block { block, .. } => Some(block),
            Entry::Mark(..) => None,
        });
        let mut blocks = self.current.iter().map(|(block, ..)| block).chain(waiting);
        blocks.find_map(|block| block.accounts.get(&connection)).map(String::as_str)
    }

    fn next_record(&mut self) -> Option<(Time, Item)> {
        let (block, records, time) = self.current.as_mut()?;
        if records.is_empty() {
            self.weight -= block.weight();
            self.current = None;
            return None;
        }
        let Ok(record) = Record::decode_length_delimited(&mut *records) else {
            records.clear();
            return Some((*time, Item::Loss));
        };
        *time = record.time(*time);
        Some((self.horizon.min(*time), Item::Record(record)))
    }

    fn next_entry(&mut self) -> Option<(Time, Item)> {
        Some(match self.entries.pop_front()? {
            Entry::Mark(time, item) => (time, item),
            Entry::Block { block, since } => {
                let records = block.decompress();
                let item = if records.is_some() { Item::Heard } else { Item::Loss };
                self.current = Some((block, records.unwrap_or_default(), since));
                (since, item)
            }
        })
    }
}
