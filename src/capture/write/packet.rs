//! A made-up packet and its bytes.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use etherparse::{IpHeaders, IpNumber, PacketBuilder, PacketBuilderStep, TcpHeader};

use crate::capture::aside;
use crate::time::Time;

/// What is left for TCP's payload in the largest IP packet.
pub const MAX_PAYLOAD: usize = 65_495;
/// The link, IP, TCP and pcapng headers of a packet, at most.
const OVERHEAD: usize = 120;
const HOP_LIMIT: u8 = 64;

pub struct Packet {
    pub time: Time,
    pub from: SocketAddr,
    pub to: SocketAddr,
    /// Absent in a packet that only carries comments, or an aside.
    pub tcp: Option<TcpHeader>,
    pub payload: Vec<u8>,
    /// The payload stands for bytes that were left out, and is itself written as not captured.
    pub placeholder: bool,
    pub comments: Vec<String>,
}

impl Packet {
    pub fn new(time: Time, from: SocketAddr, to: SocketAddr, tcp: Option<TcpHeader>) -> Self {
        Self { time, from, to, tcp, payload: Vec::new(), placeholder: false, comments: Vec::new() }
    }

    /// A packet that belongs to no connection.
    pub fn aside(time: Time) -> Self {
        let nowhere = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 0);
        Self::new(time, nowhere, nowhere, None)
    }

    pub fn size(&self) -> usize {
        OVERHEAD + self.payload.len() + self.comments.iter().map(String::len).sum::<usize>()
    }

    /// Appends the Ethernet frame.
    pub fn write(&self, frame: &mut Vec<u8>) -> io::Result<()> {
        let written = match &self.tcp {
            Some(tcp) => self.ip().tcp_header(tcp.clone()).write(frame, &self.payload),
            None if self.payload.is_empty() => {
                self.ip().write(frame, IpNumber::IPV6_NO_NEXT_HEADER, &[])
            }
            None => self.ip().write(frame, aside::PROTOCOL, &self.payload),
        };
        written.map_err(io::Error::other)
    }

    fn ip(&self) -> PacketBuilderStep<IpHeaders> {
        let link = PacketBuilder::ethernet2([0; 6], [0; 6]);
        match (self.from.ip().to_canonical(), self.to.ip().to_canonical()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => link.ipv4(from.octets(), to.octets(), HOP_LIMIT),
            // A proxy can join an IPv4 client to an IPv6 server, or the reverse.
            (from, to) => link.ipv6(widened(from).octets(), widened(to).octets(), HOP_LIMIT),
        }
    }
}

fn widened(address: IpAddr) -> Ipv6Addr {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    }
}
