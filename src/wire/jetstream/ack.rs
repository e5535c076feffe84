//! Ack subjects, and what a client may publish to them.

use std::time::Duration;

use jiff::SignedDuration;
use memchr::memchr;
use serde::Deserialize;

use crate::wire::subject::{number, tokens};

pub const PREFIX: &[u8] = b"$JS.ACK.";

/// The reply subject of a JetStream delivery, in the short form or the long one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AckSubject<'a> {
    /// The tokens that name the consumer, with the dot that follows them.
    pub route: Route<'a>,
    pub numbers: Numbers,
}

/// `<stream>.<consumer>.`, behind `<domain>.<account hash>.` in the long form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route<'a>(&'a [u8]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numbers {
    /// How often the message has been delivered, this time included.
    pub count: u64,
    pub stream_sequence: u64,
    /// Grows by one with every delivery of the consumer, to whichever client.
    pub consumer_sequence: u64,
    /// Messages that the consumer has yet to deliver.
    pub pending: u64,
}

impl<'a> AckSubject<'a> {
    pub fn parse(subject: &'a [u8]) -> Option<Self> {
        let rest = subject.strip_prefix(PREFIX)?;
        let names = match tokens(rest).count() {
            7 => 2,
            9.. => 4,
            _ => return None,
        };
        let end = (0..names).try_fold(0, |at, _| Some(at + memchr(b'.', rest.get(at..)?)? + 1))?;
        let (route, numbers) = rest.split_at_checked(end)?;
        Some(Self { route: Route(route), numbers: Numbers::parse(numbers)? })
    }

    /// When the stream stored the message, in nanoseconds. Few callers need it, so `parse` skips it.
    pub fn stored_at(&self, subject: &[u8]) -> Option<u64> {
        number(tokens(subject.get(PREFIX.len() + self.route.0.len()..)?).nth(3)?)
    }

    /// The same as [`parse`](Self::parse) and much quicker, if the subject has this route.
    #[inline]
    pub fn parse_along(subject: &'a [u8], route: &[u8]) -> Option<Self> {
        let (found, numbers) = subject.strip_prefix(PREFIX)?.split_at_checked(route.len())?;
        (found == route).then_some(())?;
        Some(Self { route: Route(found), numbers: Numbers::parse(numbers)? })
    }
}

impl<'a> Route<'a> {
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn consumer(self) -> &'a [u8] {
        self.back(1).unwrap_or_default()
    }

    pub fn stream(self) -> &'a [u8] {
        self.back(2).unwrap_or_default()
    }

    /// Only the long form names the JetStream domain, and only if there is one.
    pub fn domain(self) -> Option<&'a [u8]> {
        self.back(4).filter(|domain| *domain != b"_")
    }

    pub fn is_long(self) -> bool {
        self.back(4).is_some()
    }

    fn back(self, steps: usize) -> Option<&'a [u8]> {
        tokens(self.0).nth_back(steps)
    }
}

impl Numbers {
    /// By hand, since this runs twice for every message that a consumer delivers.
    #[inline]
    fn parse(text: &[u8]) -> Option<Self> {
        let (count, rest) = take_number(text)?;
        let (stream_sequence, rest) = take_number(rest)?;
        let (consumer_sequence, rest) = take_number(rest)?;
        let (pending, _) = take_number(skip_timestamp(rest)?)?;
        Some(Self { count, stream_sequence, consumer_sequence, pending })
    }
}

/// A token of digits, and what follows its dot. Nineteen digits always fit.
#[inline(always)]
fn take_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0u64;
    for (at, byte) in text.iter().enumerate().take(20) {
        match byte.wrapping_sub(b'0') {
            digit @ 0..10 => value = value.wrapping_mul(10).wrapping_add(digit.into()),
            _ => return (*byte == b'.' && at > 0).then_some((value, text.get(at + 1..)?)),
        }
    }
    (1..20).contains(&text.len()).then_some((value, &[]))
}

/// Nanoseconds have had 19 digits since 2001.
#[inline(always)]
fn skip_timestamp(text: &[u8]) -> Option<&[u8]> {
    match text.split_first_chunk::<19>() {
        Some((token, [b'.', rest @ ..]))
            if token.iter().fold(true, |all, it| all & (*it != b'.')) =>
        {
            Some(rest)
        }
        _ => text.get(memchr(b'.', text)? + 1..),
    }
}

/// The body of a publish to an ack subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckBody<'a> {
    Ack,
    /// An ack that is also a pull, with the pull's request.
    AckAndPull(&'a [u8]),
    Nak {
        delay: Option<Duration>,
    },
    InProgress,
    Terminate,
    /// The server confirms it and does nothing.
    Ignored,
}

