//! Traffic whose secrets are gone, on its way to a file.

use bytes::Bytes;

use crate::analyzer::{ConnectionId, Ending, Opened, Side};
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct Event {
    pub time: Time,
    pub connection: ConnectionId,
    pub what: What,
}

#[derive(Clone, Debug)]
pub enum What {
    Open(Opened),
    /// What the client calls itself, for filters.
    Identified {
        name: Option<String>,
        /// Its user, by each name that it has.
        users: Vec<String>,
    },
    Data {
        from: Side,
        bytes: Bytes,
        role: Role,
    },
    LeftOut {
        from: Side,
        why: Omission,
    },
    Window {
        reader: Side,
        blocked: bool,
    },
    Closed {
        by: Side,
        how: Ending,
    },
    Finish,
    /// Encoded. It needs no connection.
    Aside(Bytes),
}

/// What some bytes mean to a file that starts after them. All but `Traffic` are whole operations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Traffic,
    Handshake,
    Subscribe {
        id: Box<[u8]>,
    },
    Unsubscribe {
        id: Box<[u8]>,
    },
    /// A request whose answer, at `inbox`, will hold a configuration.
    Question {
        inbox: Box<[u8]>,
        about: Asset,
    },
    Answer {
        inbox: Box<[u8]>,
    },
}

/// A stream, or one of its consumers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Asset {
    pub stream: String,
    pub consumer: Option<String>,
}

/// Why a file lacks some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omission {
    /// They were missing from the input, or the writer fell behind.
    Unseen,
    Unparsed,
    DiskFailed,
    /// They came before what the file covers.
    Earlier,
}

impl Omission {
    /// How the comment starts on a packet that stands for such bytes.
    pub const MARK: &str = "natsleuth left bytes out here";

    pub fn comment(self) -> String {
        let reason = match self {
            Self::Unseen => "they were lost before they could be written",
            Self::Unparsed => "they could not be parsed, so secrets in them could not be masked",
            Self::DiskFailed => "the disk did not take them",
            Self::Earlier => "this connection's packets so far repeat only what identifies it",
        };
        format!("{}: {reason}", Self::MARK)
    }
}

impl Event {
    /// The memory that it takes, which is also about what it takes in a file.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + if let What::Data { bytes, .. } | What::Aside(bytes) = &self.what {
                bytes.len()
            } else {
                0
            }
    }

    pub fn is_handshake(&self) -> bool {
        matches!(self.what, What::Data { role: Role::Handshake, .. })
    }

    /// Says that both sides of a connection sent more than is shown.
    pub fn both_left_out(time: Time, connection: ConnectionId, why: Omission) -> [Self; 2] {
        [Side::Client, Side::Server].map(|from| Self {
            time,
            connection,
            what: What::LeftOut { from, why },
        })
    }
}
