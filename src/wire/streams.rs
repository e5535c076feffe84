//! The two protocol streams of a connection: whether each is in step, and how it gets back in.

use std::mem;

use super::framer::{Framer, Grammar};
use super::mqtt::{self, Mqtt};
use super::nats::resync::{self, Search};
use super::nats::{self, Nats, Op};
use super::{Frame, Side, Unreadable, Visitor, tls};

/// A start found by searching might lie inside a payload until this many bytes have parsed:
/// the server's default `max_payload`.
const PROBATION: u64 = 1 << 20;
/// How far to search a connection that has never shown a known protocol.
const MAX_SEARCH: u64 = 2 * nats::MAX_BODY as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Nats,
    Mqtt,
}

pub struct Streams {
    /// Unknown until either side has shown it.
    pub protocol: Option<Protocol>,
    /// Whether the start was missed and nothing since has ruled out a link between servers.
    may_be_link: bool,
    directions: [Direction; 2],
}

struct Direction {
    /// The position of the next byte to arrive.
    position: u64,
    /// The position of the first frame of NATS or MQTT.
    first_frame: u64,
    /// A fault before this position is blamed on our own guess, not on the sender.
    trusted_from: u64,
    state: State,
}

enum State {
    InStep(Framer),
    /// Holds an unfinished line that may turn out to be an operation.
    Searching(Vec<u8>),
}

impl Streams {
    pub fn new(from_start: bool) -> Self {
        let direction = || Direction {
            position: 0,
            first_frame: 0,
            trusted_from: 0,
            state: if from_start {
                State::InStep(Framer::at(0))
            } else {
                State::Searching(Vec::new())
            },
        };
        Self { protocol: None, may_be_link: !from_start, directions: [direction(), direction()] }
    }

    pub fn position(&self, from: Side) -> u64 {
        self.directions[from as usize].position
    }

    /// The position of the frame in progress, unless the place is lost.
    pub fn frame_start(&self, from: Side) -> Option<u64> {
        match &self.directions[from as usize].state {
            State::InStep(framer) => Some(framer.frame_start()),
            State::Searching(_) => None,
        }
    }

    #[inline]
    pub fn buffered(&self) -> usize {
        let held = |direction: &Direction| match &direction.state {
            State::InStep(framer) => framer.buffered(),
            State::Searching(line) => line.len(),
        };
        self.directions.iter().map(held).sum()
    }

    /// Emits a frame that comes before the protocol proper, which starts right after it.
    pub fn preamble(
        &mut self,
        from: Side,
        bytes: &[u8],
        frame: Frame<'_>,
        visitor: &mut impl Visitor,
    ) {
        let direction = &mut self.directions[from as usize];
        let span = direction.position..direction.position + bytes.len() as u64;
        direction.position = span.end;
        direction.first_frame = span.end;
        direction.state = State::InStep(Framer::at(span.end));
        visitor.stream(from, span.start, bytes);
        visitor.frame(from, frame, span);
    }

    #[inline]
    pub fn feed(
        &mut self,
        from: Side,
        bytes: &[u8],
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        let direction = &mut self.directions[from as usize];
        visitor.stream(from, direction.position, bytes);
        direction.position += bytes.len() as u64;
        let mut unread = bytes;
        if matches!(direction.state, State::InStep(_)) {
            let protocol = *self.protocol.get_or_insert(Protocol::Nats);
            unread = direction.read(protocol, from, bytes, visitor)?;
        }
        if unread.is_empty() { Ok(()) } else { self.search(from, unread, visitor) }
    }

    pub fn gap(&mut self, from: Side, length: Option<u64>, visitor: &mut impl Visitor) {
        let direction = &mut self.directions[from as usize];
        // No stream is this long, and the cap keeps positions from overflowing.
        let length = length.filter(|&length| length <= u64::from(u32::MAX));
        direction.position += length.unwrap_or(0);
        let in_step = match (&mut direction.state, length, self.protocol) {
            (State::InStep(framer), Some(lost), Some(Protocol::Nats)) => {
                framer.skip::<Nats>(from, lost, visitor)
            }
            (State::InStep(framer), Some(lost), Some(Protocol::Mqtt)) => {
                framer.skip::<Mqtt>(from, lost, visitor)
            }
            _ => false,
        };
        if !in_step {
            direction.state = State::Searching(Vec::new());
        }
    }

