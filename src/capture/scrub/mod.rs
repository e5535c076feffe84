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

use ahash::AHashMap;

use self::connection::Connection;
pub use self::mask::{Masker, Privacy};
pub use self::message::Messages;

use super::event::{Event, What};
use crate::analyzer::{ConnectionId, Input, Record, Side, Step};
use crate::memory::{Memory, limits};
use crate::prose::counted;
use crate::time::Time;

pub struct Scrubber {
    masker: Masker,
    memory: Memory,
    connections: AHashMap<ConnectionId, Box<Connection>>,
    /// Connections that there was no room for.
    refused: u64,
    /// How often an unfinished message had to be let go.
    shed: u64,
}

impl Scrubber {
    pub fn new(privacy: Privacy, memory: &Memory) -> std::io::Result<Self> {
        Ok(Self {
            masker: Masker::new(privacy)?,
            memory: memory.clone(),
            connections: AHashMap::new(),
            refused: 0,
            shed: 0,
        })
    }

    /// In place of its own random key, so that its hashes match those of another process.
    pub fn use_key(&mut self, key: &[u8]) {
        self.masker.use_key(key);
    }

    pub fn feed(&mut self, record: Record<'_>, out: &mut impl FnMut(Event)) {
        let Record { time, connection: id, step } = record;
        let out = &mut |what| out(Event { time, connection: id, what });
        match step {
            Step::Open(opened) => {
                let lease = self.memory.lease(&limits::CAPTURE_CONNECTIONS);
                let Some(connection) = Connection::new(opened, lease) else {
                    self.refused += 1;
                    return;
                };
                self.connections.insert(id, Box::new(connection));
                out(What::Open(opened));
            }
            Step::Input(Input::Aside(it)) => {
                payload::masked_aside(it, &self.masker).into_iter().for_each(out)
            }
            Step::Input(input) => {
                let Some(connection) = self.connections.get_mut(&id) else { return };
                connection.feed(input, &self.masker, out);
                if !connection.fits() {
                    self.shed += 1;
                    connection.shed(&self.masker, out);
                }
            }
            Step::Finish => {
                let Some(mut connection) = self.connections.remove(&id) else { return };
                connection.finish(&self.masker, out);
                out(What::Finish);
            }
        }
    }

    /// What the capture lacks for want of memory, in sentences.
    pub fn losses(&self) -> impl Iterator<Item = String> + use<> {
        let losses = [(self.refused, "connection"), (self.shed, "unfinished message")];
        losses.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| {
            format!("the capture had no room for {}; raise --memory-limit", counted(count, what))
        })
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
