//! Turns one direction's frames back into the byte stream that they carry.

use flate2::{Decompress, FlushDecompress, Status};
use nom::Offset;

use super::header::{self, Header, Kind};
use crate::wire::Unreadable;

/// The most that one message may inflate to: the server's default `max_pending`.
/// Nothing of that size is held, so this bounds time rather than memory.
pub const MAX_INFLATED: u64 = 64 << 20;
/// Unmasking and inflating go through a buffer of this size on the stack.
const CHUNK: usize = 4096;
/// The memory that an inflater takes: its window and its tables.
const INFLATER: usize = 44 << 10;
/// What the sender cut from the end of each compressed message (RFC 7692, section 7.2.1).
const DEFLATE_TAIL: [u8; 4] = [0, 0, 0xff, 0xff];

const BAD_DEFLATE: Unreadable = Unreadable::Malformed("a WebSocket message that does not inflate");

/// Takes the next piece of the stream.
pub trait Sink: FnMut(&[u8]) -> Result<(), Unreadable> {}
impl<F: FnMut(&[u8]) -> Result<(), Unreadable>> Sink for F {}

/// What a direction may do with RSV1.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Compression {
    Refused,
    #[default]
    PerMessage,
    WithContext,
}

#[derive(Default)]
pub struct Reader {
    pub compression: Compression,
    /// A header that a read cut short.
    held: Vec<u8>,
    frame: Option<Header>,
    /// The message that has begun and not ended.
    message: Option<Message>,
    inflater: Option<Decompress>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Message {
    Plain,
    Compressed {
        inflated: u64,
    },
    /// Its deflate stream has ended with a final block. The rest is padding.
    Inflated,
}

impl Reader {
    pub fn new(compression: Compression) -> Self {
        Self { compression, ..Self::default() }
    }

    pub fn feed(&mut self, mut input: &[u8], sink: &mut impl Sink) -> Result<(), Unreadable> {
        while !input.is_empty() {
            let Some(mut frame) = self.next_frame(&mut input)? else { break };
            let (payload, rest) = input.split_at(frame.length.min(input.len() as u64) as usize);
            if frame.kind != Kind::Control {
                unmask(frame.mask, payload, &mut |bytes| self.deliver(bytes, sink))?;
            }
            frame.advance(payload.len() as u64);
            self.frame = (frame.length > 0).then_some(frame);
            if frame.length == 0 && frame.ends_message && frame.kind != Kind::Control {
                self.end_message(sink)?;
            }
            input = rest;
        }
        Ok(())
    }

    pub fn buffered(&self) -> usize {
        if self.inflater.is_some() { INFLATER } else { 0 }
    }

    /// Passes over lost bytes, if they were all one uncompressed frame's share of the stream.
    pub fn skip(&mut self, lost: u64) -> bool {
        let Some(mut frame) = self.frame else { return false };
        if frame.kind == Kind::Control
            || self.message != Some(Message::Plain)
            || lost > frame.length
        {
            return false;
        }
        frame.advance(lost);
        self.frame = (frame.length > 0).then_some(frame);
        if frame.length == 0 && frame.ends_message {
            self.message = None;
        }
        true
    }

    /// The frame in progress, or the one whose header `input` completes.
    fn next_frame(&mut self, input: &mut &[u8]) -> Result<Option<Header>, Unreadable> {
        if self.frame.is_some() {
            return Ok(self.frame);
        }
        let before = self.held.len();
        self.held.extend(input.iter().take(header::MAX_LENGTH - before));
        let frame = match header::parse(&self.held) {
            Ok((rest, frame)) => {
                *input = &input[self.held.offset(rest) - before..];
                frame
            }
            Err(nom::Err::Incomplete(_)) => return Ok(None),
            Err(_) => return Err(Unreadable::Malformed("an invalid WebSocket frame header")),
        };
        self.held.clear();
        self.message = match (frame.kind, self.message) {
            (Kind::Control, message) | (Kind::Continuation, message @ Some(_)) => message,
            (Kind::First { compressed: false }, None) => Some(Message::Plain),
            (Kind::First { compressed: true }, None)
                if self.compression == Compression::Refused =>
            {
                return Err(Unreadable::Malformed(
                    "a compressed WebSocket message that was not agreed",
                ));
            }
            (Kind::First { compressed: true }, None) => Some(Message::Compressed { inflated: 0 }),
            _ => return Err(Unreadable::Malformed("WebSocket fragments out of order")),
        };
        Ok(Some(frame))
    }

    fn deliver(&mut self, mut bytes: &[u8], sink: &mut impl Sink) -> Result<(), Unreadable> {
        let inflated = match &mut self.message {
            Some(Message::Compressed { inflated }) => inflated,
            Some(Message::Inflated) => return Ok(()),
            Some(Message::Plain) | None => return sink(bytes),
        };
        let inflater = self.inflater.get_or_insert_with(|| Decompress::new(false));
        let mut chunk = [0; CHUNK];
        loop {
            let room = CHUNK.min((MAX_INFLATED + 1 - *inflated) as usize);
            let (read_before, written_before) = (inflater.total_in(), inflater.total_out());
            let status = inflater.decompress(bytes, &mut chunk[..room], FlushDecompress::None);
            let read = (inflater.total_in() - read_before) as usize;
            let written = (inflater.total_out() - written_before) as usize;
            bytes = &bytes[read..];
            *inflated += written as u64;
            sink(&chunk[..written])?;
            match status {
                _ if *inflated > MAX_INFLATED => {
                    return Err(Unreadable::OverLimit(
                        "a WebSocket message that inflates above 64 MiB",
                    ));
                }
                Err(_) => return Err(BAD_DEFLATE),
                Ok(Status::StreamEnd) => {
                    self.message = Some(Message::Inflated);
                    self.inflater = None;
                    return Ok(());
                }
                Ok(_) if read == 0 && written == 0 => return Ok(()),
                Ok(_) => {}
            }
        }
    }

    fn end_message(&mut self, sink: &mut impl Sink) -> Result<(), Unreadable> {
        if let Some(Message::Compressed { .. }) = self.message {
            self.deliver(&DEFLATE_TAIL, sink)?;
            if self.compression != Compression::WithContext {
                // An inflater is too much for an idle connection to keep.
                self.inflater = None;
            }
        }
        self.message = None;
        Ok(())
    }
}

/// Hands over the payload in the clear. The original is being forwarded, so it stays as it is.
fn unmask(mask: Option<[u8; 4]>, payload: &[u8], sink: &mut impl Sink) -> Result<(), Unreadable> {
    let Some(mask) = mask else { return sink(payload) };
    let mut buffer = [0; CHUNK];
    payload.chunks(CHUNK).try_for_each(|masked| {
        let clear = &mut buffer[..masked.len()];
        for (index, (clear, masked)) in clear.iter_mut().zip(masked).enumerate() {
            *clear = masked ^ mask[index % 4];
        }
        sink(clear)
    })
}
