//! The NATS client protocol.

mod control;
mod headers;
mod link;
pub(super) mod resync;
mod usual;

use std::ops::Range;

pub(super) use control::Nats;
pub use headers::{Headers, Status};

/// Payloads up to this size are always kept whole.
pub const SMALL_PAYLOAD: usize = 16 << 10;
/// How much is kept of a large body that is not wanted.
pub const BODY_PREFIX: usize = 1 << 10;
/// The largest body that is ever kept. The server warns of a `max_payload` above it.
pub const MAX_BODY: usize = 8 << 20;
/// The largest header block. JetStream refuses one above 64 KiB.
pub const MAX_HEADERS: usize = 1 << 20;

const CRLF: &[u8] = b"\r\n";

/// One operation, from either side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op<'a> {
    /// The JSON, without the blanks around it.
    Info(&'a [u8]),
    /// The JSON, without the blanks around it.
    Connect(&'a [u8]),
    /// PUB or HPUB.
    Pub(Message<'a>),
    /// MSG or HMSG.
    Msg(Message<'a>),
    Sub {
        subject: &'a [u8],
        queue: Option<&'a [u8]>,
        sid: &'a [u8],
    },
    Unsub {
        sid: &'a [u8],
        max: Option<u64>,
    },
    Ping,
    Pong,
    Ok,
    /// The text of an -ERR, without its quotes.
    Err(&'a [u8]),
}

/// What a message's control line says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head<'a> {
    pub subject: &'a [u8],
    /// Empty on a publish.
    pub sid: &'a [u8],
    pub reply: Option<&'a [u8]>,
    pub header_size: usize,
    /// Headers and body together, which is what `max_payload` limits.
    pub total_size: usize,
}

impl Head<'_> {
    pub fn body_size(&self) -> usize {
        self.total_size.saturating_sub(self.header_size)
    }

    /// Where the header block lies in the stream, given the message's span.
    pub fn header_span(&self, span: &Range<u64>) -> Range<u64> {
        let end = self.body_span(span).start;
        end.saturating_sub(self.header_size as u64)..end
    }

    /// Where the body lies in the stream, given the message's span.
    pub fn body_span(&self, span: &Range<u64>) -> Range<u64> {
        let end = span.end.saturating_sub(CRLF.len() as u64);
        end.saturating_sub(self.body_size() as u64)..end
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub head: Head<'a>,
    /// Always whole.
    pub headers: Headers<'a>,
    /// As much of the body's beginning as was kept.
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    /// The body, unless some of it was skipped or lost.
    pub fn whole_body(&self) -> Option<&'a [u8]> {
        (self.body.len() == self.body_size()).then_some(self.body)
    }

    /// The body's size on the wire.
    pub fn body_size(&self) -> usize {
        self.head.body_size()
    }
}
