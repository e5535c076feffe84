//! The header of a WebSocket frame (RFC 6455, section 5.2).

use nom::combinator::{cond, verify};
use nom::number::streaming::{be_u8, be_u16, be_u32, be_u64};
use nom::{IResult, Parser};

pub const MAX_LENGTH: usize = 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The first frame of a text or binary message.
    First {
        compressed: bool,
    },
    Continuation,
    /// Close, ping or pong. These may come between a message's frames.
    Control,
}

#[derive(Clone, Copy)]
pub struct Header {
    pub kind: Kind,
    pub ends_message: bool,
    /// The key, turned so that it starts at the next byte of the payload.
    pub mask: Option<[u8; 4]>,
    /// The bytes of payload still to come.
    pub length: u64,
}

impl Header {
    pub fn advance(&mut self, count: u64) {
        self.length -= count;
        if let Some(mask) = &mut self.mask {
            mask.rotate_left((count % 4) as usize);
        }
    }
}

pub fn parse(input: &[u8]) -> IResult<&[u8], Header> {
    let (rest, (kind, ends_message)) = be_u8.map_opt(first_byte).parse(input)?;
    let fits = |second: &u8| kind != Kind::Control || second & 0x7f <= 125;
    let (rest, second) = verify(be_u8, fits).parse(rest)?;
    let (rest, length) = match second & 0x7f {
        126 => be_u16.map(u64::from).parse(rest)?,
        127 => verify(be_u64, |length| length >> 63 == 0).parse(rest)?,
        length => (rest, u64::from(length)),
    };
    let (rest, mask) = cond(second & 0x80 != 0, be_u32.map(u32::to_be_bytes)).parse(rest)?;
    Ok((rest, Header { kind, ends_message, mask, length }))
}

fn first_byte(byte: u8) -> Option<(Kind, bool)> {
    let ends_message = byte & 0x80 != 0;
    let kind = match byte & 0x7f {
        0x00 => Kind::Continuation,
        0x01 | 0x02 => Kind::First { compressed: false },
        0x41 | 0x42 => Kind::First { compressed: true },
        0x08..=0x0a if ends_message => Kind::Control,
        _ => return None,
    };
    Some((kind, ends_message))
}

/// Whether a read begins a message and is exactly some whole frames.
/// Frames have no marker to search for, so this is how a lost place is found again.
pub fn is_whole_frames(mut read: &[u8]) -> bool {
    if !matches!(parse(read), Ok((_, Header { kind: Kind::First { .. }, .. }))) {
        return false;
    }
    while let Ok((payload, header)) = parse(read)
        && let Ok(length) = usize::try_from(header.length)
        && let Some(rest) = payload.get(length..)
    {
        read = rest;
    }
    read.is_empty()
}
