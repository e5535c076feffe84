//! What the proxy is asked to do.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use super::tls::TlsSettings;
use super::upstream::Upstream;

/// Which of the server's ports a listener stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Nats,
    Mqtt,
    WebSocket,
}

impl Protocol {
    /// How its `listen` and `upstream` flags begin.
    pub fn flag_prefix(self) -> &'static str {
        match self {
            Self::Nats => "--",
            Self::Mqtt => "--mqtt-",
            Self::WebSocket => "--ws-",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nats => "NATS",
            Self::Mqtt => "MQTT",
            Self::WebSocket => "WebSocket",
        })
    }
}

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
    /// How long open connections are served once the proxy is told to stop.
    pub drain: Duration,
    /// Begin each NATS connection to the server with a PROXY header.
    pub proxy_protocol: bool,
    /// Remove the other nodes' addresses from every INFO on the NATS listener.
    pub hide_cluster_urls: bool,
    pub tls: TlsSettings,
}

impl Config {
    /// Whether the proxy may have to take part in a handshake.
    pub(super) fn uses_tls(&self) -> bool {
        let mut upstreams = self.routes.iter().flat_map(|route| &route.upstreams);
        self.tls.are_given() || upstreams.any(|upstream| upstream.tls == Some(true))
    }
}
