//! Writes down a capture's records as a script.

use ahash::AHashMap;
use indicatif::HumanBytes;

use super::op::{Op, is_error};
use super::splitter::{Protocol, Splitter};
use super::steps::{Connection, Event, Lane, Script};
use crate::analyzer::{ConnectionId, Input, Record, Side, Step};
use crate::catalog::ErrKind;
use crate::time::Time;

pub struct Transcriber {
    script: Script,
    open: AHashMap<ConnectionId, (Lane, Splitter)>,
    limit: usize,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the traffic takes more than {} to hold; cut the capture to the time of the incident, as with \
     `editcap -A START -B END`, or raise --memory-limit",
    HumanBytes(*.0 as u64)
)]
pub struct TooLarge(pub usize);

impl Transcriber {
    /// The script may take `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { script: Script::default(), open: AHashMap::new(), limit }
    }

    pub fn is_full(&self) -> bool {
        self.script.weight > self.limit
    }

    /// Counts against the limit what is held beside the script.
    pub fn count(&mut self, bytes: usize) {
        self.script.weight += bytes;
    }

    pub fn feed(&mut self, Record { time, connection, step }: Record<'_>) {
        match step {
            Step::Open(opened) => {
                let lane = self.script.connections.len();
                self.script.connections.push(Connection { opened, protocol: Protocol::Unknown });
                self.open.insert(connection, (lane, Splitter::new(opened.from_start)));
                self.script.push(time, lane, Event::Opened);
            }
            Step::Input(input) => self.input(time, connection, input),
            Step::Finish => drop(self.open.remove(&connection)),
        }
    }

    pub fn finish(mut self, end: Time) -> Result<Script, TooLarge> {
        self.script.end = self.script.end.max(end);
        if self.is_full() { Err(TooLarge(self.limit)) } else { Ok(self.script) }
    }

    fn input(&mut self, time: Time, connection: ConnectionId, input: Input<'_>) {
        let Some((lane, splitter)) = self.open.get_mut(&connection) else { return };
        let ops = match input {
            Input::Bytes { from, bytes } => splitter.feed(from, bytes),
            Input::Gap { from, length } => splitter.gap(from, length),
            Input::Closed { by, how } => {
                self.script.push(time, *lane, Event::Closed { by, how });
                return;
            }
            _ => return,
        };
        for (from, op) in ops {
            if matches!(&op, Op::Err(error) if is_error(error, ErrKind::MaxPayload))
                && self.script.weight <= self.limit
                && let Some(publish) = splitter.unfinished_publish()
            {
                self.script.push(time, *lane, Event::Sent(publish));
            }
            let event = if from == Side::Client { Event::Sent(op) } else { Event::Received(op) };
            self.script.push(time, *lane, event);
        }
        self.script.connections[*lane].protocol = splitter.protocol();
    }
}
