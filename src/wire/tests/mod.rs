//! The decoder, driven as its callers drive it.

mod classes;
mod mqtt_packets;
mod nats_framing;
mod openings;
mod properties;
mod resync;
mod transcript;
mod websocket_frames;

use super::Side::{Client, Server};
use super::{Decoder, Frame, Side, Visitor, nats};
use transcript::Transcript;

impl Transcript {
    fn texts(&self) -> Vec<&str> {
        self.lines.iter().map(|line| line.text.as_str()).collect()
    }
}

/// The frames of a connection, which must be the same when it arrives in small pieces.
fn decode(turns: &[(Side, &[u8])]) -> Transcript {
    let is_long = turns.iter().any(|(_, bytes)| bytes.len() > 100_000);
    Transcript::however_split(turns, if is_long { &[4099] } else { &[1] })
}

fn client(bytes: impl AsRef<[u8]>) -> Transcript {
    decode(&[(Client, bytes.as_ref())])
}

fn server(bytes: impl AsRef<[u8]>) -> Transcript {
    decode(&[(Server, bytes.as_ref())])
}

/// A connection that a test feeds read by read.
struct Session {
    decoder: Decoder,
    seen: Transcript,
}

impl Session {
    fn from_start() -> Self {
        Self { decoder: Decoder::new(true), seen: Transcript::default() }
    }

    fn midway() -> Self {
        Self { decoder: Decoder::new(false), seen: Transcript::default() }
    }

    fn read(mut self, from: Side, bytes: impl AsRef<[u8]>) -> Self {
        self.decoder.feed(from, bytes.as_ref(), &mut self.seen);
        self
    }

    fn lose(mut self, from: Side, length: Option<u64>) -> Self {
        self.decoder.gap(from, length, &mut self.seen);
        self
    }

    fn texts(&self) -> Vec<&str> {
        self.seen.texts()
    }
}

fn publish(subject: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [format!("PUB {subject} {}\r\n", body.len()).as_bytes(), body, b"\r\n"].concat()
}
