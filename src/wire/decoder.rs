//! Finds out what a connection speaks, and passes its bytes to the right parser.

use std::mem;

use nom::Offset;

use super::streams::{Protocol, Streams};
use super::websocket::WebSocket;
use super::{Frame, Side, Unreadable, Visitor, mqtt, nats, proxy_header, sniff};

/// Decodes both directions of one connection. It goes by content, never by port.
///
/// From a connection's start, any split of the same bytes gives the same frames. After a gap or
/// a late start, where reads begin and end is part of the evidence for where frames do.
pub struct Decoder {
    carrier: Carrier,
    streams: Streams,
}

/// What lies between TCP and the protocol.
enum Carrier {
    /// Holds the client's first bytes, until they are enough to tell.
    Opening(Vec<u8>),
    /// The start was missed, and no read has settled it since.
    Unknown,
    Plain,
    WebSocket(Box<WebSocket>),
    Unreadable,
}

impl Decoder {
    /// Without `from_start`, each direction is first searched for a believable frame.
    pub fn new(from_start: bool) -> Self {
        let carrier = if from_start { Carrier::Opening(Vec::new()) } else { Carrier::Unknown };
        Self { carrier, streams: Streams::new(from_start) }
    }

    pub fn feed(&mut self, from: Side, bytes: &[u8], visitor: &mut impl Visitor) {
        if let Err(why) = self.decode(from, bytes, visitor) {
            let position = self.streams.frame_start(from).unwrap_or(self.streams.position(from));
            *self = Self { carrier: Carrier::Unreadable, streams: Streams::new(false) };
            visitor.frame(from, Frame::Unreadable(why), position..position);
        }
    }

    /// Some bytes were lost. If their number is known and they lie within one payload, that
    /// message is still emitted, with the part of its body that came before them, as long as its
    /// headers are whole. Otherwise the direction is searched for its next frame.
    pub fn gap(&mut self, from: Side, length: Option<u64>, visitor: &mut impl Visitor) {
        match &mut self.carrier {
            _ if length == Some(0) => {}
            Carrier::Unreadable => {}
            Carrier::WebSocket(socket) => socket.gap(from, length, &mut self.streams, visitor),
            Carrier::Opening(held) if from == Side::Client => {
                let length = length.map(|lost| lost.saturating_add(held.len() as u64));
                self.streams.gap(from, length, visitor);
                if self.streams.protocol.is_none() {
                    self.streams.gap(Side::Server, None, visitor);
                }
                self.carrier = Carrier::Unknown;
            }
            _ => self.streams.gap(from, length, visitor),
        }
    }

    /// Whether it knows where this side's frames begin.
    pub fn is_in_step(&self, from: Side) -> bool {
        self.streams.frame_start(from).is_some()
    }

    /// The memory that it holds for unfinished frames. A gap of unknown length frees that side's.
    #[inline]
    pub fn buffered(&self) -> usize {
        self.streams.buffered()
            + match &self.carrier {
                Carrier::Opening(held) => held.len(),
                Carrier::WebSocket(socket) => socket.buffered(),
                _ => 0,
            }
    }

    /// The NATS message whose control line is in, but whose payload is not.
    pub fn unfinished(&self, from: Side) -> Option<nats::Head<'_>> {
        self.streams.unfinished(from)
    }

    fn decode(
        &mut self,
        from: Side,
        bytes: &[u8],
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        match &mut self.carrier {
            _ if bytes.is_empty() => Ok(()),
            Carrier::Unreadable => Ok(()),
            Carrier::Opening(held) if from == Side::Client => {
                let mut held = mem::take(held);
                held.extend_from_slice(bytes);
                self.open(held, visitor)
            }
            Carrier::Plain | Carrier::Opening(_) => self.streams.feed(from, bytes, visitor),
            Carrier::WebSocket(socket) => socket.feed(from, bytes, &mut self.streams, visitor),
            Carrier::Unknown => self.join(from, bytes, visitor),
        }
    }

    /// Reads the client's first bytes: perhaps a PROXY header, and then what it speaks.
    #[cold]
    fn open(&mut self, mut held: Vec<u8>, visitor: &mut impl Visitor) -> Result<(), Unreadable> {
        if self.streams.position(Side::Client) == 0 {
            match proxy_header::parse(&held) {
                Ok((rest, client)) => {
                    let length = held.offset(rest);
                    let frame = Frame::ProxyHeader { client };
                    self.streams.preamble(Side::Client, &held[..length], frame, visitor);
                    held = held.split_off(length);
                }
                Err(nom::Err::Incomplete(_)) => {
                    self.carrier = Carrier::Opening(held);
                    return Ok(());
                }
                Err(nom::Err::Failure(_)) => {
                    return Err(Unreadable::Malformed("an invalid PROXY header"));
                }
                Err(nom::Err::Error(_)) => {}
            }
        }
        // A server that has spoken first speaks NATS, whatever the client expected.
        let undecided = self.streams.protocol.is_none();
        let is_mqtt = mqtt::starts_with_connect(&held);
        if is_mqtt.is_none() || b"GET".starts_with(&held) {
            self.carrier = Carrier::Opening(held);
            return Ok(());
        }
        self.carrier = match is_mqtt {
            Some(true) if undecided => {
                self.streams.protocol = Some(Protocol::Mqtt);
                Carrier::Plain
            }
            _ if undecided && held.starts_with(b"GET ") => {
                Carrier::WebSocket(Box::new(WebSocket::new(true)))
            }
            _ => Carrier::Plain,
        };
        self.decode(Side::Client, &held, visitor)
    }

    /// Looks at a read of a connection whose start was missed.
    #[cold]
    fn join(
        &mut self,
        from: Side,
        bytes: &[u8],
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        let untouched =
            self.streams.position(from) == 0 && self.streams.position(from.opposite()) == 0;
        let in_step = |side| self.streams.frame_start(side).is_some();
        // One side is not enough: a server's WebSocket frames hold operations in the clear.
        if in_step(Side::Client) && in_step(Side::Server) {
            self.carrier = Carrier::Plain;
        } else if untouched && from == Side::Client && sniff::is_client_opening(bytes) {
            // Only the TCP handshake was missed.
            *self = Self::new(true);
        } else if sniff::is_websocket(from, bytes) {
            self.carrier = Carrier::WebSocket(Box::new(WebSocket::new(false)));
            self.streams.gap(Side::Client, None, visitor);
            self.streams.gap(Side::Server, None, visitor);
        } else {
            return self.streams.feed(from, bytes, visitor);
        }
        self.decode(from, bytes, visitor)
    }
}
