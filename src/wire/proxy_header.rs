//! The PROXY protocol, by which a load balancer passes on its client's address.

use std::net::{IpAddr, SocketAddr};

use nom::branch::alt;
use nom::bytes::streaming::{tag, take_while_m_n};
use nom::combinator::cut;
use nom::multi::length_data;
use nom::number::streaming::{be_u8, be_u16};
use nom::sequence::{preceded, terminated};
use nom::{IResult, Parser};

const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
/// The specification allows 107 bytes in all.
const V1_MAX_FIELDS: usize = 107 - "PROXY \r\n".len();

/// A header of either version, and the client that it names.
/// Fails with [`nom::Err::Failure`] once the signature has matched.
pub fn parse(input: &[u8]) -> IResult<&[u8], Option<SocketAddr>> {
    let line = terminated(take_while_m_n(0, V1_MAX_FIELDS, |byte| byte != b'\r'), tag("\r\n"));
    let v1 = preceded(tag("PROXY "), cut(line)).map(v1_client);
    let v2 = preceded(tag(V2_SIGNATURE), (be_u8, be_u8, length_data(be_u16)))
        .map(|(command, family, addresses)| v2_client(command, family, addresses));
    alt((v1, v2)).parse(input)
}

/// `TCP4 source destination source-port destination-port`, or `UNKNOWN`.
fn v1_client(fields: &[u8]) -> Option<SocketAddr> {
    let mut fields = str::from_utf8(fields).ok()?.split(' ');
    let [Some("TCP4" | "TCP6"), Some(ip), _, Some(port)] = [(); 4].map(|()| fields.next()) else {
        return None;
    };
    Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?))
}

fn v2_client(command: u8, family: u8, addresses: &[u8]) -> Option<SocketAddr> {
    const PROXIED: u8 = 0x21;
    const TCP4: u8 = 0x11;
    const TCP6: u8 = 0x21;
    match (command, family) {
        (PROXIED, TCP4) => source::<4>(addresses),
        (PROXIED, TCP6) => source::<16>(addresses),
        _ => None,
    }
}

/// Both addresses come first, then both ports.
fn source<const N: usize>(addresses: &[u8]) -> Option<SocketAddr>
where
    IpAddr: From<[u8; N]>,
{
    let ip = IpAddr::from(*addresses.first_chunk::<N>()?);
    let port = u16::from_be_bytes(*addresses.get(2 * N..)?.first_chunk()?);
    Some(SocketAddr::new(ip, port))
}

/// An IPv6 listener sees its IPv4 clients as `::ffff:a.b.c.d`.
pub fn unmapped(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}
