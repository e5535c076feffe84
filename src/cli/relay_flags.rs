//! The flags that say what the proxy listens on, whom it dials and how.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;

use super::tls_flags::TlsFlags;
use super::values::{count, duration, listen_address};
use crate::proxy::{Config, Protocol, Route, Upstream};

/// Where `proxy` listens unless told otherwise.
pub const USUAL_PORT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 14222));
/// Where `run` listens unless told otherwise.
pub const FREE_PORT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));

// Upstreams stay text until `config`, because clap would print a bad value with its password.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Listeners and upstreams")]
pub struct RelayFlags {
    /// Where NATS clients connect [default: 127.0.0.1:14222; a free port for `run`]
    #[arg(long, env = "NATSLEUTH_LISTEN", value_name = "ADDR", value_parser = listen_address)]
    listen: Option<SocketAddr>,

    /// The server: host:port, a nats:// or tls:// URL, or a comma-separated list of them
    #[arg(long, env = "NATSLEUTH_UPSTREAM", hide_env_values = true, value_name = "SERVERS")]
    #[arg(default_value = "127.0.0.1:4222")]
    upstream: String,

    /// Where MQTT clients connect
    #[arg(long, env = "NATSLEUTH_MQTT_LISTEN", value_name = "ADDR", value_parser = listen_address)]
    #[arg(requires = "mqtt_upstream")]
    mqtt_listen: Option<SocketAddr>,

    /// The server's MQTT port: host:port, an mqtt:// or mqtts:// URL, or a list
    #[arg(long, env = "NATSLEUTH_MQTT_UPSTREAM", hide_env_values = true, value_name = "SERVERS")]
    #[arg(requires = "mqtt_listen")]
    mqtt_upstream: Option<String>,

    /// Where WebSocket clients connect
    #[arg(long, env = "NATSLEUTH_WS_LISTEN", value_name = "ADDR", value_parser = listen_address)]
    #[arg(requires = "ws_upstream")]
    ws_listen: Option<SocketAddr>,

    /// The server's WebSocket port: host:port, a ws:// or wss:// URL, or a list
    #[arg(long, env = "NATSLEUTH_WS_UPSTREAM", hide_env_values = true, value_name = "SERVERS")]
    #[arg(requires = "ws_listen")]
    ws_upstream: Option<String>,

    /// Remove the other nodes' addresses from INFO, so that reconnecting NATS clients stay on the proxy.
    /// Not for WebSocket clients, nor inside TLS that passes through
    #[arg(long, env = "NATSLEUTH_HIDE_CLUSTER_URLS", value_parser = BoolishValueParser::new())]
    hide_cluster_urls: bool,

    /// Pass each NATS client's address on; the server needs `proxy_protocol: true`
    #[arg(long, env = "NATSLEUTH_PROXY_PROTOCOL", value_parser = BoolishValueParser::new())]
    proxy_protocol: bool,

    /// Refuse clients beyond this many, over all listeners
    #[arg(long, env = "NATSLEUTH_MAX_CONNECTIONS", value_name = "N", default_value_t = 65_536)]
    #[arg(value_parser = count())]
    max_connections: usize,

    /// How long to wait for a server before trying the next
    #[arg(long, env = "NATSLEUTH_DIAL_TIMEOUT", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "2s")]
    dial_timeout: Duration,

    /// How long a silent client keeps its place once the server has closed its connection
    #[arg(long, env = "NATSLEUTH_HALF_CLOSE_TIMEOUT", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "10s")]
    half_close_timeout: Duration,

    /// After SIGTERM, keep serving open connections for up to this long
    #[arg(long, env = "NATSLEUTH_DRAIN", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "0s")]
    drain: Duration,

    #[command(flatten)]
    tls: TlsFlags,
}

impl RelayFlags {
    /// The proxy's settings, with the NATS route first. An error is one line for the user.
    pub fn config(&self, default_listen: SocketAddr) -> Result<Config> {
        ensure!(!self.half_close_timeout.is_zero(), "--half-close-timeout must be above 0");
        let listeners = [
            (Protocol::Nats, self.listen.or(Some(default_listen)), Some(&self.upstream)),
            (Protocol::Mqtt, self.mqtt_listen, self.mqtt_upstream.as_ref()),
            (Protocol::WebSocket, self.ws_listen, self.ws_upstream.as_ref()),
        ];
        let mut routes = Vec::new();
        for (protocol, listen, upstreams) in listeners {
            if let (Some(listen), Some(list)) = (listen, upstreams) {
                routes.push(Route {
                    protocol,
                    listen,
                    upstreams: Upstream::parse_list(list, protocol)?,
                });
            }
        }
        Ok(Config {
            routes,
            max_connections: self.max_connections,
            dial_timeout: self.dial_timeout,
            half_close_timeout: self.half_close_timeout,
            drain: self.drain,
            proxy_protocol: self.proxy_protocol,
            hide_cluster_urls: self.hide_cluster_urls,
            tls: self.tls.clone().settings()?,
        })
    }
}
