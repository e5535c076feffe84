//! One end of a TCP connection.

use std::net::{Ipv6Addr, SocketAddr};

/// A [`SocketAddr`] as plain numbers, since each packet's are copied, compared and hashed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    port: u16,
    /// IPv4 is mapped into IPv6. The halves need less alignment than a `u128`.
    ip: (u64, u64),
}

/// From where, and to where.
pub type Route = (Endpoint, Endpoint);

impl Endpoint {
    pub fn v4(ip: [u8; 4], port: u16) -> Self {
        Self { port, ip: (0, 0xffff << 32 | u64::from(u32::from_be_bytes(ip))) }
    }

    pub fn v6(ip: [u8; 16], port: u16) -> Self {
        let bits = u128::from_be_bytes(ip);
        Self { port, ip: ((bits >> 64) as u64, bits as u64) }
    }

    pub fn ip(self) -> Ipv6Addr {
        Ipv6Addr::from_bits(u128::from(self.ip.0) << 64 | u128::from(self.ip.1))
    }

    pub fn port(self) -> u16 {
        self.port
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        match address {
            SocketAddr::V4(it) => Self::v4(it.ip().octets(), it.port()),
            SocketAddr::V6(it) => Self::v6(it.ip().octets(), it.port()),
        }
    }
}

impl From<Endpoint> for SocketAddr {
    fn from(end: Endpoint) -> Self {
        Self::new(end.ip().to_canonical(), end.port)
    }
}

pub fn reversed((from, to): Route) -> Route {
    (to, from)
}
