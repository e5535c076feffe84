//! Packs records into numbered blocks.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use prost::Message;

use crate::analyzer::ConnectionId;
use crate::collect::format::{Block, Record};
use crate::time::Time;

/// A block ends once it is this large, which keeps it well within a server's default `max_payload`.
const BLOCK_SIZE: usize = 256 << 10;
/// An idle proxy sends empty blocks, which tell the collector that nothing happened.
const HEARTBEAT: Duration = Duration::from_millis(400);

pub struct Blocks {
    number: u64,
    since: Time,
    /// Of the latest record, from which the next one's time counts.
    latest: Time,
    records: Vec<u8>,
    accounts: BTreeMap<ConnectionId, String>,
    /// Whether records are being dropped.
    is_suspended: bool,
    pub ready: Vec<Block>,
}

impl Blocks {
    pub fn new(start: Time) -> Self {
        Self {
            number: 0,
            since: start,
            latest: start,
            records: Vec::new(),
            accounts: BTreeMap::new(),
            is_suspended: false,
            ready: Vec::new(),
        }
    }

    pub fn add(&mut self, time: Time, record: Record) {
        if self.is_suspended {
            return;
        }
        if self.records.len() >= BLOCK_SIZE {
            self.cut(self.latest, false);
        }
        let record = record.at(time, mem::replace(&mut self.latest, time));
        // A vector grows as needed, so it cannot run out of room.
        let _ = record.encode_length_delimited(&mut self.records);
    }

    pub fn name_account(&mut self, connection: ConnectionId, account: &str) {
        if !self.is_suspended {
            self.accounts.insert(connection, account.into());
        }
    }

    /// Drops the records for the rest of the round, and skips a number to say so.
    pub fn suspend(&mut self) {
        if !mem::replace(&mut self.is_suspended, true) {
            if !self.records.is_empty() {
                self.cut(self.latest, false);
            }
            self.number += 1;
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    /// Takes records again, and vouches for the time from `now` on.
    pub fn resume(&mut self, now: Time) {
        (self.is_suspended, self.since, self.latest) = (false, now, now);
    }

    /// All that happened before `now` has been added.
    pub fn end_round(&mut self, now: Time, is_last: bool) {
        if is_last || !self.records.is_empty() || now - self.since >= HEARTBEAT {
            self.cut(now, is_last);
        }
    }

    fn cut(&mut self, until: Time, is_last: bool) {
        let until = until.max(self.since);
        self.ready.push(Block {
            number: self.number,
            since: self.since.unix_nanos(),
            until: until.unix_nanos(),
            records: Block::compress(&self.records),
            accounts: mem::take(&mut self.accounts),
            is_last,
        });
        self.records.clear();
        (self.number, self.since, self.latest) = (self.number + 1, until, until);
    }
}
