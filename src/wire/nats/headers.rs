//! A message's header block. The server does not validate it, so it may hold anything.

use std::iter;

use memchr::{memchr, memchr_iter};
use nom::bytes::complete::{tag, take_while_m_n};
use nom::character::complete::{space0, u16};
use nom::sequence::preceded;
use nom::{IResult, Parser};

/// A view of a header block, parsed only as far as each question needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headers<'a>(&'a [u8]);

/// What follows `NATS/1.0` on the first line. One code can have several meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status<'a> {
    pub code: u16,
    pub text: &'a [u8],
}

impl Status<'_> {
    /// A heartbeat or a flow control request.
    pub const CONTROL: u16 = 100;
    pub const NO_RESPONDERS: u16 = 503;
}

impl<'a> Headers<'a> {
    pub fn new(block: &'a [u8]) -> Self {
        Self(block)
    }

    pub fn block(&self) -> &'a [u8] {
        self.0
    }

    /// Whether the message has no header block at all.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Looks up as the server does: case matters, and the first of repeated names counts.
    pub fn get(&self, name: &str) -> Option<&'a [u8]> {
        self.fields().find_map(|line| value_of(name, line))
    }

    /// As [`get`](Self::get) for each name, in one pass over the block.
    #[inline(always)]
    pub fn get_each<const N: usize>(&self, names: [&str; N]) -> [Option<&'a [u8]>; N] {
        let mut values = [None; N];
        for line in self.fields() {
            for (name, value) in names.iter().zip(&mut values) {
                *value = value.or_else(|| value_of(name, line));
            }
        }
        values
    }

    /// Names and values, in order. Lines without a colon are passed over.
    pub fn iter(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        self.fields().filter_map(|line| {
            let colon = memchr(b':', line)?;
            Some((&line[..colon], without_leading_spaces(&line[colon + 1..])))
        })
    }

    pub fn status(&self) -> Option<Status<'a>> {
        let (rest, code) = status_code(self.0).ok()?;
        let text = split_line(rest).0;
        text.first()
            .is_none_or(u8::is_ascii_whitespace)
            .then(|| Status { code, text: text.trim_ascii() })
    }

    /// The lines after the first, which is nearly always the bare version.
    #[inline]
    fn fields(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let fields = self
            .0
            .strip_prefix(b"NATS/1.0\r\n")
            .unwrap_or_else(|| if self.is_empty() { &[] } else { split_line(self.0).1 });
        let mut rest = fields.strip_suffix(b"\r\n").unwrap_or(fields);
        iter::from_fn(move || {
            let (line, after) = (!rest.is_empty()).then(|| split_line(rest))?;
            rest = after;
            Some(line)
        })
    }
}

/// Only CRLF ends a line here; a bare LF is part of a value.
#[inline]
fn split_line(block: &[u8]) -> (&[u8], &[u8]) {
    let end = memchr_iter(b'\n', block).find(|&at| block[..at].ends_with(b"\r"));
    end.map_or((block, &[]), |at| (&block[..at - 1], &block[at + 1..]))
}

#[inline(always)]
fn value_of<'a>(name: &str, line: &'a [u8]) -> Option<&'a [u8]> {
    line.strip_prefix(name.as_bytes())?.strip_prefix(b":").map(without_leading_spaces)
}

fn status_code(block: &[u8]) -> IResult<&[u8], u16> {
    let digits = take_while_m_n(3, 3, |byte: u8| byte.is_ascii_digit());
    preceded((tag("NATS/1.0"), space0), digits.and_then(u16)).parse(block)
}

fn without_leading_spaces(mut value: &[u8]) -> &[u8] {
    while let [b' ', rest @ ..] = value {
        value = rest;
    }
    value
}
