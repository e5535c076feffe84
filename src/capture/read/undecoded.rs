//! Why a packet gave no TCP segment.

use std::fmt;

pub const MAX_TUNNELS: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub enum Undecoded {
    /// It is known to hold none, like ARP, ICMP or DNS.
    NotTcp,
    /// It ends within its headers.
    Short,
    Opaque(Opaque),
}

/// What could hide TCP. It displays as the reason for skipping packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Opaque {
    Link(i32),
    EtherType(u16),
    IpProtocol(u8),
    /// An unknown tunnel, by its port.
    Udp(u16),
    /// A tunnel that is known by name, and most often encrypted.
    Tunnel(&'static str),
    Fragment,
    TooDeep,
    Malformed,
    /// Any of these, once the summary lists enough of them.
    Other,
}

impl From<Opaque> for Undecoded {
    fn from(opaque: Opaque) -> Self {
        Self::Opaque(opaque)
    }
}

impl fmt::Display for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Link(link) => {
                return write!(f, "link type {link} is not supported; capture with tcpdump -i any");
            }
            Self::Fragment => return f.write_str("IP fragments are not put together"),
            Self::Malformed => return f.write_str("their headers are malformed"),
            Self::Other => return f.write_str("further protocols are not decoded"),
            Self::EtherType(kind) => write!(f, "EtherType {kind:#06x} is not decoded"),
            Self::IpProtocol(number) => write!(f, "IP protocol {number} is not decoded"),
            Self::Udp(port) => write!(f, "the tunnel on UDP port {port} is not opened"),
            Self::Tunnel(name) => write!(f, "{name} is not opened"),
            Self::TooDeep => write!(f, "more than {MAX_TUNNELS} nested tunnels are not opened"),
        }?;
        f.write_str("; if NATS runs inside, capture on the inner interface")
    }
}
