//! What either format parses to.

use std::ops::Range;

use pcap_parser::Linktype;

use crate::time::Time;

/// A longer record is taken for damage. The largest real packets come from BIG TCP, at 512 KiB.
pub const MAX_RECORD: usize = 8 << 20;

pub enum Record<'a> {
    /// The start of a capture. One file holds several if they were joined.
    Header,
    Packet(Frame),
    KeyLog(&'a [u8]),
    Other,
}

/// A packet, by its place in its record.
pub struct Frame {
    /// A simple packet block has none.
    pub stamp: Option<Time>,
    pub interface: usize,
    pub link: Linktype,
    pub bytes: Range<usize>,
    pub original_length: usize,
    /// We wrote it ourselves, to stand for an unknown number of bytes.
    pub placeholder: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unparsed {
    Incomplete,
    Invalid,
    OversizedSecrets,
}

/// A record and its length.
pub type Parsed<'a> = Result<(Record<'a>, usize), Unparsed>;

impl<E> From<nom::Err<E>> for Unparsed {
    fn from(error: nom::Err<E>) -> Self {
        match error {
            nom::Err::Incomplete(nom::Needed::Size(more)) if more.get() <= MAX_RECORD => {
                Self::Incomplete
            }
            _ => Self::Invalid,
        }
    }
}

/// Where `part`, which a parser borrowed from `whole`, lies in it.
pub fn position(part: &[u8], whole: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr().saturating_sub(whole.as_ptr().addr());
    start..start + part.len()
}
