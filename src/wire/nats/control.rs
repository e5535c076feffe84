//! Control lines, read as tolerantly as nats-server reads them.

use memchr::memchr;
use nom::branch::alt;
use nom::bytes::streaming::{tag, tag_no_case};
use nom::character::streaming::one_of;
use nom::combinator::value;
use nom::sequence::terminated;
use nom::{IResult, Parser};

use super::{BODY_PREFIX, CRLF, MAX_BODY, MAX_HEADERS, SMALL_PAYLOAD};
use super::{Head, Headers, Message, Op, link, usual};
use crate::wire::framer::{Grammar, LINE_TOO_LONG, MAX_LINE, Need, Shape, Stop};
use crate::wire::{Frame, Side, Unreadable, Visitor};

const BAD_SIZE: Unreadable = Unreadable::Malformed("a size that is not a number of 1 to 9 digits");

pub struct Nats;

impl Grammar for Nats {
    /// A message's headers and body are still empty here.
    type Head<'a> = Op<'a>;

    const TRAILER: &'static [u8] = CRLF;

    #[inline(always)]
    fn shortcut<'a>(
        from: Side,
        start: u64,
        input: &'a [u8],
        visitor: &mut impl Visitor,
    ) -> Option<&'a [u8]> {
        usual::emit(from, start, input, visitor)
    }

    fn head(input: &[u8]) -> Result<(Op<'_>, Shape), Stop> {
        let (rest, verb) = any_verb(input)?;
        let newline = memchr(b'\n', rest);
        let before_newline = input.len() - rest.len() + newline.unwrap_or(rest.len());
        if before_newline >= MAX_LINE {
            return Err(LINE_TOO_LONG.into());
        }
        let arguments = &rest[..newline.ok_or(Stop::Incomplete(Need::RestOfLine))?];
        let op = operation(verb, arguments)?;
        let head = before_newline + 1;
        let whole = match &op {
            Op::Pub(message) | Op::Msg(message) => head + message.head.total_size + CRLF.len(),
            _ => head,
        };
        Ok((op, Shape { head, whole }))
    }

    fn keep(from: Side, op: &Op<'_>, visitor: &mut impl Visitor) -> usize {
        let (Op::Pub(Message { head, .. }) | Op::Msg(Message { head, .. })) = op else { return 0 };
        if head.total_size <= SMALL_PAYLOAD
            || (head.body_size() <= MAX_BODY && visitor.wants_body(from, head))
        {
            head.total_size
        } else {
            head.total_size.min(head.header_size + BODY_PREFIX)
        }
    }

    fn frame<'a>(mut op: Self::Head<'a>, kept: &'a [u8]) -> Option<Frame<'a>> {
        if let Op::Pub(message) | Op::Msg(message) = &mut op {
            let (headers, body) = kept.split_at_checked(message.head.header_size)?;
            message.headers = Headers::new(headers);
            message.body = body;
        }
        Some(Frame::Nats(op))
    }
}

#[derive(Clone, Copy)]
enum Verb {
    Pub { headers: bool },
    Msg { headers: bool },
    Sub,
    Unsub,
    Info,
    Connect,
    Ping,
    Pong,
    Ok,
    Err,
}

fn verb(input: &[u8]) -> IResult<&[u8], Verb> {
    let spaced = |name| terminated(tag_no_case(name), one_of(" \t"));
    alt((
        value(Verb::Sub, spaced("SUB")),
        value(Verb::Unsub, spaced("UNSUB")),
        value(Verb::Ping, tag_no_case("PING")),
        value(Verb::Pong, tag_no_case("PONG")),
        value(Verb::Ok, tag_no_case("+OK")),
        value(Verb::Pub { headers: false }, spaced("PUB")),
        value(Verb::Pub { headers: true }, spaced("HPUB")),
        value(Verb::Msg { headers: false }, spaced("MSG")),
        value(Verb::Msg { headers: true }, spaced("HMSG")),
        value(Verb::Info, tag_no_case("INFO")),
        value(Verb::Connect, tag_no_case("CONNECT")),
        value(Verb::Err, spaced("-ERR")),
    ))
    .parse(input)
}

