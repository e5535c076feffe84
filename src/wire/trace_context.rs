//! The trace id in a W3C `traceparent` header.

use std::fmt;

use serde::{Serialize, Serializer};

use super::nats::Headers;

const HEADER: &[u8] = b"traceparent";
/// Of a value of version 00: `00-`, the trace id, `-`, the parent id, `-` and the flags.
pub const TRACEPARENT_LENGTH: usize = 55;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceId([u8; 16]);

impl TraceId {
    /// From the first valid `traceparent`.
    #[inline]
    pub fn of(headers: Headers<'_>) -> Option<Self> {
        if headers.block().len() < HEADER.len() + TRACEPARENT_LENGTH {
            return None;
        }
        headers.iter().find_map(|(name, value)| Self::in_header(name, value))
    }

    /// Libraries differ in the case of the name.
    #[inline]
    pub fn in_header(name: &[u8], value: &[u8]) -> Option<Self> {
        name.eq_ignore_ascii_case(HEADER).then(|| Self::parse(value.trim_ascii()))?
    }

    fn parse(value: &[u8]) -> Option<Self> {
        let (value, rest) = value.split_first_chunk::<TRACEPARENT_LENGTH>()?;
        let ([version], id) = (hex(&value[..2])?, hex::<16>(&value[3..35])?);
        let (parent, _flags) = (hex::<8>(&value[36..52])?, hex::<1>(&value[53..])?);
        // A later version may add fields.
        let ends_well = rest.first().is_none_or(|next| *next == b'-' && version != 0);
        let has_dashes = [value[2], value[35], value[52]] == [b'-'; 3];
        (ends_well && has_dashes && version != 0xff && id != [0; 16] && parent != [0; 8])
            .then_some(Self(id))
    }
}

/// The standard allows only lower case.
fn hex<const BYTES: usize>(digits: &[u8]) -> Option<[u8; BYTES]> {
    let value = |digit: u8| match digit {
        b'0'..=b'9' => Some(digit - b'0'),
        b'a'..=b'f' => Some(digit - b'a' + 10),
        _ => None,
    };
    let mut bytes = [0; BYTES];
    for (byte, [high, low]) in bytes.iter_mut().zip(digits.as_chunks().0) {
        *byte = value(*high)? << 4 | value(*low)?;
    }
    Some(bytes)
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Serialize for TraceId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_has_an_id() {
        const ID: &str = "0af7651916cd43dd8448eb211c80319c";
        let id_in = |line: String| {
            let block = format!("NATS/1.0\r\nA: b\r\n{line}\r\n\r\n");
            TraceId::of(Headers::new(block.as_bytes())).map(|id| id.to_string())
        };
        let valid = format!("traceparent: 00-{ID}-00000000000000a1-01");
        for (from, to, is_valid) in [
            ("traceparent", "TraceParent", true),
            (": ", ":", true),
            ("-01", "-00 ", true),
            (": 00", ": 01", true),
            ("traceparent", "x-traceparent", false),
            (": 00", ": ff", false),
            (ID, &"0".repeat(32), false),
            (ID, &ID.to_uppercase(), false),
            (ID, &ID[1..], false),
            ("a1-", "00-", false),
            ("a1-", "a1_", false),
            ("-01", "-01-more", false),
            ("-01", "-é", false),
        ] {
            assert_eq!(id_in(valid.replace(from, to)).as_deref(), is_valid.then_some(ID), "{to}");
        }
        assert_eq!(id_in(valid.replace(": 00", ": 01") + "-more").as_deref(), Some(ID));
    }
}
