//! Cuts one direction of a stream into frames, wherever the reads happen to end.
//!
//! A frame is a head, which must be whole to be parsed, and perhaps a payload of the length
//! that the head states. A frame that lies within one read is never copied.

use std::mem;

use memchr::memchr;

use super::{Frame, Side, Unreadable, Visitor};

/// The longest control line. A large cluster's INFO takes a few KiB.
pub const MAX_LINE: usize = 1 << 20;
pub const LINE_TOO_LONG: Unreadable = Unreadable::OverLimit("a control line above 1 MiB");
const BAD_TRAILER: Unreadable = Unreadable::Malformed("a payload that is not followed by CRLF");

/// The most buffer space that a direction keeps between frames.
const IDLE_CAPACITY: usize = 2048;
/// The same while a read has more frames.
const BUSY_CAPACITY: usize = 32 * IDLE_CAPACITY;

/// What a framer needs to know of a protocol.
pub trait Grammar {
    type Head<'a>;

    /// What follows every payload.
    const TRAILER: &'static [u8];

    /// A quicker way to emit the commonest frames. It returns what follows the frame, or
    /// nothing if the rest of the grammar must decide.
    fn shortcut<'a>(
        _from: Side,
        _start: u64,
        _input: &'a [u8],
        _visitor: &mut impl Visitor,
    ) -> Option<&'a [u8]> {
        None
    }

    fn head(input: &[u8]) -> Result<(Self::Head<'_>, Shape), Stop>;

    /// How many bytes of the payload to keep.
    fn keep(from: Side, head: &Self::Head<'_>, visitor: &mut impl Visitor) -> usize;

    /// Nothing, if a gap took so much of the payload that the frame would mislead.
    fn frame<'a>(head: Self::Head<'a>, kept: &'a [u8]) -> Option<Frame<'a>>;
}

/// The lengths of a frame's parts.
#[derive(Clone, Copy)]
pub struct Shape {
    pub head: usize,
    /// The head, the payload and its trailer.
    pub whole: usize,
}

/// Why no head could be parsed.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Incomplete(Need),
    Unreadable(Unreadable),
}

/// What must arrive before a head is worth parsing again. It never reaches past the head.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    Bytes(usize),
    RestOfLine,
}

impl From<Unreadable> for Stop {
    fn from(why: Unreadable) -> Self {
        Self::Unreadable(why)
    }
}

#[derive(Default)]
pub struct Framer {
    /// The position of the frame in progress, or of the next one.
    start: u64,
    /// The part of that frame that is in and worth keeping.
    held: Vec<u8>,
    state: State,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Between,
    Head(Need),
    Payload(Progress),
}

/// All three count from the start of the frame.
#[derive(Clone, Copy)]
struct Progress {
    seen: usize,
    keep: usize,
    whole: usize,
}

impl Framer {
    pub fn at(start: u64) -> Self {
        Self { start, ..Self::default() }
    }

    /// The position of the frame in progress. After an error, that of the faulty frame.
    pub fn frame_start(&self) -> u64 {
        self.start
    }

    /// The memory that it holds. The spare part of a large buffer is never touched.
    pub fn buffered(&self) -> usize {
        self.held.capacity().min(BUSY_CAPACITY).max(self.held.len())
    }

