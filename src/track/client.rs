//! Who is on a connection.

use std::net::SocketAddr;

use serde::Serialize;

pub type ConnectionId = u64;

/// A client as diagnoses name it. It holds no secret.
#[derive(Clone, Debug, Serialize)]
pub struct Client {
    pub connection: ConnectionId,
    pub address: SocketAddr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Language and version, as in `python3 2.17.0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}
