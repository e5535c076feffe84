//! MQTT 3.1.1, the version that nats-server speaks, and enough of 3.1 and 5 to name them.

mod parse;
mod topic;

use std::ops::Range;

pub(super) use parse::{Mqtt, is_whole_packets, starts_with_connect};
pub use topic::subject_of;

/// The largest packet, not counting a PUBLISH's payload. CONNECT's five fields fit at their longest.
pub const MAX_PACKET: usize = 512 << 10;

/// The protocol level of MQTT 3.1.1. That of 3.1 is 3, and that of MQTT 5 is 5.
pub const LEVEL_3_1_1: u8 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    Connect(Connect<'a>),
    ConnAck {
        session_present: bool,
        return_code: u8,
    },
    Publish(Publish<'a>),
    PubAck {
        id: u16,
    },
    PubRec {
        id: u16,
    },
    PubRel {
        id: u16,
    },
    PubComp {
        id: u16,
    },
    Subscribe {
        id: u16,
        filters: Vec<Filter<'a>>,
    },
    /// For each filter, the QoS granted, or 0x80 for a refusal.
    SubAck {
        id: u16,
        return_codes: &'a [u8],
    },
    Unsubscribe {
        id: u16,
        topics: Vec<&'a [u8]>,
    },
    UnsubAck {
        id: u16,
    },
    PingReq,
    PingResp,
    Disconnect,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connect<'a> {
    /// `MQTT`, or `MQIsdp` in version 3.1.
    pub protocol_name: &'a [u8],
    pub protocol_level: u8,
    pub clean_session: bool,
    /// A will QoS or will retain is set, but there is no will.
    pub has_stray_will_flags: bool,
    pub has_reserved_flag: bool,
    /// In seconds; zero turns it off.
    pub keep_alive: u16,
    /// MQTT 5's properties, which may hold authentication data.
    pub properties: Option<Field<'a>>,
    pub client_id: &'a [u8],
    /// Where it lies, as for a [`Field`].
    pub client_id_range: Range<usize>,
    pub will: Option<Will<'a>>,
    pub user: Option<Field<'a>>,
    pub password: Option<Field<'a>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Will<'a> {
    pub topic: &'a [u8],
    pub message: Field<'a>,
    pub qos: u8,
    pub retain: bool,
}

/// A value that a capture may have to mask.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub value: &'a [u8],
    /// Where the value lies, counted from the packet's first byte.
    pub range: Range<usize>,
}

/// A PUBLISH, whose payload is the last `payload_size` bytes of its span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Publish<'a> {
    pub topic: &'a [u8],
    /// Absent at QoS 0.
    pub id: Option<u16>,
    pub qos: u8,
    pub duplicate: bool,
    pub retain: bool,
    pub payload_size: usize,
    /// Its beginning, if the visitor wants it.
    pub payload: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter<'a> {
    pub topic: &'a [u8],
    pub qos: u8,
}