/// A verb in any spelling, or else what stands in its place.
fn any_verb(input: &[u8]) -> Result<(&[u8], Verb), Stop> {
    let tls_handshake = value(Unreadable::Tls, tag(&b"\x16\x03"[..]));
    let foreign = alt((tls_handshake, link::marker.map(Unreadable::Link)));
    match alt((verb.map(Ok), foreign.map(Err))).parse(input) {
        Ok((rest, verb)) => Ok((rest, verb?)),
        Err(nom::Err::Incomplete(_)) => Err(Stop::Incomplete(Need::Bytes(1))),
        Err(_) => Err(Unreadable::UnknownProtocol.into()),
    }
}

fn operation(verb: Verb, arguments: &[u8]) -> Result<Op<'_>, Unreadable> {
    match verb {
        Verb::Pub { headers } => message(arguments, false, headers).map(Op::Pub),
        Verb::Msg { headers } => message(arguments, true, headers).map(Op::Msg),
        Verb::Sub => subscribe(arguments),
        Verb::Unsub => unsubscribe(arguments),
        Verb::Info => link::refuse_info(arguments.trim_ascii()).map(Op::Info),
        Verb::Connect => link::refuse_connect(arguments.trim_ascii()).map(Op::Connect),
        Verb::Ping => Ok(Op::Ping),
        Verb::Pong => Ok(Op::Pong),
        Verb::Ok => Ok(Op::Ok),
        Verb::Err => Ok(Op::Err(unquoted(arguments.trim_ascii()))),
    }
}

/// `subject [sid] [reply] [header-size] total-size`. The sizes are taken from the end, which
/// leaves no doubt about the reply.
fn message(arguments: &[u8], has_sid: bool, has_headers: bool) -> Result<Message<'_>, Unreadable> {
    let (names, total_size) = last_size(arguments)?;
    let (names, header_size) = if has_headers { last_size(names)? } else { (names, 0) };
    if header_size > total_size {
        return Err(Unreadable::Malformed("a header size above the message's total size"));
    }
    if header_size > MAX_HEADERS {
        return Err(Unreadable::OverLimit("a header block above 1 MiB"));
    }
    let bad_arguments = Unreadable::Arguments(if has_sid { "MSG" } else { "PUB" });
    let mut names = fields(names);
    let subject = names.next().ok_or(bad_arguments)?;
    let sid = if has_sid { names.next().ok_or(bad_arguments)? } else { &[] };
    let reply = names.next();
    if names.next().is_some() {
        return Err(bad_arguments);
    }
    let head = Head { subject, sid, reply, header_size, total_size };
    Ok(Message { head, headers: Headers::default(), body: &[] })
}

fn subscribe(arguments: &[u8]) -> Result<Op<'_>, Unreadable> {
    let mut fields = fields(arguments);
    match [(); 4].map(|()| fields.next()) {
        [Some(subject), Some(sid), None, _] => Ok(Op::Sub { subject, queue: None, sid }),
        [Some(subject), queue, Some(sid), None] => Ok(Op::Sub { subject, queue, sid }),
        _ => Err(Unreadable::Arguments("SUB")),
    }
}

fn unsubscribe(arguments: &[u8]) -> Result<Op<'_>, Unreadable> {
    let mut fields = fields(arguments);
    let [Some(sid), max, None] = [(); 3].map(|()| fields.next()) else {
        return Err(Unreadable::Arguments("UNSUB"));
    };
    // The server takes a count that it cannot read as no count.
    let max = max.and_then(|max| last_size(max).ok()).map(|(_, max)| max as u64);
    Ok(Op::Unsub { sid, max })
}

fn unquoted(text: &[u8]) -> &[u8] {
    match text {
        [b'\'', inner @ .., b'\''] => inner,
        _ => text,
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

/// The size that ends `line`, and what comes before it.
fn last_size(mut line: &[u8]) -> Result<(&[u8], usize), Unreadable> {
    while let [rest @ .., last] = line
        && is_blank(*last)
    {
        line = rest;
    }
    let (mut size, mut weight) = (0, 1);
    while let [rest @ .., digit @ b'0'..=b'9'] = line
        && weight < 1_000_000_000
    {
        size += usize::from(digit - b'0') * weight;
        weight *= 10;
        line = rest;
    }
    match line {
        _ if weight == 1 => Err(BAD_SIZE),
        [] => Ok((line, size)),
        [rest @ .., last] if is_blank(*last) => Ok((rest, size)),
        _ => Err(BAD_SIZE),
    }
}

/// The blank-separated fields of a line.
fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| is_blank(*byte)).filter(|field| !field.is_empty())
}
