//! What proxies publish. It is a public format, which docs/collect.md describes.
//!
//! Times are nanoseconds since the Unix epoch, by the proxy's own clock.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::analyzer::{ConnectionId, Ending, Input, Opened, Side};
use crate::time::Time;

const MAGIC: &[u8] = b"NSLR";
/// New fields and kinds of record keep the version, since readers skip them.
const VERSION: u8 = 1;
/// The most that a block's records may take once they are decompressed.
pub const LARGEST_BLOCK: usize = 2 << 20;

/// One message in the stream.
#[derive(Clone, PartialEq, Message)]
pub struct Batch {
    /// Random, and new at each start of a proxy.
    #[prost(fixed64, tag = 1)]
    pub run: u64,
    #[prost(string, tag = 2)]
    pub instance: String,
    /// The proxy's IP address, as the bus sees it.
    #[prost(string, tag = 3)]
    pub host: String,
    /// Equal for proxies that hash with the same key.
    #[prost(fixed32, tag = 4)]
    pub key_id: u32,
    #[prost(fixed64, tag = 5)]
    pub sent: u64,
    /// Of the latest batch that the bus acknowledged.
    #[prost(message, optional, tag = 6)]
    pub previous: Option<RoundTrip>,
    #[prost(message, repeated, tag = 7)]
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct RoundTrip {
    #[prost(fixed64, tag = 1)]
    pub sent: u64,
    #[prost(fixed64, tag = 2)]
    pub acknowledged: u64,
}

/// All that a proxy saw in one period, which may be nothing.
#[derive(Clone, PartialEq, Message)]
pub struct Block {
    /// Counts up from 0. A number is skipped where records were dropped.
    #[prost(uint64, tag = 1)]
    pub number: u64,
    #[prost(fixed64, tag = 2)]
    pub since: u64,
    #[prost(fixed64, tag = 3)]
    pub until: u64,
    /// Length-delimited [`Record`]s, as an LZ4 block behind its size.
    #[prost(bytes = "bytes", tag = 4)]
    pub records: Bytes,
    /// The accounts that handshakes have named, by connection.
    #[prost(btree_map = "uint64, string", tag = 5)]
    pub accounts: BTreeMap<ConnectionId, String>,
    /// The proxy has stopped.
    #[prost(bool, tag = 6)]
    pub is_last: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    /// Since the record before it, or since the start of the block.
    #[prost(sint64, tag = 1)]
    pub elapsed: i64,
    #[prost(uint64, tag = 2)]
    pub connection: ConnectionId,
    #[prost(enumeration = "Kind", tag = 3)]
    pub kind: i32,
    /// The side that it is about.
    #[prost(bool, tag = 4)]
    pub is_server: bool,
    #[prost(bytes = "bytes", tag = 5)]
    pub data: Bytes,
    /// Of a preamble. Their times count from this record's.
    #[prost(message, repeated, tag = 6)]
    pub earlier: Vec<Record>,
    /// Of a census.
    #[prost(uint64, repeated, tag = 7)]
    pub open: Vec<ConnectionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Kind {
    Bytes = 0,
    /// Its data is the client's address, a space and the server's.
    Open = 1,
    /// Bytes that could not be masked, and were left out.
    Gap = 2,
    Blocked = 3,
    Unblocked = 4,
    Fin = 5,
    Reset = 6,
    Finish = 7,
    /// Repeats an open connection's start, subscriptions and configurations.
    Preamble = 8,
    /// Lists the open connections.
    Census = 9,
    /// A failed dial or handshake, as captures store it.
    Aside = 10,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is in version {0} of the format, and this natsleuth reads version {VERSION}")]
    Version(u8),
    #[error("it is not a batch of natsleuth's records")]
    Malformed,
}

impl Batch {
    pub fn write(&self) -> Bytes {
        [MAGIC, &[VERSION], &self.encode_to_vec()].concat().into()
    }

    pub fn read(message: &[u8]) -> Result<Self, Unreadable> {
        match message.strip_prefix(MAGIC) {
            Some([VERSION, rest @ ..]) => Self::decode(rest).map_err(|_| Unreadable::Malformed),
            Some([version, ..]) => Err(Unreadable::Version(*version)),
            _ => Err(Unreadable::Malformed),
        }
    }
}

impl Block {
    pub fn compress(records: &[u8]) -> Bytes {
        // The compressor's buffer is as large as its input.
        Bytes::copy_from_slice(&lz4_flex::compress_prepend_size(records))
    }

    /// Of its records, decompressed.
    pub fn size(&self) -> usize {
        lz4_flex::block::uncompressed_size(&self.records).map_or(0, |(size, _)| size)
    }

    pub fn decompress(&self) -> Option<Bytes> {
        let records = (self.size() <= LARGEST_BLOCK).then_some(&self.records)?;
        lz4_flex::decompress_size_prepended(records).ok().map(Bytes::from)
    }

    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        let accounts = self.accounts.values().map(|name| 2 * size_of_val(name) + name.len());
        size_of::<Self>() + self.records.len() + accounts.sum::<usize>()
    }
}

impl Record {
    pub fn new(connection: ConnectionId, kind: Kind) -> Self {
        Self { connection, kind: kind.into(), ..Self::default() }
    }

    pub fn of_side(connection: ConnectionId, kind: Kind, side: Side) -> Self {
        Self { is_server: side == Side::Server, ..Self::new(connection, kind) }
    }

    pub fn of_opening(Opened { id, client, server, .. }: Opened) -> Self {
        Self { data: format!("{client} {server}").into(), ..Self::new(id, Kind::Open) }
    }

    /// Dates it `time`, where times count from `base`.
    pub fn at(self, time: Time, base: Time) -> Self {
        Self { elapsed: time.unix_nanos().wrapping_sub(base.unix_nanos()).cast_signed(), ..self }
    }

    pub fn time(&self, base: Time) -> Time {
        base.shifted(self.elapsed)
    }

    /// `None` for a kind that a later release has added.
    pub fn known_kind(&self) -> Option<Kind> {
        Kind::try_from(self.kind).ok()
    }

    pub fn opening(&self) -> Option<Opened> {
        let (client, server) = str::from_utf8(&self.data).ok()?.split_once(' ')?;
        let (client, server) = (client.parse().ok()?, server.parse().ok()?);
        Some(Opened { id: self.connection, client, server, from_start: true })
    }

    pub fn input(&self) -> Option<Input<'_>> {
        let side = if self.is_server { Side::Server } else { Side::Client };
        Some(match self.known_kind()? {
            Kind::Bytes => Input::Bytes { from: side, bytes: &self.data },
            Kind::Gap => Input::Gap { from: side, length: None },
            Kind::Blocked => Input::Blocked { reader: side },
            Kind::Unblocked => Input::Unblocked { reader: side },
            Kind::Fin => Input::Closed { by: side, how: Ending::Fin },
            Kind::Reset => Input::Closed { by: side, how: Ending::Reset },
            Kind::Open | Kind::Finish | Kind::Preamble | Kind::Census | Kind::Aside => return None,
        })
    }
}