    pub fn unfinished(&self, from: Side) -> Option<nats::Head<'_>> {
        let State::InStep(framer) = &self.directions[from as usize].state else { return None };
        if self.protocol != Some(Protocol::Nats) {
            return None;
        }
        match framer.unfinished::<Nats>()? {
            Op::Pub(message) | Op::Msg(message) => Some(message.head),
            _ => None,
        }
    }

    #[cold]
    fn search(
        &mut self,
        from: Side,
        read: &[u8],
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        let direction = &mut self.directions[from as usize];
        let first_read = direction.position == read.len() as u64;
        if (self.protocol.is_none() || first_read) && tls::starts_record(read) {
            return Err(Unreadable::Tls);
        }
        if self.may_be_link
            && let Some(kind) = resync::link_kind(read)
        {
            return Err(Unreadable::Link(kind));
        }
        if self.protocol != Some(Protocol::Nats) && mqtt::is_whole_packets(from, read) {
            self.protocol = Some(Protocol::Mqtt);
            self.may_be_link = false;
            return direction.resume(Protocol::Mqtt, from, read, visitor);
        }
        if self.protocol != Some(Protocol::Mqtt)
            && let Some(operations) = direction.find_operation(from, read)
        {
            self.protocol = Some(Protocol::Nats);
            self.may_be_link &= matches!(Nats::head(&operations), Ok((Op::Ping | Op::Pong, _)));
            return direction.resume(Protocol::Nats, from, &operations, visitor);
        }
        if self.protocol.is_none() && direction.position > MAX_SEARCH {
            return Err(Unreadable::UnknownProtocol);
        }
        Ok(())
    }
}

impl Direction {
    /// Frames the bytes. If a guessed start proves wrong, returns those that are left to search.
    #[inline]
    fn read<'a>(
        &mut self,
        protocol: Protocol,
        from: Side,
        bytes: &'a [u8],
        visitor: &mut impl Visitor,
    ) -> Result<&'a [u8], Unreadable> {
        let State::InStep(framer) = &mut self.state else { return Ok(bytes) };
        let result = match protocol {
            Protocol::Nats => framer.feed::<Nats>(from, bytes, visitor),
            Protocol::Mqtt => framer.feed::<Mqtt>(from, bytes, visitor),
        };
        let Err(why) = result else { return Ok(&[]) };
        let at = framer.frame_start();
        if at < self.trusted_from {
            self.state = State::Searching(Vec::new());
            let faulty = (self.position - at).min(bytes.len() as u64) as usize;
            return Ok(&bytes[bytes.len() - faulty..]);
        }
        Err(match why {
            Unreadable::UnknownProtocol if at > self.first_frame => {
                Unreadable::Malformed("an operation that the protocol does not have")
            }
            why => why,
        })
    }

    /// The bytes from the first believable NATS operation to the end of the read.
    fn find_operation(&mut self, from: Side, read: &[u8]) -> Option<Vec<u8>> {
        let State::Searching(carried) = &mut self.state else { return None };
        let mut bytes = mem::take(carried);
        bytes.extend_from_slice(read);
        match resync::search(from, &bytes) {
            Search::Found(start) => Some(bytes.split_off(start)),
            Search::NotBefore(start) => {
                *carried = bytes.split_off(start);
                None
            }
        }
    }

    /// Gets back in step with `bytes`, the last to have arrived.
    fn resume(
        &mut self,
        protocol: Protocol,
        from: Side,
        bytes: &[u8],
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        let start = self.position - bytes.len() as u64;
        self.trusted_from = start + PROBATION;
        self.state = State::InStep(Framer::at(start));
        self.read(protocol, from, bytes, visitor).map(drop)
    }
}
