//! Why the decoder gives up on a connection.

use std::fmt;

/// Why a connection cannot be read any further. The texts never quote the traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Tls,
    Link(LinkKind),
    UnknownProtocol,
    /// What was wrong, as a noun phrase: "a payload that is not followed by CRLF".
    Malformed(&'static str),
    /// This operation has too many or too few arguments.
    Arguments(&'static str),
    /// The server answered a WebSocket upgrade with this HTTP status.
    UpgradeRefused(u16),
    /// The server answered a WebSocket upgrade by saying that the port speaks TLS.
    TlsExpected,
    /// What was too large, as a noun phrase: "a control line above 1 MiB".
    OverLimit(&'static str),
}

/// A connection between two servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkKind {
    Leaf,
    Route,
    Gateway,
}

impl fmt::Display for LinkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Leaf => "leaf node",
            Self::Route => "route",
            Self::Gateway => "gateway",
        })
    }
}
