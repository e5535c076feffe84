//! One direction of a connection: the bytes that wait for a verdict, and those that have had one.

use std::mem;
use std::ops::Range;

use memchr::memchr;

use super::mask::BLANK;
use crate::analyzer::Side;
use crate::capture::event::{Omission, Role, What};
use crate::wire::nats::Head;
use crate::wire::secret;
use crate::wire::subject::number;

pub type Out<'a> = &'a mut dyn FnMut(What);

const IDLE_CAPACITY: usize = 1024;
const MESSAGE_VERBS: [&[u8]; 4] = [b"MSG ", b"HMSG ", b"PUB ", b"HPUB "];

pub struct Lane {
    from: Side,
    /// Whether what goes out must be wrapped in WebSocket frames again.
    pub framed: bool,
    buffer: Vec<u8>,
    /// How much of the buffer has been dealt with, and the stream position after that.
    done: usize,
    position: u64,
    announced: Option<Announced>,
    /// Masked operations of the current read, which go out together.
    ready: Vec<u8>,
    /// The last thing to go out was a mark for missing bytes.
    marked: bool,
}

/// A message whose control line has gone out ahead of its payload.
struct Announced {
    start: u64,
    payload_left: usize,
    blanked: bool,
}

/// What there is to mask of a frame.
pub enum Claim<'a> {
    /// It ends with the frame's payload, but may lack the control line.
    Intact(&'a mut [u8]),
    /// Nothing is left to do.
    Gone,
}

impl Lane {
    pub fn new(from: Side) -> Self {
        let (buffer, ready) = Default::default();
        Self {
            from,
            framed: false,
            buffer,
            done: 0,
            position: 0,
            announced: None,
            ready,
            marked: false,
        }
    }

    pub fn held(&self) -> &[u8] {
        &self.buffer[self.done..]
    }

    /// Whether the start of the current payload has gone out blank, so that the rest need not wait.
    pub fn is_blanking(&self) -> bool {
        self.announced.as_ref().is_some_and(|announced| announced.blanked)
    }

    pub fn extend(&mut self, position: u64, bytes: &[u8]) {
        if self.held().is_empty() {
            self.position = position;
        }
        self.buffer.extend_from_slice(bytes);
    }

    /// Passes over what lies before a frame, and lends the frame for masking. [`Self::release`] follows.
    pub fn claim(&mut self, span: &Range<u64>, keep_unparsed: bool, out: Out<'_>) -> Claim<'_> {
        let announced = self.announced.take().filter(|announced| announced.start == span.start);
        let held = self.held().len() as u64;
        let until = |position: u64| position.saturating_sub(self.position).min(held) as usize;
        let (before, length) = (until(span.start), until(span.end) - until(span.start));
        let is_whole = (span.start >= self.position || announced.is_some())
            && span.end <= self.position + held;
        self.pass_over(before + if is_whole { 0 } else { length }, keep_unparsed, out);
        match announced {
            _ if !is_whole => Claim::Gone,
            Some(Announced { blanked: true, payload_left, .. }) => {
                self.buffer[self.done..][..payload_left.min(length)].fill(BLANK);
                self.release(length, Role::Traffic, out);
                Claim::Gone
            }
            _ => Claim::Intact(&mut self.buffer[self.done..][..length]),
        }
    }

    /// Lets the next `length` bytes out.
    pub fn release(&mut self, length: usize, role: Role, out: Out<'_>) {
        if role != Role::Traffic {
            self.flush(Role::Traffic, out);
        }
        self.ready.extend_from_slice(&self.buffer[self.done..][..length]);
        self.advance(length);
        if role != Role::Traffic {
            self.flush(role, out);
        }
    }

    /// Lets the control line of an unfinished message out, since a server may answer that line alone.
    pub fn announce(&mut self, head: &Head<'_>, out: Out<'_>) {
        let Some(end) = memchr(b'\n', self.held()).filter(|_| self.announced.is_none()) else {
            return;
        };
        // After a gap, what is held may begin with something else.
        let mut words =
            self.held()[..end].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        if words.nth(1) == Some(head.subject)
            && words.next_back().and_then(number) == Some(head.total_size as u64)
            && !secret::is_in(&self.held()[..end])
        {
            self.announced = Some(Announced {
                start: self.position,
                payload_left: head.total_size,
                blanked: false,
            });
            self.release(end + 1, Role::Traffic, out);
        }
    }

    /// Stops waiting for the end of what is held. A payload goes out blank, since it was never examined.
    pub fn give_up(&mut self, keep_unparsed: bool, out: Out<'_>) {
        let held = self.held().len();
        match &mut self.announced {
            Some(announced) => {
                let length = held.min(announced.payload_left);
                announced.payload_left -= length;
                announced.blanked = true;
                self.buffer[self.done..][..length].fill(BLANK);
                self.release(length, Role::Traffic, out);
                if !b"\r".starts_with(self.held()) {
                    self.pass_over(held - length, keep_unparsed, out);
                }
            }
            None => self.pass_over(held, keep_unparsed, out),
        }
    }

    /// What is held will never be completed.
    pub fn cut(&mut self, keep_unparsed: bool, out: Out<'_>) {
        let held = self.held();
        let is_control_line = MESSAGE_VERBS.iter().any(|verb| held.starts_with(verb))
            && !held.contains(&b'\n')
            && !secret::is_in(held);
        if self.announced.is_some() || self.marked || !is_control_line {
            self.give_up(keep_unparsed, out);
        }
        self.release(self.held().len(), Role::Traffic, out);
        self.announced = None;
        self.end_read(out);
    }

    pub fn mark(&mut self, why: Omission, out: Out<'_>) {
        self.flush(Role::Traffic, out);
        if !mem::replace(&mut self.marked, true) || why == Omission::Unseen {
            out(What::LeftOut { from: self.from, why });
        }
    }

    pub fn end_read(&mut self, out: Out<'_>) {
        self.flush(Role::Traffic, out);
        self.buffer.drain(..mem::take(&mut self.done));
        if self.buffer.len() < IDLE_CAPACITY {
            self.buffer.shrink_to(IDLE_CAPACITY);
        }
    }

    fn pass_over(&mut self, length: usize, keep_unparsed: bool, out: Out<'_>) {
        if keep_unparsed {
            self.release(length, Role::Traffic, out);
        } else if length > 0 {
            self.advance(length);
            self.mark(Omission::Unparsed, out);
        }
    }

    fn advance(&mut self, length: usize) {
        self.done += length;
        self.position += length as u64;
    }

    fn flush(&mut self, role: Role, out: Out<'_>) {
        if self.ready.is_empty() {
            return;
        }
        let mut bytes = mem::take(&mut self.ready);
        if self.framed {
            bytes.splice(..0, frame_header(self.from, bytes.len()));
        }
        self.marked = false;
        out(What::Data { from: self.from, bytes: bytes.into_boxed_slice().into(), role });
    }
}

/// The header of an uncompressed binary frame. A client's must be masked, so it gets a key of zeros.
fn frame_header(from: Side, length: usize) -> Vec<u8> {
    const FINAL_BINARY: u8 = 0x82;
    let (masked, key) = if from == Side::Client { (0x80, &[0; 4][..]) } else { (0, &[][..]) };
    match (u8::try_from(length), u16::try_from(length)) {
        (Ok(length @ ..126), _) => [&[FINAL_BINARY, masked | length], key].concat(),
        (_, Ok(length)) => [&[FINAL_BINARY, masked | 126][..], &length.to_be_bytes(), key].concat(),
        _ => [&[FINAL_BINARY, masked | 127][..], &(length as u64).to_be_bytes(), key].concat(),
    }
}
