//! The headers of tunnels. Each function takes one off, and says what follows.

use super::undecoded::{Opaque, Undecoded};

#[derive(Clone, Copy)]
pub enum Layer {
    Ethernet,
    /// Whatever this number names.
    EtherType(u16),
    Ip,
    Mpls,
}

pub type Peeled<'a> = Result<(Layer, &'a [u8]), Undecoded>;

pub fn udp(datagram: &[u8]) -> Peeled<'_> {
    let (source, port, bytes) = (field(datagram, 0)?, field(datagram, 2)?, past(datagram, 8)?);
    // Tunnels choose a high source port. From a low one comes the reply to a client, as of DNS.
    let is_reply = source < 1024 && port >= 1024;
    let unopened = |name| Err(Opaque::Tunnel(name).into());
    match port {
        // Linux has a VXLAN port of its own, which Flannel and Cilium use.
        4789 | 4790 | 8472 if !is_reply => vxlan(bytes),
        6081 if !is_reply => geneve(bytes),
        4754 if !is_reply => gre(bytes),
        6635 if !is_reply => Ok((Layer::Mpls, bytes)),
        _ if is_vxlan(bytes) => vxlan(bytes),
        _ if is_wireguard_data(datagram) => unopened("WireGuard"),
        _ if !is_reply && [source, port].contains(&4500) && is_esp(bytes) => unopened("IPsec"),
        _ if !is_reply && [source, port].contains(&1194) => unopened("OpenVPN"),
        _ if ends_in_tcp(datagram) => Err(Opaque::Udp(port).into()),
        _ => Err(Undecoded::NotTcp),
    }
}

fn vxlan(bytes: &[u8]) -> Peeled<'_> {
    /// The generic protocol extension names what follows.
    const NAMES_NEXT: u16 = 0x0400;
    let next = (field(bytes, 0)? & NAMES_NEXT != 0).then_some(field(bytes, 2)? & 0xff);
    let layer = match next {
        None | Some(3) => Layer::Ethernet,
        Some(1 | 2) => Layer::Ip,
        Some(5) => Layer::Mpls,
        Some(_) => return Err(Opaque::Tunnel("this kind of VXLAN-GPE").into()),
    };
    Ok((layer, past(bytes, 8)?))
}

fn geneve(bytes: &[u8]) -> Peeled<'_> {
    let option_words = usize::from(field(bytes, 0)? >> 8 & 0x3f);
    Ok((Layer::EtherType(field(bytes, 2)?), past(bytes, 8 + 4 * option_words)?))
}

pub fn gre(bytes: &[u8]) -> Peeled<'_> {
    const CHECKSUM: u16 = 0x8000;
    const KEY: u16 = 0x2000;
    const SEQUENCE: u16 = 0x1000;
    const ROUTING_OR_VERSION: u16 = 0x4007;
    let flags = field(bytes, 0)?;
    if flags & ROUTING_OR_VERSION != 0 {
        return Err(Opaque::Tunnel("PPTP, or GRE with routing,").into());
    }
    let optional_words = (flags & (CHECKSUM | KEY | SEQUENCE)).count_ones() as usize;
    let rest = past(bytes, 4 + 4 * optional_words)?;
    match field(bytes, 2)? {
        // ERSPAN type I has no header, and differs from type II by having no sequence number.
        0x88be if flags & SEQUENCE == 0 => Ok((Layer::Ethernet, rest)),
        0x88be => Ok((Layer::Ethernet, past(rest, 8)?)),
        0x22eb => erspan_3(rest),
        kind => Ok((Layer::EtherType(kind), rest)),
    }
}

fn erspan_3(bytes: &[u8]) -> Peeled<'_> {
    let flags = field(bytes, 10)?;
    let (frame_type, has_subheader) = (flags >> 10 & 0x1f, flags & 1 == 1);
    let layer = if frame_type == 2 { Layer::Ip } else { Layer::Ethernet };
    Ok((layer, past(bytes, if has_subheader { 20 } else { 12 })?))
}

/// Takes off a whole stack of labels. They do not say what follows, so its first bits must.
pub fn mpls(mut bytes: &[u8]) -> Peeled<'_> {
    const BOTTOM: u16 = 0x0100;
    while field(bytes, 2)? & BOTTOM == 0 {
        bytes = past(bytes, 4)?;
    }
    let rest = past(bytes, 4)?;
    match field(rest, 0)? {
        0x4500..=0x4fff | 0x6000..=0x6fff => Ok((Layer::Ip, rest)),
        // A pseudowire's control word, and its control channel.
        0x0000 => Ok((Layer::Ethernet, past(rest, 4)?)),
        0x1000 => Err(Undecoded::NotTcp),
        _ => Ok((Layer::Ethernet, rest)),
    }
}

/// For a port of the operator's choice: a plain header, before a frame of IP.
fn is_vxlan(bytes: &[u8]) -> bool {
    matches!(bytes, [0x08, 0, 0, 0, _, _, _, 0, ..])
        && matches!(bytes.get(20..23), Some([0x08, 0x00, 0x45] | [0x86, 0xdd, 0x60..=0x6f]))
}

/// Its keepalives are too short to hold a segment.
fn is_wireguard_data(datagram: &[u8]) -> bool {
    matches!(datagram, [_, _, _, _, _, _, _, _, 4, 0, 0, 0, ..])
        && field(datagram, 4).is_ok_and(|length| length >= 80)
}

/// On its port, key exchange starts with four zeros, and a keepalive is one byte.
fn is_esp(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|index| *index != [0; 4])
}

/// Whether an IP header near the start announces TCP that ends where the UDP datagram does.
fn ends_in_tcp(datagram: &[u8]) -> bool {
    const LONGEST_HEADERS: usize = 80;
    let Ok(total) = field(datagram, 4).map(usize::from) else { return false };
    let length = |high, low| usize::from(u16::from_be_bytes([high, low]));
    datagram.windows(10).enumerate().take(LONGEST_HEADERS).any(|(at, header)| match *header {
        [0x45, _, high, low, _, _, _, _, _, 6] => at + length(high, low) == total,
        [0x60..=0x6f, _, _, _, high, low, 6, ..] => at + 40 + length(high, low) == total,
        _ => false,
    })
}

/// The 16 bits at an offset.
pub fn field(bytes: &[u8], at: usize) -> Result<u16, Undecoded> {
    Ok(u16::from_be_bytes(*past(bytes, at)?.first_chunk().ok_or(Undecoded::Short)?))
}

pub fn past(bytes: &[u8], length: usize) -> Result<&[u8], Undecoded> {
    bytes.get(length..).ok_or(Undecoded::Short)
}
