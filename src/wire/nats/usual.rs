//! Messages in the form that libraries and servers write: upper case, single spaces, CRLF.
//!
//! This is a shortcut through the grammar in [`control`](super::control), which has the last word
//! on anything else. It finds all of a line's separators at once, and does not go byte by byte.

use wide::u8x16;

use super::{CRLF, Head, Headers, Message, SMALL_PAYLOAD};
use crate::wire::framer::MAX_LINE;
use crate::wire::{Side, Visitor};

/// As many bytes as a mask has bits.
const BLOCK: usize = u64::BITS as usize;

/// Emits the small message that `input` starts with, and returns what follows it.
#[inline(always)]
pub fn emit<'a>(
    from: Side,
    start: u64,
    input: &'a [u8],
    visitor: &mut impl Visitor,
) -> Option<&'a [u8]> {
    // A `match` would compare byte by byte.
    let verb = input.first_chunk()?;
    let (is_delivery, has_headers) = if verb == b"MSG " {
        (true, false)
    } else if verb == b"PUB " {
        (false, false)
    } else if (verb == b"HMSG" || verb == b"HPUB") && input.get(4) == Some(&b' ') {
        (verb == b"HMSG", true)
    } else {
        return None;
    };
    let mut line = Fields::after_verb(input, 4 + usize::from(has_headers));
    let subject = line.word()?;
    let sid = if is_delivery { line.word()? } else { &[] };
    // The reply subject is optional, so it shows only in how many fields are left.
    let (reply, header_size, last) = match (line.next()?, has_headers) {
        ((last, b'\r'), false) => (&[][..], 0, last),
        ((reply, b' '), false) => (reply, 0, line.last()?),
        ((first, b' '), true) => match line.next()? {
            (last, b'\r') => (&[][..], size(first)?, last),
            (second, b' ') => (first, size(second)?, line.last()?),
            _ => return None,
        },
        _ => return None,
    };
    let total_size = size(last)?;
    let (payload, rest) = line.rest()?.strip_prefix(b"\n")?.split_at_checked(total_size)?;
    let (headers, body) = payload.split_at_checked(header_size)?;
    let rest = rest.strip_prefix(CRLF)?;
    let length = input.len() - rest.len();
    if total_size > SMALL_PAYLOAD || length >= MAX_LINE {
        return None;
    }
    // nats-py writes an absent reply subject as an empty field.
    let reply = (!reply.is_empty()).then_some(reply);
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

/// The fields of a control line, each of which ends at a space or any byte below it.
struct Fields<'a> {
    input: &'a [u8],
    /// Where the next field starts.
    start: usize,
    /// A bit for each separator that is yet to be passed, in the block that starts at `block`.
    separators: u64,
    block: usize,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn after_verb(input: &'a [u8], start: usize) -> Self {
        let all = separators(input);
        Self { input, start, separators: all & all.wrapping_sub(1), block: 0 }
    }

    /// A field and the byte that ends it.
    #[inline(always)]
    fn next(&mut self) -> Option<(&'a [u8], u8)> {
        while self.separators == 0 {
            self.block += BLOCK;
            self.separators = separators(self.input.get(self.block..)?);
        }
        let end = self.block + self.separators.trailing_zeros() as usize;
        self.separators &= self.separators - 1;
        let separator = *self.input.get(end)?;
        let field = self.input.get(std::mem::replace(&mut self.start, end + 1)..end)?;
        Some((field, separator))
    }

    #[inline(always)]
    fn word(&mut self) -> Option<&'a [u8]> {
        if let (word @ [_, ..], b' ') = self.next()? { Some(word) } else { None }
    }

    #[inline(always)]
    fn last(&mut self) -> Option<&'a [u8]> {
        if let (field, b'\r') = self.next()? { Some(field) } else { None }
    }

    #[inline(always)]
    fn rest(&self) -> Option<&'a [u8]> {
        self.input.get(self.start..)
    }
}

/// A bit for each of the first 64 bytes that is a space or below.
#[inline(always)]
fn separators(input: &[u8]) -> u64 {
    let Some(block) = input.first_chunk::<BLOCK>() else { return separators_of_short(input) };
    block.as_chunks().0.iter().enumerate().fold(0, |mask, (lane, bytes)| {
        let bytes = u8x16::from_array(*bytes);
        let are_low = bytes.min(u8x16::splat(b' ')).simd_eq(bytes);
        mask | u64::from(are_low.to_bitmask()) << (16 * lane)
    })
}

#[inline(never)]
fn separators_of_short(input: &[u8]) -> u64 {
    let mut block = [u8::MAX; BLOCK];
    block.iter_mut().zip(input).for_each(|(slot, byte)| *slot = *byte);
    separators(&block)
}

/// Up to five digits, which is enough for a small payload.
#[inline(always)]
fn size(digits: &[u8]) -> Option<usize> {
    (1..=5).contains(&digits.len()).then_some(())?;
    digits.iter().try_fold(0, |size, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| size * 10 + usize::from(digit))
    })
}
