//! The address of a server, as the user wrote it.

use std::fmt;
use std::net::SocketAddr;

use anyhow::{Result, anyhow, ensure};
use url::{Host, Url};

use super::protocol::Protocol;
use crate::analyzer::{Attempt, DialFailure};
use crate::wire::secret;

/// A server to dial. Credentials in its URL are dropped: clients log in for themselves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub(super) host: String,
    pub(super) port: u16,
    /// Whether the scheme asks for TLS or rules it out; `None` leaves it to the peers.
    pub(super) tls: Option<bool>,
}

impl Upstream {
    /// Reads a comma-separated list of `host:port` pairs and URLs. No error quotes a credential.
    pub fn parse_list(list: &str, protocol: Protocol) -> Result<Vec<Self>> {
        let flag = format!("{}upstream", protocol.flag_prefix());
        let entries: Vec<_> = list.split(',').map(str::trim).collect();
        ensure!(
            !may_be_split_password(&entries),
            "{flag}: leave the login out, since clients log in for themselves; with a comma in it, \
         part of it would be taken for a server"
        );
        let parse = |(index, entry): (usize, &&str)| {
            Self::parse(entry, protocol).ok_or_else(|| {
                let entry = if list.contains('@') || !is_plain(entry) {
                    format!("entry {}", index + 1)
                } else {
                    format!("{entry:?}")
                };
                let schemes: Vec<_> = schemes(protocol).iter().map(|scheme| scheme.0).collect();
                anyhow!(
                    "{flag}: {entry} is neither host:port nor a {}:// URL",
                    schemes.join(":// or ")
                )
            })
        };
        entries.iter().enumerate().map(parse).collect()
    }

    pub(super) fn attempt(&self, address: Option<SocketAddr>, failure: DialFailure) -> Attempt {
        Attempt { host: self.host.clone(), port: self.port, address, failure }
    }

    fn parse(entry: &str, protocol: Protocol) -> Option<Self> {
        let (tls, rest) = match entry.split_once("://") {
            Some((name, rest)) => (
                schemes(protocol).iter().find(|(known, _)| name.eq_ignore_ascii_case(known))?.1,
                rest,
            ),
            None => (None, entry),
        };
        let address = rest.rsplit('@').next().filter(|it| !secret::is_in(it.as_bytes()))?;
        let url = Url::parse(&format!("nats://{address}")).ok()?;
        let host = match url.host()? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        let port = url.port().unwrap_or(usual_port(protocol, tls == Some(true)));
        Some(Self { host, port, tls })
    }
}

/// Whether an entry could be the end of a login that began in the entry before it.
fn may_be_split_password(entries: &[&str]) -> bool {
    let ends_in_port =
        |entry: &str| entry.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_partial_login =
        |entry: &str| entry.split_once('@').is_some_and(|(login, _)| !login.contains(':'));
    entries.array_windows().any(|[before, entry]| is_partial_login(entry) && !ends_in_port(before))
}

/// Whether it is a name and a port at most, with no room for a password.
fn is_plain(entry: &str) -> bool {
    let address = entry.split_once("://").map_or(entry, |(_, address)| address);
    let (host, port) = address.split_once(':').unwrap_or((address, ""));
    host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        && port.len() <= "65535".len()
        && port.bytes().all(|byte| byte.is_ascii_digit())
        && !secret::is_in(entry.as_bytes())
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
        assert_eq!(error("a:1,nats://me:secret"), format!("--upstream: entry 2 {expected}"));
    }

    #[test]
    fn no_part_of_a_login_is_dialled_or_shown() {
        let seed = nkeys::KeyPair::new_user().seed().unwrap();
        for list in [
            "nats://me:s3cret,more@a:1",
            "nats://s3cret,more@a:1",
            "s3cret:12,34,56@a:1",
            "nats://me:p@s3cret,more@a:1",
            "nats://me:s3cret%40a:1",
            "me:s3cret/a:1",
            "http://a/#s3cret",
            "http://a?token=s3cret",
            &seed,
        ] {
            let error = Upstream::parse_list(list, Protocol::Nats).unwrap_err().to_string();
            assert!(!error.contains("s3cret") && !error.contains(&seed), "{error}");
        }
        for list in ["me:pw@a:1,me:pw@b:2", "a,me:pw@b", "a:1,token@b"] {
            assert_eq!(read(list, Protocol::Nats).len(), 2, "{list}");
        }
    }
}
