//! The address of a server, as the user wrote it.

use std::fmt;

use anyhow::{Result, anyhow};
use url::{Host, Url};

use super::protocol::Protocol;

/// A server to dial. Credentials in its URL are dropped: clients log in for themselves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub(super) host: String,
    pub(super) port: u16,
    /// Whether the scheme asks for TLS or rules it out; `None` leaves it to the peers.
    pub(super) tls: Option<bool>,
}

impl Upstream {
    /// Reads a comma-separated list of `host:port` pairs and URLs.
    pub fn parse_list(list: &str, protocol: Protocol) -> Result<Vec<Self>> {
        let parse = |(index, entry): (usize, &str)| {
            Self::parse(entry.trim(), protocol).ok_or_else(|| {
                // A comma in a password puts part of it in an entry that has no `@`.
                let entry = if list.contains(['@', '?']) {
                    format!("entry {}", index + 1)
                } else {
                    format!("{entry:?}")
                };
                let schemes: Vec<_> = schemes(protocol).iter().map(|scheme| scheme.0).collect();
                anyhow!(
                    "{}upstream: {entry} is neither host:port nor a {}:// URL",
                    protocol.flag_prefix(),
                    schemes.join(":// or "),
                )
            })
        };
        list.split(',').enumerate().map(parse).collect()
    }

    fn parse(entry: &str, protocol: Protocol) -> Option<Self> {
        let (tls, rest) = match entry.split_once("://") {
            Some((name, rest)) => (
                schemes(protocol).iter().find(|(known, _)| name.eq_ignore_ascii_case(known))?.1,
                rest,
            ),
            None => (None, entry),
        };
        let address = rest.rsplit('@').next()?;
        let url = Url::parse(&format!("nats://{address}")).ok()?;
        let host = match url.host()? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        let port = url.port().unwrap_or(usual_port(protocol, tls == Some(true)));
        Some(Self { host, port, tls })
    }
}

/// The schemes of a protocol, and what each says about TLS.
fn schemes(protocol: Protocol) -> &'static [(&'static str, Option<bool>)] {
    const NATS: (&str, Option<bool>) = ("nats", None);
    const TLS: (&str, Option<bool>) = ("tls", Some(true));
    match protocol {
        Protocol::Nats => &[NATS, TLS],
        Protocol::Mqtt => &[("mqtt", Some(false)), ("mqtts", Some(true)), NATS, TLS],
        Protocol::WebSocket => &[("ws", Some(false)), ("wss", Some(true)), NATS, TLS],
    }
}

fn usual_port(protocol: Protocol, tls: bool) -> u16 {
    match (protocol, tls) {
        (Protocol::Nats, _) => 4222,
        (Protocol::Mqtt, false) => 1883,
        (Protocol::Mqtt, true) => 8883,
        (Protocol::WebSocket, false) => 80,
        (Protocol::WebSocket, true) => 443,
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(list: &str, protocol: Protocol) -> Vec<(String, Option<bool>)> {
        let upstreams = Upstream::parse_list(list, protocol).unwrap();
        upstreams.iter().map(|upstream| (upstream.to_string(), upstream.tls)).collect()
    }

    #[test]
    fn reads_addresses_and_urls() {
        assert_eq!(
            read("a:1, nats://me:p@s/s@b,TLS://token@[::1]:3/", Protocol::Nats),
            [("a:1".into(), None), ("b:4222".into(), None), ("[::1]:3".into(), Some(true))]
        );
        assert_eq!(
            read("ws://a:8080/mqtt,wss://b", Protocol::WebSocket),
            [("a:8080".into(), Some(false)), ("b:443".into(), Some(true))]
        );
    }

    #[test]
    fn a_bad_entry_is_quoted_unless_it_may_hold_a_secret() {
        let error = |list| Upstream::parse_list(list, Protocol::Nats).unwrap_err().to_string();
        let expected = "is neither host:port nor a nats:// or tls:// URL";
        assert_eq!(error("a:1,http://b"), format!("--upstream: \"http://b\" {expected}"));
        assert_eq!(error(""), format!("--upstream: \"\" {expected}"));
        assert_eq!(error("nats://me:sec,ret@a:1"), format!("--upstream: entry 1 {expected}"));
    }
}
