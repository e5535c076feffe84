//! Messages in the form that every library and server writes: upper case, single spaces, CRLF.
//!
//! This is a shortcut through the grammar in [`control`](super::control), which has the last word
//! on anything else. One forward pass over the line takes less than half the instructions.

use super::{CRLF, Head, Headers, Message, SMALL_PAYLOAD};
use crate::wire::framer::MAX_LINE;
use crate::wire::{Side, Visitor};

/// Emits the small message that `input` starts with, and returns what follows it.
#[inline(always)]
pub fn emit<'a>(
    from: Side,
    start: u64,
    input: &'a [u8],
    visitor: &mut impl Visitor,
) -> Option<&'a [u8]> {
    let (has_headers, verb) = match input {
        [b'H', verb @ ..] => (true, verb),
        _ => (false, input),
    };
    let (is_delivery, arguments) = match verb.split_first_chunk()? {
        (b"PUB ", arguments) => (false, arguments),
        (b"MSG ", arguments) => (true, arguments),
        _ => return None,
    };
    let (subject, rest) = field(arguments)?;
    let (sid, rest) = if is_delivery { field(rest)? } else { (&[][..], rest) };
    let (reply, (header_size, total_size, rest)) = match sizes(rest, has_headers) {
        Some(sizes) => (None, sizes),
        None => {
            let (reply, rest) = field(rest)?;
            (Some(reply), sizes(rest, has_headers)?)
        }
    };
    let (payload, rest) = rest.split_at_checked(total_size)?;
    let (headers, body) = payload.split_at_checked(header_size)?;
    let rest = rest.strip_prefix(CRLF)?;
    let length = input.len() - rest.len();
    if total_size > SMALL_PAYLOAD || length >= MAX_LINE {
        return None;
    }
    let head = Head { subject, sid, reply, header_size, total_size };
    let message = Message { head, headers: Headers::new(headers), body };
    let span = start..start + length as u64;
    if is_delivery {
        visitor.delivered(from, &message, span);
    } else {
        visitor.published(from, &message, span);
    }
    Some(rest)
}

/// A field, and what follows the space after it.
#[inline(always)]
fn field(input: &[u8]) -> Option<(&[u8], &[u8])> {
    // Subjects are too long to scan by the byte and too short to repay a call to memchr,
    // so this steps a word at a time to the first byte that is a space or below.
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut length = 0;
    for word in input.as_chunks::<8>().0 {
        let word = u64::from_le_bytes(*word);
        let low_bytes = word.wrapping_sub(ONES * 0x21) & !word & (ONES * 0x80);
        if low_bytes != 0 {
            return match input.split_at_checked(length + low_bytes.trailing_zeros() as usize / 8)? {
                (field @ [_, ..], [b' ', rest @ ..]) => Some((field, rest)),
                _ => None,
            };
        }
        length += 8;
    }
    None
}

/// The header size and the total size that end the line, and what follows the line.
#[inline(always)]
fn sizes(input: &[u8], has_headers: bool) -> Option<(usize, usize, &[u8])> {
    let (first, rest) = size(input)?;
    if !has_headers {
        return Some((0, first, rest.strip_prefix(CRLF)?));
    }
    let (total, rest) = size(rest.strip_prefix(b" ")?)?;
    Some((first, total, rest.strip_prefix(CRLF)?))
}

/// Up to five digits, which is enough for a small payload.
#[inline(always)]
fn size(mut input: &[u8]) -> Option<(usize, &[u8])> {
    let mut size = 0;
    for digits in 0..=5 {
        let [digit @ b'0'..=b'9', rest @ ..] = input else {
            return (digits > 0).then_some((size, input));
        };
        (size, input) = (size * 10 + usize::from(digit - b'0'), rest);
    }
    None
}
