//! A delivery and its ack, in the terms that JetStream and NATS Streaming have in common.

use crate::wire::nats::Headers;

pub struct Delivery<'a> {
    pub sequence: u64,
    /// As the server counts, this delivery included.
    pub count: u64,
    /// Grows by one with each delivery to any client, where the protocol has such a number.
    pub number: Option<u64>,
    /// Messages that have yet to be delivered, or zero if the protocol does not say.
    pub waiting: u64,
    pub headers: Headers<'a>,
}

#[derive(Clone, Copy)]
pub struct ClientAck {
    pub sequence: u64,
    /// Which delivery it answers. NATS Streaming does not say.
    pub count: Option<u64>,
    pub kind: AckKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AckKind {
    Ack,
    Terminate,
    Nak { is_delayed: bool },
    InProgress,
    Ignored,
}

impl AckKind {
    pub fn settles(self) -> bool {
        matches!(self, Self::Ack | Self::Terminate)
    }
}
