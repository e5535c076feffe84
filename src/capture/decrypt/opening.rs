//! Watches the first bytes of a connection for the start of TLS.

use nom::Offset;

use super::record::HANDSHAKE;
use super::summary::Outcome;
use crate::analyzer::Side;
use crate::wire::{proxy_header, sniff, tls};

/// How many reads may show neither TLS nor plaintext, where the start was not seen.
const PATIENCE: u16 = 256;

pub enum Opening {
    /// The client has sent nothing but this, which may be the start of a PROXY header.
    FromStart(Vec<u8>),
    /// The client's first bytes may have been missed.
    Midway { is_older: bool, reads_left: u16 },
}

/// What a read shows.
pub enum Sign {
    None,
    Plain,
    /// The ClientHello begins at this offset.
    HelloAt(usize),
    Undecryptable(Outcome),
}

impl Opening {
    pub fn new(from_start: bool) -> Self {
        match from_start {
            true => Self::FromStart(Vec::new()),
            false => Self::Midway { is_older: true, reads_left: PATIENCE },
        }
    }

    pub fn gap(&mut self, from: Side) {
        if from == Side::Client && matches!(self, Self::FromStart(_)) {
            *self = Self::Midway { is_older: false, reads_left: PATIENCE };
        }
    }

    pub fn read(&mut self, from: Side, bytes: &[u8]) -> Sign {
        match self {
            Self::FromStart(_) if from == Side::Server => Sign::None,
            Self::FromStart(header) => after_proxy_header(header, bytes),
            Self::Midway { is_older, .. } if tls::starts_record(bytes) => match bytes {
                [HANDSHAKE, ..] if from == Side::Client => Sign::HelloAt(0),
                _ if *is_older => Sign::Undecryptable(Outcome::OlderThanCapture),
                _ => Sign::Undecryptable(Outcome::HelloMissing),
            },
            Self::Midway { reads_left, .. } => {
                *reads_left -= 1;
                let may_precede_tls =
                    bytes.starts_with(b"INFO") || proxy_header::parse(bytes).is_ok();
                let is_plain = !may_precede_tls && sniff::sender(bytes).is_some();
                if is_plain || *reads_left == 0 { Sign::Plain } else { Sign::None }
            }
        }
    }
}

/// Looks at the client's first byte that is no part of a PROXY header.
fn after_proxy_header(header: &mut Vec<u8>, read: &[u8]) -> Sign {
    let earlier = header.len();
    header.extend_from_slice(read);
    let start = match proxy_header::parse(header) {
        Ok((rest, _)) => header.offset(rest),
        Err(nom::Err::Incomplete(_)) => return Sign::None,
        Err(_) => 0,
    };
    match (header.get(start), start.checked_sub(earlier)) {
        (None, _) => Sign::None,
        (Some(&HANDSHAKE), Some(offset)) => Sign::HelloAt(offset),
        _ => Sign::Plain,
    }
}
