//! Parsers over borrowed bytes. Nothing here knows of sockets, clocks or rules.

pub mod class;
mod decoder;
mod frame;
mod framer;
pub mod greeting;
pub mod handshake;
pub mod jetstream;
pub mod mqtt;
pub mod nats;
pub mod proxy_header;
pub mod secret;
pub mod sniff;
pub mod stan;
mod streams;
pub mod subject;
#[cfg(test)]
mod tests;
pub mod tls;
pub mod trace_context;
mod unreadable;
pub mod websocket;

use std::fmt;

use serde::Serialize;

pub use decoder::Decoder;
pub use frame::{Frame, Visitor};
pub use unreadable::{LinkKind, Unreadable};

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Client,
    Server,
}

impl Side {
    pub fn opposite(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Client => "client",
            Self::Server => "server",
        })
    }
}
