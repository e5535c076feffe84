//! What the analyzer is told, by a proxy or by a capture.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::grounds::Description;
use crate::time::Time;
use crate::track::base::client::ConnectionId;
use crate::track::base::dial::FailedDial;
use crate::track::base::ending::Ending;
use crate::track::base::lookup::LookedUp;
use crate::wire::Side;

/// A connection that has come into view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opened {
    pub id: ConnectionId,
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// False when a capture joins the connection midway.
    pub from_start: bool,
}

/// Something that happened on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input<'a> {
    /// The next bytes that a side sent; plaintext where the proxy ends TLS.
    Bytes {
        from: Side,
        bytes: &'a [u8],
    },
    /// Bytes that were sent but not seen, and how many if that is known.
    Gap {
        from: Side,
        length: Option<u64>,
    },
    /// A side stopped taking bytes: a write that would block, or a zero TCP window.
    Blocked {
        reader: Side,
    },
    Unblocked {
        reader: Side,
    },
    /// Bytes sent at `since` have drawn no packet from the other side, not even a TCP ack. Either
    /// the path or the capture has stopped, so silence means nothing until [`CameBack`](Self::CameBack).
    WentDark {
        since: Time,
    },
    CameBack,
    /// A side closed. After a FIN, the other side's close follows separately.
    Closed {
        by: Side,
        how: Ending,
    },
    /// The proxy's TLS handshake with a side failed.
    TlsFailed {
        with: Side,
        reason: &'a str,
    },
    /// The server closed on the proxy's PROXY header alone, with this `-ERR` if it sent one.
    ProxyHeaderRefused {
        error: Option<&'a str>,
    },
    /// It belongs to no connection, so its record has [`NO_CONNECTION`].
    Aside(&'a Aside),
    /// Time has reached the deadline that the connection asked for.
    Tick,
}

/// What happened outside any connection. Our own captures store it in this form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Aside {
    FailedDial(FailedDial),
    LookedUp(Arc<LookedUp>),
    Described(Description),
}

impl Aside {
    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::FailedDial(dial) => {
                    dial.attempts.iter().map(|it| size_of_val(it) + it.host.len()).sum()
                }
                Self::LookedUp(looked_up) => looked_up.weight(),
                Self::Described(description) => description.info.len(),
            }
    }
}

pub const NO_CONNECTION: ConnectionId = ConnectionId::MAX;

/// One step in the life of a recorded connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<'a> {
    Open(Opened),
    Input(Input<'a>),
    /// Nothing more will be seen of it, whether or not it closed.
    Finish,
}

/// A step, with its connection and its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub time: Time,
    pub connection: ConnectionId,
    pub step: Step<'a>,
}

impl<'a> Record<'a> {
    pub fn aside(time: Time, aside: &'a Aside) -> Self {
        Self { time, connection: NO_CONNECTION, step: Step::Input(Input::Aside(aside)) }
    }
}
