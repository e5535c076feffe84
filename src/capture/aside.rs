//! How our own files hold what no TCP stream shows: as JSON, in IP packets of their own.

use std::net::SocketAddr;

use etherparse::{IpNumber, IpPayloadSlice, SlicedPacket};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::analyzer::{Input, Side};

/// Set aside for experiments, so that other tools show the packet as data and pass over it.
pub const PROTOCOL: IpNumber = IpNumber(253);
/// With the format's version. A reader skips any version or kind that it does not know.
const MARK: &[u8] = b"natsleuth 1 ";
/// A packet with this much goes on in the next.
const PART: usize = 60_000;
const LARGEST: usize = 4 << 20;

/// A handshake of the proxy's own that failed. Its bytes are in no capture.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HandshakeFailure {
    ClientTls(String),
    ServerTls(String),
    ProxyHeader(Option<String>),
}

/// One as it is stored, with the connection that it ended.
#[derive(Serialize, Deserialize)]
pub struct FailedHandshake {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub handshake: HandshakeFailure,
}

impl HandshakeFailure {
    pub fn of(input: Input<'_>) -> Option<Self> {
        match input {
            Input::TlsFailed { with: Side::Client, reason } => Some(Self::ClientTls(reason.into())),
            Input::TlsFailed { with: Side::Server, reason } => Some(Self::ServerTls(reason.into())),
            Input::ProxyHeaderRefused { error } => Some(Self::ProxyHeader(error.map(Into::into))),
            _ => None,
        }
    }

    pub fn as_input(&self) -> Input<'_> {
        match self {
            Self::ClientTls(reason) => Input::TlsFailed { with: Side::Client, reason },
            Self::ServerTls(reason) => Input::TlsFailed { with: Side::Server, reason },
            Self::ProxyHeader(error) => Input::ProxyHeaderRefused { error: error.as_deref() },
        }
    }
}

/// `mask` is given the JSON.
pub fn encode(aside: &impl Serialize, mask: impl FnOnce(&mut [u8])) -> Option<Vec<u8>> {
    let mut payload = MARK.to_vec();
    serde_json::to_writer(&mut payload, aside).ok()?;
    mask(&mut payload[MARK.len()..]);
    if payload.len().is_multiple_of(PART) {
        payload.push(b' ');
    }
    (payload.len() <= LARGEST).then_some(payload)
}

pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Option<T> {
    serde_json::from_slice(payload.strip_prefix(MARK)?).ok()
}

/// Whether an Ethernet frame is one that we wrote for a diagnosis. It has the time of the fault,
/// which may be well before the packets around it.
pub fn only_carries_comments(frame: &[u8]) -> bool {
    let is_empty = |ip: IpPayloadSlice<'_>| ip.ip_number == IpNumber::IPV6_NO_NEXT_HEADER;
    SlicedPacket::from_ethernet(frame)
        .is_ok_and(|it| it.ip_payload().cloned().is_some_and(is_empty))
}

/// The payload of each packet.
pub fn parts(payload: &[u8]) -> impl Iterator<Item = &[u8]> {
    payload.chunks(PART)
}

/// Puts the [`parts`] together again.
#[derive(Default)]
pub struct Joiner(Vec<u8>);

impl Joiner {
    pub fn add(&mut self, part: &[u8]) -> Option<Vec<u8>> {
        if part.starts_with(MARK) || self.0.len() > LARGEST {
            self.0.clear();
        }
        self.0.extend_from_slice(part);
        (part.len() < PART).then(|| std::mem::take(&mut self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_survives_its_packets() {
        let fills_a_part = PART - MARK.len() - 2;
        for length in [0, fills_a_part - 1, fills_a_part, fills_a_part + 1, 3 * PART] {
            let (text, mut joiner) = ("x".repeat(length), Joiner::default());
            let payload = encode(&text, |_| {}).unwrap();
            let joined = parts(&payload).filter_map(|part| decode::<String>(&joiner.add(part)?));
            assert!(joined.eq([text]), "{length}");
        }
    }

    #[test]
    fn another_version_is_skipped() {
        assert_eq!(decode(b"natsleuth 1 7"), Some(7));
        assert_eq!(decode::<u8>(b"natsleuth 2 7"), None);
    }
}
