//! Fast-ingest batches, which are steered by their reply subjects.

use serde::Deserialize;

use super::reply::ApiError;
use crate::wire::subject::{number, tokens};

/// `<inbox>.<id>.<flow>.<ok|fail>.<sequence>.<operation>.$FI`
#[derive(Debug, PartialEq, Eq)]
pub struct FastReply<'a> {
    pub id: &'a [u8],
    pub sequence: u64,
    /// In `fail` mode, a gap or an error ends the batch.
    pub stops_at_fault: bool,
    pub is_start: bool,
    /// It asks for an ack and carries no message.
    pub is_ping: bool,
}

impl<'a> FastReply<'a> {
    #[inline]
    pub fn parse(subject: &'a [u8]) -> Option<Self> {
        let mut tokens = tokens(subject.strip_suffix(b".$FI")?).rev();
        let (operation, sequence, mode) = (tokens.next()?, number(tokens.next()?)?, tokens.next()?);
        Some(Self {
            id: tokens.nth(1)?,
            sequence,
            stops_at_fault: mode == b"fail",
            is_start: operation == b"0",
            is_ping: operation == b"4",
        })
    }
}

/// A fault that the server reports in the middle of a batch. `seq` counts within the batch.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum FastFault {
    Gap { seq: u64 },
    Err { seq: u64, error: ApiError },
}