impl<'a> AckBody<'a> {
    #[inline]
    pub fn parse(body: &'a [u8]) -> Self {
        match body {
            b"" | b"+ACK" | b"+OK" => Self::Ack,
            b"+WPI" => Self::InProgress,
            [b'+', b'N', b'X', b'T', request @ ..] => Self::AckAndPull(request.trim_ascii()),
            [b'-', b'N', b'A', b'K', delay @ ..] => Self::Nak { delay: nak_delay(delay) },
            [b'+', b'T', b'E', b'R', b'M', ..] => Self::Terminate,
            _ => Self::Ignored,
        }
    }
}

/// A delay that the server cannot read makes a plain NAK.
fn nak_delay(text: &[u8]) -> Option<Duration> {
    #[derive(Deserialize)]
    struct Options {
        delay: i64,
    }
    let delay = match text.trim_ascii() {
        [] => return None,
        json @ [b'{', ..] => {
            SignedDuration::from_nanos(serde_json::from_slice::<Options>(json).ok()?.delay)
        }
        text => std::str::from_utf8(text).ok()?.parse().ok()?,
    };
    delay.is_positive().then(|| delay.unsigned_abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NUMBERS: Numbers =
        Numbers { count: 2, stream_sequence: 30, consumer_sequence: 41, pending: 5 };

    #[test]
    fn reads_both_forms() {
        for (subject, domain, is_long) in [
            ("$JS.ACK.S.c.2.30.41.1767607200000000000.5", None, false),
            ("$JS.ACK._.hash.S.c.2.30.41.1767607200000000000.5", None, true),
            ("$JS.ACK.hub.hash.S.c.2.30.41.1767607200000000000.5.extra", Some(&b"hub"[..]), true),
        ] {
            let ack = AckSubject::parse(subject.as_bytes()).unwrap();
            let route = ack.route;
            assert_eq!((route.stream(), route.consumer()), (&b"S"[..], &b"c"[..]));
            assert_eq!((route.domain(), route.is_long(), ack.numbers), (domain, is_long, NUMBERS));
            assert_eq!(AckSubject::parse_along(subject.as_bytes(), route.as_bytes()), Some(ack));
            assert_eq!(AckSubject::parse_along(subject.as_bytes(), b"S.d."), None);
        }
    }

    #[test]
    fn refuses_what_is_malformed() {
        for subject in [
            "$JS.ACK.",
            "$JS.ACK.S.c.1.1.1.1",
            "$JS.ACK.x.S.c.1.1.1.1.0",
            "$JS.ACK.S.c.1.1x.1.1.0",
            "$JS.ACK.S.c.1..1.1.0",
            "$JS.ACK.S.c.1.99999999999999999999.1.1.0",
        ] {
            assert_eq!(AckSubject::parse(subject.as_bytes()), None, "{subject}");
        }
    }

    #[test]
    fn a_number_is_read_as_the_standard_library_reads_it() {
        let mut rng = fastrand::Rng::with_seed(19);
        for _ in 0..20_000 {
            let mut token = Vec::from_iter((0..rng.usize(..22)).map(|_| rng.u8(b'0'..=b'9')));
            if let Some(byte) = token.get_mut(rng.usize(..60)) {
                *byte = rng.u8(..);
            }
            let text = [&token[..], [&b""[..], b".", b".12345678"][rng.usize(..3)]].concat();
            let first = tokens(&text).next().unwrap();
            let is_number = first.len() < 20 && first.iter().all(u8::is_ascii_digit);
            let value =
                str::from_utf8(first).ok().filter(|_| is_number).and_then(|it| it.parse().ok());
            let rest = text.get(first.len() + 1..).unwrap_or_default();
            assert_eq!(take_number(&text), value.map(|value| (value, rest)), "{text:?}");
        }
    }

    #[test]
    fn reads_every_verb() {
        let nak = |millis: Option<u64>| AckBody::Nak { delay: millis.map(Duration::from_millis) };
        for (body, expected) in [
            ("", AckBody::Ack),
            ("+OK", AckBody::Ack),
            ("+NXT 5", AckBody::AckAndPull(b"5")),
            ("+TERM bad input", AckBody::Terminate),
            ("+WPI", AckBody::InProgress),
            ("-NAK", nak(None)),
            ("-NAK soon", nak(None)),
            ("-NAK 1m30s", nak(Some(90_000))),
            ("-NAK 1.5s", nak(Some(1500))),
            (r#"-NAK {"delay": 200000000}"#, nak(Some(200))),
            ("+ACK ", AckBody::Ignored),
        ] {
            assert_eq!(AckBody::parse(body.as_bytes()), expected, "{body}");
        }
    }
}
