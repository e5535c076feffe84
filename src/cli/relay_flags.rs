//! The flags that say what the proxy listens on, whom it dials and how.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::{BoolishValueParser, RangedU64ValueParser};
use jiff::SignedDuration;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::proxy::{
    Config, Identity, Protocol, Route, TlsSettings, TowardsClients, TowardsServer, Upstream,
};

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

    /// Remove the other nodes' addresses from INFO, so that reconnecting NATS clients stay on the proxy
    #[arg(long, env = "NATSLEUTH_HIDE_CLUSTER_URLS", value_parser = BoolishValueParser::new())]
    hide_cluster_urls: bool,

    /// Pass each NATS client's address on; the server needs `proxy_protocol: true`
    #[arg(long, env = "NATSLEUTH_PROXY_PROTOCOL", value_parser = BoolishValueParser::new())]
    proxy_protocol: bool,

    /// Refuse clients beyond this many, over all listeners
    #[arg(long, env = "NATSLEUTH_MAX_CONNECTIONS", value_name = "N", default_value_t = 65_536)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_connections: usize,

    /// How long to wait for a server before trying the next
    #[arg(long, env = "NATSLEUTH_DIAL_TIMEOUT", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "2s")]
    dial_timeout: Duration,

    /// After SIGTERM, keep serving open connections for up to this long
    #[arg(long, env = "NATSLEUTH_DRAIN", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "0s")]
    drain: Duration,

    #[command(flatten)]
    tls: TlsFlags,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "TLS (passes through unread unless these are given)")]
struct TlsFlags {
    /// The certificate chain to show to clients, in PEM
    #[arg(long, env = "NATSLEUTH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The key of --tls-cert
    #[arg(long, env = "NATSLEUTH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Require client certificates signed by this authority
    #[arg(long, env = "NATSLEUTH_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Have NATS clients shake hands before INFO, even if the server does not
    #[arg(long, env = "NATSLEUTH_TLS_FIRST", value_parser = BoolishValueParser::new())]
    tls_first: bool,

    /// Verify the server against this authority instead of the system's
    #[arg(long, env = "NATSLEUTH_UPSTREAM_CA", value_name = "FILE")]
    upstream_ca: Option<PathBuf>,

    /// The name to expect in the server's certificate [default: the upstream's host]
    #[arg(long, env = "NATSLEUTH_UPSTREAM_NAME", value_name = "NAME")]
    #[arg(value_parser = |name: &str| ServerName::try_from(name.to_owned()))]
    upstream_name: Option<ServerName<'static>>,

    /// Do not verify the server's certificate
    #[arg(long, env = "NATSLEUTH_UPSTREAM_INSECURE", value_parser = BoolishValueParser::new())]
    upstream_insecure: bool,

    /// The client certificate to show to the server, in PEM
    #[arg(long, env = "NATSLEUTH_UPSTREAM_CERT", value_name = "FILE", requires = "upstream_key")]
    upstream_cert: Option<PathBuf>,

    /// The key of --upstream-cert
    #[arg(long, env = "NATSLEUTH_UPSTREAM_KEY", value_name = "FILE", requires = "upstream_cert")]
    upstream_key: Option<PathBuf>,

    /// Let clients without a certificate reach the server under --upstream-cert
    #[arg(long, env = "NATSLEUTH_LEND_UPSTREAM_CERT", value_parser = BoolishValueParser::new())]
    lend_upstream_cert: bool,

    /// How long either side may take over its handshake
    #[arg(long, env = "NATSLEUTH_HANDSHAKE_TIMEOUT", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "10s")]
    handshake_timeout: Duration,
}

impl RelayFlags {
    /// The proxy's settings, with the NATS route first. An error is one line for the user.
    pub fn config(&self, default_listen: SocketAddr) -> Result<Config> {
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
            drain: self.drain,
            proxy_protocol: self.proxy_protocol,
            hide_cluster_urls: self.hide_cluster_urls,
            tls: self.tls.clone().settings()?,
        })
    }
}

impl TlsFlags {
    fn settings(self) -> Result<TlsSettings> {
        ensure!(
            self.upstream_cert.is_none() || self.tls_client_ca.is_some() || self.lend_upstream_cert,
            "--upstream-cert would let anyone who reaches the proxy use that certificate; \
             require client certificates with --tls-client-ca, or accept that with --lend-upstream-cert"
        );
        ensure!(self.tls_cert.is_some() || !self.tls_first, "--tls-first needs --tls-cert");
        ensure!(
            self.upstream_ca.is_none() || !self.upstream_insecure,
            "--upstream-ca verifies the server and --upstream-insecure does not; give only one"
        );
        let identity =
            |cert: Option<_>, key| cert.zip(key).map(|(cert, key)| Identity { cert, key });
        Ok(TlsSettings {
            clients: identity(self.tls_cert, self.tls_key).map(|identity| TowardsClients {
                identity,
                client_ca: self.tls_client_ca,
                handshake_first: self.tls_first,
            }),
            server: TowardsServer {
                ca: self.upstream_ca,
                identity: identity(self.upstream_cert, self.upstream_key),
                name: self.upstream_name,
                insecure: self.upstream_insecure,
            },
            handshake_timeout: self.handshake_timeout,
        })
    }
}

/// `host:port`, where a name stands for its IPv4 address if it has one.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().ok();
    addresses
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6))
        .ok_or_else(|| "expected an address and a port, such as 127.0.0.1:14222".to_owned())
}

/// `500ms`, `30s`, `2m`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| text.parse::<SignedDuration>().ok()?.try_into().ok())
        .ok_or_else(|| "expected a time such as 500ms, 30s or 2m".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations() {
        let millis = ["500ms", "30s", "2m", "1.5", "0s"].map(|t| duration(t).unwrap().as_millis());
        assert_eq!(millis, [500, 30_000, 120_000, 1_500, 0]);
        assert!(["-1s", "-1", "soon", ""].iter().all(|text| duration(text).is_err()));
    }
}
