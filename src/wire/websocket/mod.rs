//! WebSocket as a carrier. Its frames do not line up with the operations inside them.

mod header;
mod reader;
mod upgrade;

use std::mem;

use memchr::memrchr;
use reader::{Compression, Reader};
pub use upgrade::{UpgradeReply, UpgradeRequest};

use super::streams::{Protocol, Streams};
use super::{Frame, LinkKind, Side, Unreadable, Visitor};

/// The longest HTTP request or reply. Cookies that hold JWTs take a few KiB.
pub const MAX_HTTP_HEAD: usize = 64 << 10;
/// How much of a read's content [`peek`] returns.
const MAX_PEEK: usize = 16 << 10;

/// How Go's HTTP server answers plain text on a TLS port. Its other refusals are HTTP/1.1, with headers.
const PLAINTEXT_REFUSED: &[u8] = b"HTTP/1.0 400 Bad Request\r\n\r\n";

pub(super) struct WebSocket {
    directions: [Direction; 2],
}

struct Direction {
    phase: Phase,
    reader: Reader,
    /// Whether the reader's place was guessed, so that a fault may be ours.
    guessed: bool,
}

enum Phase {
    /// Holds the HTTP head so far.
    Upgrade(Vec<u8>),
    Frames,
    Lost,
}

impl WebSocket {
    pub fn new(from_start: bool) -> Self {
        let direction = || Direction {
            phase: if from_start { Phase::Upgrade(Vec::new()) } else { Phase::Lost },
            reader: Reader::default(),
            guessed: false,
        };
        Self { directions: [direction(), direction()] }
    }

    pub fn feed(
        &mut self,
        from: Side,
        bytes: &[u8],
        streams: &mut Streams,
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        let direction = &mut self.directions[from as usize];
        match &mut direction.phase {
            Phase::Upgrade(held) => {
                let held = mem::take(held);
                self.upgrade(from, held, bytes, streams, visitor)
            }
            Phase::Lost if !header::is_whole_frames(bytes) => Ok(()),
            Phase::Lost => {
                direction.phase = Phase::Frames;
                direction.guessed = true;
                direction.read(from, bytes, streams, visitor)
            }
            Phase::Frames => direction.read(from, bytes, streams, visitor),
        }
    }

    pub fn buffered(&self) -> usize {
        let held = |direction: &Direction| match &direction.phase {
            Phase::Upgrade(head) => head.len(),
            _ => direction.reader.buffered(),
        };
        self.directions.iter().map(held).sum()
    }

    pub fn gap(
        &mut self,
        from: Side,
        length: Option<u64>,
        streams: &mut Streams,
        visitor: &mut impl Visitor,
    ) {
        let direction = &mut self.directions[from as usize];
        if length.is_some_and(|lost| direction.reader.skip(lost)) {
            streams.gap(from, length, visitor);
            return;
        }
        direction.lose_place(from, streams, visitor);
        if streams.protocol.is_none() {
            // The path was lost with the request, so the other side's content must tell, too.
            streams.gap(from.opposite(), None, visitor);
        }
    }

    fn upgrade(
        &mut self,
        from: Side,
        mut held: Vec<u8>,
        bytes: &[u8],
        streams: &mut Streams,
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        let before = held.len();
        held.extend(bytes.iter().take(MAX_HTTP_HEAD - before));
        // A head ends with a line, so only then is it worth parsing again.
        let lines = memrchr(b'\n', &held[before..]).map(|last| &held[..=before + last]);
        let length = match (from, lines) {
            (_, None) => None,
            (Side::Client, Some(lines)) => request(lines, streams, visitor)?,
            (Side::Server, Some(lines)) => self.reply(lines, streams, visitor)?,
        };
        let direction = &mut self.directions[from as usize];
        match length {
            Some(length) => {
                direction.phase = Phase::Frames;
                direction.read(from, &bytes[length.saturating_sub(before)..], streams, visitor)
            }
            None if held.len() == MAX_HTTP_HEAD => {
                Err(Unreadable::OverLimit("an HTTP head above 64 KiB"))
            }
            None => {
                direction.phase = Phase::Upgrade(held);
                Ok(())
            }
        }
    }

    /// Emits the reply if it is whole, and returns its length. What it grants counts,
    /// whatever the request asked for.
    fn reply(
        &mut self,
        bytes: &[u8],
        streams: &mut Streams,
        visitor: &mut impl Visitor,
    ) -> Result<Option<usize>, Unreadable> {
        let Some((reply, length)) = upgrade::reply(bytes)? else { return Ok(None) };
        let (status, deflate) = (reply.status, reply.deflate);
        streams.preamble(Side::Server, &bytes[..length], Frame::UpgradeReply(reply), visitor);
        if status != 101 {
            return Err(match bytes.starts_with(PLAINTEXT_REFUSED) {
                true => Unreadable::TlsExpected,
                false => Unreadable::UpgradeRefused(status),
            });
        }
        if streams.protocol.is_none() {
            streams.gap(Side::Server, None, visitor);
        }
        let contexts =
            deflate.map(|terms| [terms.client_keeps_context, terms.server_keeps_context]);
        for (index, direction) in self.directions.iter_mut().enumerate() {
            direction.reader.compression = match contexts {
                None => Compression::Refused,
                Some(keeps) if keeps[index] => Compression::WithContext,
                Some(_) => Compression::PerMessage,
            };
        }
        Ok(Some(length))
    }
}

/// Emits the request if it is whole, and returns its length.
fn request(
    bytes: &[u8],
    streams: &mut Streams,
    visitor: &mut impl Visitor,
) -> Result<Option<usize>, Unreadable> {
    let Some((request, length)) = upgrade::request(bytes)? else { return Ok(None) };
    if request.path.ends_with("/leafnode") {
        return Err(Unreadable::Link(LinkKind::Leaf));
    }
    let is_mqtt = request.path.ends_with("/mqtt");
    streams.protocol = Some(if is_mqtt { Protocol::Mqtt } else { Protocol::Nats });
    streams.preamble(Side::Client, &bytes[..length], Frame::UpgradeRequest(request), visitor);
    Ok(Some(length))
}

impl Direction {
    fn read(
        &mut self,
        from: Side,
        bytes: &[u8],
        streams: &mut Streams,
        visitor: &mut impl Visitor,
    ) -> Result<(), Unreadable> {
        let result = self.reader.feed(bytes, &mut |content| match content {
            [] => Ok(()),
            _ => streams.feed(from, content, visitor),
        });
        match result {
            Err(Unreadable::Malformed(_) | Unreadable::Arguments(_)) if self.guessed => {
                self.lose_place(from, streams, visitor);
                Ok(())
            }
            result => result,
        }
    }

    fn lose_place(&mut self, from: Side, streams: &mut Streams, visitor: &mut impl Visitor) {
        self.phase = Phase::Lost;
        // Without the earlier messages, one that refers back to them would inflate to nonsense.
        self.reader = Reader::new(match self.reader.compression {
            Compression::WithContext => Compression::Refused,
            compression => compression,
        });
        streams.gap(from, None, visitor);
    }
}

/// The beginning of what a mid-connection read carries, if it is exactly some WebSocket frames.
pub(super) fn peek(read: &[u8]) -> Option<Vec<u8>> {
    if !header::is_whole_frames(read) {
        return None;
    }
    let mut content = Vec::new();
    let result = Reader::default().feed(read, &mut |bytes| {
        content.extend_from_slice(bytes);
        if content.len() > MAX_PEEK { Err(Unreadable::UnknownProtocol) } else { Ok(()) }
    });
    (result.is_ok() || content.len() > MAX_PEEK).then_some(content)
}
