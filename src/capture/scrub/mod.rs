//! Takes the secrets out of traffic, and keeps every length as it was.
//!
//! Bytes are held until the decoder has said what they are. Those that it never
//! explains cannot be masked, so they are left out.

mod connection;
mod frame;
mod jetstream;
mod json;
mod lane;
mod login;
mod mask;
mod message;
mod payload;
mod requests;
mod stan;
#[cfg(test)]
mod tests;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use self::connection::Connection;
pub use self::mask::{Masker, Privacy};
pub use self::message::Messages;
use super::event::{Event, What};
use crate::analyzer::{ConnectionId, Input, Record, Side, Step};
use crate::time::Time;

const MAX_CONNECTIONS: usize = 100_000;
/// The most that waits for the end of one message: the largest that servers advise, with headers.
const MAX_HELD: usize = 9 << 20;
/// Once this much is waiting over all connections, each may hold only [`MAX_HELD_WHEN_CROWDED`].
const CROWDED: usize = 64 << 20;
const MAX_HELD_WHEN_CROWDED: usize = 16 << 10;

pub struct Scrubber {
    masker: Masker,
    /// Oldest first.
    connections: LinkedHashMap<ConnectionId, Connection, RandomState>,
    held: usize,
    /// Connections that were dropped to make room for others.
    pub evicted: u64,
}

impl Scrubber {
    pub fn new(privacy: Privacy) -> std::io::Result<Self> {
        Ok(Self {
            masker: Masker::new(privacy)?,
            connections: LinkedHashMap::default(),
            held: 0,
            evicted: 0,
        })
    }

    pub fn feed(&mut self, record: Record<'_>, out: &mut impl FnMut(Event)) {
        let Record { time, connection: id, step } = record;
        if matches!(step, Step::Open(_))
            && self.connections.len() >= MAX_CONNECTIONS
            && let Some((&oldest, _)) = self.connections.front()
        {
            self.evicted += 1;
            self.feed(Record { time, connection: oldest, step: Step::Finish }, out);
        }
        let out = &mut |what| out(Event { time, connection: id, what });
        match step {
            Step::Open(opened) => {
                self.connections.insert(id, Connection::new(opened.from_start));
                out(What::Open(opened));
            }
            Step::Input(input) => {
                let Some(connection) = self.connections.get_mut(&id) else { return };
                let may_hold = if self.held > CROWDED { MAX_HELD_WHEN_CROWDED } else { MAX_HELD };
                self.held -= connection.held();
                connection.feed(input, may_hold, &self.masker, out);
                self.held += connection.held();
            }
            Step::Finish => {
                let Some(mut connection) = self.connections.remove(&id) else { return };
                self.held -= connection.held();
                connection.finish(&self.masker, out);
                out(What::Finish);
            }
        }
    }

    /// Something was missed, and nobody knows on which connections.
    pub fn lose_track(&mut self, time: Time, out: &mut impl FnMut(Event)) {
        for connection in self.connections.keys().copied().collect::<Vec<_>>() {
            for from in [Side::Client, Side::Server] {
                self.feed(
                    Record {
                        time,
                        connection,
                        step: Step::Input(Input::Gap { from, length: None }),
                    },
                    out,
                );
            }
        }
    }
}
