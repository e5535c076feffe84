//! Finds the start of an operation in bytes that begin anywhere.
//!
//! Payloads may hold text that looks like operations. So a start is believed only if it is
//! written as libraries write it, and if every operation from there to the end of the read is too.
//! Text in a payload fails that test at the latest where the payload's own CRLF comes.

use memchr::memchr;

use super::{CRLF, MAX_BODY, Nats, Op, link};
use crate::wire::framer::{Grammar, Stop};
use crate::wire::{LinkKind, Side, Unreadable};

/// The longest unfinished line that is carried over to the next read.
const MAX_CARRIED: usize = 16 << 10;

pub enum Search {
    Found(usize),
    /// Nothing before this offset can begin an operation.
    NotBefore(usize),
}

pub fn search(from: Side, bytes: &[u8]) -> Search {
    let mut start = 0;
    loop {
        let rest = &bytes[start..];
        let failed_at = match follow(from, rest, start == 0) {
            Chain::Holds => return Search::Found(start),
            Chain::Undecided if rest.len() <= MAX_CARRIED => return Search::NotBefore(start),
            Chain::Undecided => start,
            Chain::BreaksAt(offset) => start + offset,
        };
        match memchr(b'\n', &bytes[failed_at..]) {
            Some(newline) => start = failed_at + newline + 1,
            None => return Search::NotBefore(bytes.len()),
        }
    }
}

/// The kind of link that a read shows by how it begins.
pub fn link_kind(bytes: &[u8]) -> Option<LinkKind> {
    match Nats::head(bytes) {
        Err(Stop::Unreadable(Unreadable::Link(kind))) => match link::marker(bytes) {
            // So short a verb could begin any text.
            Ok((_, LinkKind::Gateway)) => None,
            _ => Some(kind),
        },
        _ => None,
    }
}

enum Chain {
    Holds,
    /// The first line is not whole yet.
    Undecided,
    BreaksAt(usize),
}

fn follow(from: Side, bytes: &[u8], starts_read: bool) -> Chain {
    let mut at = 0;
    loop {
        let rest = &bytes[at..];
        let (op, shape) = match Nats::head(rest) {
            Ok(parsed) => parsed,
            Err(Stop::Incomplete(_)) if at == 0 => return Chain::Undecided,
            Err(Stop::Incomplete(_)) => return Chain::Holds,
            Err(Stop::Unreadable(_)) => return Chain::BreaksAt(at),
        };
        let can_lead = match op {
            // Other protocols have these words too, and any text may end in them.
            Op::Ok => false,
            Op::Ping | Op::Pong => starts_read,
            _ => true,
        };
        if (at == 0 && !can_lead) || !is_typical(from, &op, &rest[..shape.head]) {
            return Chain::BreaksAt(at);
        }
        match rest.get(..shape.whole) {
            Some(frame) if frame.ends_with(CRLF) => at += shape.whole,
            Some(_) => return Chain::BreaksAt(at),
            None => return Chain::Holds,
        }
    }
}

/// Whether a library or a server, on this side, would write the line in this way.
fn is_typical(from: Side, op: &Op<'_>, line: &[u8]) -> bool {
    let Some(line) = line.strip_suffix(CRLF) else { return false };
    let is_object = |json: &[u8]| json.starts_with(b"{") && json.ends_with(b"}");
    let is_number = |sid: &[u8]| sid.iter().all(u8::is_ascii_digit);
    let well_formed = match (from, op) {
        (Side::Client, Op::Pub(message)) => message.body_size() <= MAX_BODY,
        // A link's HMSG has an account or a subject where a client's has the subject and the sid.
        (Side::Server, Op::Msg(message)) => {
            message.body_size() <= MAX_BODY && !message.head.sid.contains(&b'.')
        }
        (Side::Client, Op::Sub { sid, .. } | Op::Unsub { sid, .. }) => is_number(sid),
        (Side::Client, Op::Connect(json)) | (Side::Server, Op::Info(json)) => is_object(json),
        (Side::Server, Op::Err(_)) => line.ends_with(b"'"),
        (Side::Server, Op::Ok) => line.len() == "+OK".len(),
        (_, Op::Ping | Op::Pong) => line.len() == "PING".len(),
        _ => false,
    };
    well_formed
        && !line.iter().take(3).any(u8::is_ascii_lowercase)
        && !line.iter().any(u8::is_ascii_control)
}