    /// The head that is in while its payload is not.
    pub fn unfinished<G: Grammar>(&self) -> Option<G::Head<'_>> {
        let State::Payload(_) = self.state else { return None };
        G::head(&self.held).ok().map(|(head, _)| head)
    }

    #[inline]
    pub fn feed<G: Grammar>(
        &mut self,
        from: Side,
        mut input: &[u8],
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        while !input.is_empty() {
            input = match self.state {
                State::Between => self.whole_frames::<G>(from, input, visitor)?,
                State::Head(need) => self.extend_head::<G>(from, need, input, visitor)?,
                State::Payload(at) => self.extend_payload::<G>(from, at, input, visitor)?,
            };
        }
        self.release_if_idle();
        Ok(())
    }

    /// Passes over lost bytes, and says whether the next frame's start is still known.
    pub fn skip<G: Grammar>(&mut self, from: Side, lost: u64, visitor: &mut impl Visitor) -> bool {
        let State::Payload(at) = self.state else { return false };
        let missing = (at.whole - at.seen) as u64;
        let seen = at.seen + lost.min(missing) as usize;
        self.settle::<G>(from, Progress { seen, keep: self.held.len(), ..at }, visitor);
        self.release_if_idle();
        lost <= missing
    }

    /// The hot path: emits frames in place, up to the first that the read cuts short.
    #[inline]
    fn whole_frames<'a, G: Grammar>(
        &mut self,
        from: Side,
        mut input: &'a [u8],
        visitor: &mut impl Visitor,
    ) -> Result<&'a [u8], Unreadable> {
        while !input.is_empty() {
            if let Some(rest) = G::shortcut(from, self.start, input, visitor) {
                self.start += (input.len() - rest.len()) as u64;
                input = rest;
                continue;
            }
            let (head, shape) = match G::head(input) {
                Ok(parsed) => parsed,
                Err(Stop::Unreadable(why)) => return Err(why),
                Err(Stop::Incomplete(need)) => {
                    self.held.extend_from_slice(input);
                    self.state = State::Head(need);
                    return Ok(&[]);
                }
            };
            let keep = shape.head + G::keep(from, &head, visitor);
            let Some((frame, rest)) = input.split_at_checked(shape.whole) else {
                let (head, payload) = input.split_at(shape.head);
                self.held.extend_from_slice(head);
                self.state =
                    State::Payload(Progress { seen: shape.head, keep, whole: shape.whole });
                return Ok(payload);
            };
            if shape.whole > shape.head && !frame.ends_with(G::TRAILER) {
                return Err(BAD_TRAILER);
            }
            let span = self.start..self.start + shape.whole as u64;
            self.start = span.end;
            if let Some(frame) = G::frame(head, &frame[shape.head..keep]) {
                visitor.frame(from, frame, span);
            }
            input = rest;
        }
        Ok(input)
    }

    fn extend_head<'a, G: Grammar>(
        &mut self,
        from: Side,
        need: Need,
        input: &'a [u8],
        visitor: &mut impl Visitor,
    ) -> Result<&'a [u8], Unreadable> {
        let (take, unmet) = match need {
            Need::Bytes(count) if count <= input.len() => (count, None),
            Need::Bytes(count) => (input.len(), Some(Need::Bytes(count - input.len()))),
            Need::RestOfLine => {
                let end = memchr(b'\n', input);
                if self.held.len() + end.unwrap_or(input.len()) >= MAX_LINE {
                    return Err(LINE_TOO_LONG);
                }
                end.map_or((input.len(), Some(need)), |end| (end + 1, None))
            }
        };
        let (taken, rest) = input.split_at(take);
        self.held.extend_from_slice(taken);
        let parsed = match unmet {
            Some(need) => Err(Stop::Incomplete(need)),
            None => G::head(&self.held).map(|(head, shape)| Progress {
                seen: shape.head,
                keep: shape.head + G::keep(from, &head, visitor),
                whole: shape.whole,
            }),
        };
        match parsed {
            Ok(progress) => self.settle::<G>(from, progress, visitor),
            Err(Stop::Incomplete(need)) => self.state = State::Head(need),
            Err(Stop::Unreadable(why)) => return Err(why),
        }
        Ok(rest)
    }

    fn extend_payload<'a, G: Grammar>(
        &mut self,
        from: Side,
        at: Progress,
        input: &'a [u8],
        visitor: &mut impl Visitor,
    ) -> Result<&'a [u8], Unreadable> {
        let missing = at.whole - at.seen;
        let (taken, rest) = input.split_at(missing.min(input.len()));
        let wanted = at.keep.saturating_sub(at.seen).min(taken.len());
        self.held.extend_from_slice(&taken[..wanted]);

        let trailer = taken.iter().skip(missing.saturating_sub(G::TRAILER.len()));
        let expected = G::TRAILER.iter().skip(G::TRAILER.len().saturating_sub(missing));
        if trailer.zip(expected).any(|(byte, expected)| byte != expected) {
            return Err(BAD_TRAILER);
        }
        self.settle::<G>(from, Progress { seen: at.seen + taken.len(), ..at }, visitor);
        Ok(rest)
    }

    /// Notes how far the held frame has come, and emits it if that is its end.
    fn settle<G: Grammar>(&mut self, from: Side, at: Progress, visitor: &mut impl Visitor) {
        if at.seen < at.whole {
            self.state = State::Payload(at);
            return;
        }
        let end = self.start + at.whole as u64;
        let span = mem::replace(&mut self.start, end)..end;
        if let Ok((head, shape)) = G::head(&self.held)
            && let Some(frame) = G::frame(head, &self.held[shape.head..])
        {
            visitor.frame(from, frame, span);
        }
        self.state = State::Between;
        self.held.clear();
        // A busy connection reuses its buffer, but not one that a huge frame has grown.
        self.held.shrink_to(BUSY_CAPACITY);
    }

    fn release_if_idle(&mut self) {
        if self.held.capacity() > IDLE_CAPACITY && self.held.is_empty() {
            self.held = Vec::new();
        }
    }
}
