//! Attempts to connect to a server that failed.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// One client's way to a server, on which at least one attempt failed. Captures store it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedDial {
    pub client: SocketAddr,
    /// One for each server that failed, in the order in which they were tried.
    pub attempts: Vec<Attempt>,
    pub outcome: DialOutcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// As it was named: an upstream's host, or the address in a capture.
    pub host: String,
    pub port: u16,
    /// The last that was tried. `None` where the name did not resolve.
    pub address: Option<SocketAddr>,
    pub failure: DialFailure,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DialFailure {
    Refused,
    TimedOut,
    Unresolved,
    /// It accepted the connection and did not answer. `was_prompted` if it had been sent anything.
    Silent {
        was_prompted: bool,
    },
    /// In the system's words, such as that there is no route.
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DialOutcome {
    /// The proxy reached another upstream, so the client noticed nothing.
    Rerouted,
    /// The proxy reached no upstream, and closed the client's connection.
    TurnedAway,
    /// The proxy took the client to an upstream that then stayed silent.
    LeftWaiting,
    /// The client's own dial, in a capture. It may have gone on to any other server.
    Unknown,
}

impl FailedDial {
    pub fn captured(client: SocketAddr, server: SocketAddr, failure: DialFailure) -> Self {
        let (host, port) = (server.ip().to_string(), server.port());
        let attempts = vec![Attempt { host, port, address: Some(server), failure }];
        Self { client, attempts, outcome: DialOutcome::Unknown }
    }
}

impl Attempt {
    /// The server as `host:port`.
    pub fn target(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}
