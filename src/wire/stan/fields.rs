//! A STAN message of unknown type as numbered fields, with the place of each in the body.

use std::ops::Range;

use prost::encoding::{WireType, decode_key, decode_varint};
use smallvec::SmallVec;

/// No STAN message has a higher field number.
const LAST_FIELD: u32 = 12;

enum Value {
    Number(u64),
    Bytes(Range<usize>),
}

pub struct Fields<'a> {
    body: &'a [u8],
    values: SmallVec<[(u32, Value); LAST_FIELD as usize]>,
}

impl<'a> Fields<'a> {
    /// Only what STAN could have written: numbers and strings, in rising order.
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut fields = Self { body, values: SmallVec::new() };
        let mut rest = body;
        while !rest.is_empty() {
            let (tag, kind) = decode_key(&mut rest).ok()?;
            if tag > LAST_FIELD || fields.values.last().is_some_and(|&(last, _)| last >= tag) {
                return None;
            }
            let number = decode_varint(&mut rest).ok()?;
            let start = body.len() - rest.len();
            fields.values.push(match kind {
                WireType::Varint => (tag, Value::Number(number)),
                WireType::LengthDelimited => {
                    rest = rest.get(usize::try_from(number).ok()?..)?;
                    (tag, Value::Bytes(start..body.len() - rest.len()))
                }
                _ => return None,
            });
        }
        (!fields.values.is_empty()).then_some(fields)
    }

    pub fn number(&self, wanted: u32) -> Option<u64> {
        self.values.iter().find_map(|field| match field {
            (tag, Value::Number(number)) if *tag == wanted => Some(*number),
            _ => None,
        })
    }

    pub fn bytes(&self, wanted: u32) -> Option<&'a [u8]> {
        self.values.iter().find_map(|field| match field {
            (tag, Value::Bytes(range)) if *tag == wanted => self.body.get(range.clone()),
            _ => None,
        })
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    /// The number of each string, and where it is.
    pub fn strings(&self) -> impl Iterator<Item = (u32, Range<usize>)> {
        self.values.iter().filter_map(|field| match field {
            (tag, Value::Bytes(range)) => Some((*tag, range.clone())),
            (_, Value::Number(_)) => None,
        })
    }
}
