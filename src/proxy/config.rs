//! What the proxy is asked to do.

use std::net::SocketAddr;
use std::time::Duration;

use super::protocol::Protocol;
use super::tls::TlsSettings;
use super::upstream::Upstream;

/// A listener and the servers behind it.
#[derive(Clone, Debug)]
pub struct Route {
    pub protocol: Protocol,
    pub listen: SocketAddr,
    pub upstreams: Vec<Upstream>,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub routes: Vec<Route>,
    /// Over all listeners together.
    pub max_connections: usize,
    /// For resolving a name, and again for each of its addresses.
    pub dial_timeout: Duration,
    /// How long a connection may stand still once the server has closed it.
    pub half_close_timeout: Duration,
    /// How long open connections are served once the proxy is told to stop.
    pub drain: Duration,
    /// Begin each NATS connection to the server with a PROXY header.
    pub proxy_protocol: bool,
    /// Remove the other nodes' addresses from every INFO on the NATS listener.
    pub hide_cluster_urls: bool,
    pub tls: TlsSettings,
}

impl Config {
    /// The memory that forwarding takes for one connection whose reader keeps up.
    pub fn connection_weight(&self) -> usize {
        if self.uses_tls() { 24 << 10 } else { 2 << 10 }
    }

    /// Whether the proxy may have to take part in a handshake.
    pub(super) fn uses_tls(&self) -> bool {
        let mut upstreams = self.routes.iter().flat_map(|route| &route.upstreams);
        self.tls.are_given() || upstreams.any(|upstream| upstream.tls == Some(true))
    }
}
