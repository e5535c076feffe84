//! Cuts a connection's bytes into owned operations.

use std::mem;
use std::ops::Range;

use bytes::{Buf, BytesMut};

use super::op::Op;
use crate::wire::class::{Class, Classifier, Delivered, Published};
use crate::wire::nats::{self, Head};
use crate::wire::{Decoder, Frame, Side, Unreadable, Visitor};

pub struct Splitter {
    decoder: Decoder,
    found: Found,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Unknown,
    /// Also inside a WebSocket.
    Nats,
    Mqtt,
}

#[derive(Default)]
struct Found {
    ops: Vec<(Side, Op)>,
    protocol: Protocol,
    classifier: Classifier,
    /// For each side, the bytes since its last frame, and the position at which they end.
    unframed: [(BytesMut, u64); 2],
}

impl Splitter {
    pub fn new(from_start: bool) -> Self {
        let mut found = Found::default();
        if !from_start {
            found.classifier.missed();
        }
        Self { decoder: Decoder::new(from_start), found }
    }

    pub fn protocol(&self) -> Protocol {
        self.found.protocol
    }

    pub fn feed(&mut self, from: Side, bytes: &[u8]) -> Vec<(Side, Op)> {
        self.decoder.feed(from, bytes, &mut self.found);
        let (unframed, _) = &mut self.found.unframed[from as usize];
        if !self.decoder.is_in_step(from) || unframed.len() > nats::MAX_BODY + nats::MAX_HEADERS {
            unframed.clear();
        }
        mem::take(&mut self.found.ops)
    }

    pub fn gap(&mut self, from: Side, length: Option<u64>) -> Vec<(Side, Op)> {
        self.found.unframed[from as usize].0.clear();
        self.found.classifier.missed();
        self.decoder.gap(from, length, &mut self.found);
        mem::take(&mut self.found.ops)
    }

    /// The publish that the client is in the middle of. A server refuses one that is too large
    /// by its control line, and the rest may never be sent.
    pub fn unfinished_publish(&self) -> Option<Op> {
        let head = self.decoder.unfinished(Side::Client)?;
        let mut headers = b"NATS/1.0\r\n".to_vec();
        headers.resize(head.header_size, b' ');
        let message = nats::Message { head, headers: nats::Headers::new(&headers), body: &[] };
        Some(Op::Pub(message.into()))
    }
}

impl Found {
    /// A stand-in for NATS Streaming's server could only repeat the capture, which proves nothing.
    fn is_stan(&mut self, from: Side, op: &nats::Op<'_>) -> bool {
        let (nats::Op::Pub(message) | nats::Op::Msg(message)) = op else { return false };
        matches!(
            self.classifier.classify(from, message),
            Class::Published(Published::Stan(_)) | Class::Delivered(Delivered::Stan(_))
        )
    }
}

impl Visitor for Found {
    fn wants_body(&mut self, _: Side, _: &Head<'_>) -> bool {
        true
    }

    fn stream(&mut self, from: Side, position: u64, bytes: &[u8]) {
        let (held, end) = &mut self.unframed[from as usize];
        held.extend_from_slice(bytes);
        *end = position + bytes.len() as u64;
    }

    fn frame(&mut self, from: Side, frame: Frame<'_>, span: Range<u64>) {
        let (held, end) = &mut self.unframed[from as usize];
        let before =
            |held: &BytesMut, at| held.len().saturating_sub(end.saturating_sub(at) as usize);
        held.advance(before(held, span.start));
        let bytes = held.split_to(before(held, span.end)).freeze();
        match frame {
            Frame::Nats(op) => {
                self.protocol = Protocol::Nats;
                if !self.is_stan(from, &op) {
                    self.ops.push((from, op.into()));
                }
            }
            Frame::Mqtt(_) => {
                self.protocol = Protocol::Mqtt;
                if bytes.len() as u64 == span.end - span.start {
                    self.ops.push((from, Op::Raw(bytes)));
                }
            }
            Frame::Unreadable(
                Unreadable::Malformed(_) | Unreadable::Arguments(_) | Unreadable::UnknownProtocol,
            ) if from == Side::Client => self.ops.push((from, Op::Raw(held.split().freeze()))),
            Frame::Unreadable(Unreadable::Tls | Unreadable::Link(_)) => {
                self.protocol = Protocol::Unknown;
            }
            _ => {}
        }
    }
}
