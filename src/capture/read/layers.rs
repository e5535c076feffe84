//! From a captured frame, through its tunnels, to the IP datagram that carries TCP.

use etherparse::{IpNumber, Ipv6ExtensionSlice, LaxIpSlice};
use pcap_parser::Linktype;

use super::tunnel::{self, Layer, Peeled, field, past};
use super::undecoded::{MAX_TUNNELS, Opaque, Undecoded};
use crate::capture::aside;

/// The datagram with TCP, or with one of our own asides: parsed, and as it was captured.
pub fn tcp_datagram(link: Linktype, frame: &[u8]) -> Result<(LaxIpSlice<'_>, &[u8]), Undecoded> {
    let (mut layer, mut bytes) = link_header(link, frame)?;
    let mut tunnels = 0;
    while tunnels <= MAX_TUNNELS {
        (layer, bytes) = match layer {
            Layer::Ip => {
                let (ip, _) = LaxIpSlice::from_slice(bytes).map_err(|_| Undecoded::Short)?;
                if matches!(ip.payload().ip_number, IpNumber::TCP | aside::PROTOCOL)
                    && !ip.payload().fragmented
                {
                    return Ok((ip, bytes));
                }
                tunnels += 1;
                ip_payload(&ip)?
            }
            Layer::Mpls => {
                tunnels += 1;
                tunnel::mpls(bytes)?
            }
            Layer::Ethernet => ether_payload(field(bytes, 12)?, past(bytes, 14)?)?,
            Layer::EtherType(kind) => ether_payload(kind, bytes)?,
        };
    }
    Err(Opaque::TooDeep.into())
}

fn link_header(link: Linktype, frame: &[u8]) -> Peeled<'_> {
    match link {
        Linktype::ETHERNET => Ok((Layer::Ethernet, frame)),
        Linktype::LINUX_SLL => ether_payload(field(frame, 14)?, past(frame, 16)?),
        Linktype::LINUX_SLL2 => ether_payload(field(frame, 0)?, past(frame, 20)?),
        Linktype::NULL | Linktype::LOOP => Ok((Layer::Ip, past(frame, 4)?)),
        // Some systems number raw IP 12 or 14.
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 | Linktype(12 | 14) => {
            Ok((Layer::Ip, frame))
        }
        Linktype(other) => Err(Opaque::Link(other).into()),
    }
}

fn ether_payload(kind: u16, bytes: &[u8]) -> Peeled<'_> {
    const SNAP: &[u8] = b"\xaa\xaa\x03\0\0\0";
    /// ARP, Wake-on-LAN, RARP, flow control, LACP, PPPoE discovery, 802.1X, Realtek's loop
    /// detection, LLDP, HomePlug, PTP, CFM, IEEE 1905, loopback tests, and NHRP in GRE.
    const HOUSEKEEPING: [u16; 15] = [
        0x0806, 0x0842, 0x8035, 0x8808, 0x8809, 0x8863, 0x888e, 0x8899, 0x88cc, 0x88e1, 0x88f7,
        0x8902, 0x893a, 0x9000, 0x2001,
    ];
    match kind {
        0x0800 | 0x86dd => Ok((Layer::Ip, bytes)),
        // VLAN tags.
        0x8100 | 0x88a8 | 0x9100 => Ok((Layer::EtherType(field(bytes, 2)?), past(bytes, 4)?)),
        0x8847 | 0x8848 => Ok((Layer::Mpls, bytes)),
        // Bridging, in GRE or Geneve.
        0x6558 => Ok((Layer::Ethernet, bytes)),
        0x8864 => Err(Opaque::Tunnel("PPPoE").into()),
        0x88e5 => Err(Opaque::Tunnel("MACsec").into()),
        // A length, as for spanning tree; or in a cooked header, Linux's number for what is not Ethernet.
        ..0x0600 if bytes.starts_with(SNAP) => {
            Ok((Layer::EtherType(field(bytes, 6)?), past(bytes, 8)?))
        }
        ..0x0600 => Err(Undecoded::NotTcp),
        _ if HOUSEKEEPING.contains(&kind) => Err(Undecoded::NotTcp),
        _ => Err(Opaque::EtherType(kind).into()),
    }
}

/// What is in a datagram that is no whole TCP segment.
fn ip_payload<'a>(ip: &LaxIpSlice<'a>) -> Peeled<'a> {
    let bytes = ip.payload().payload;
    let inner = match ip.payload().ip_number {
        IpNumber::TCP => Err(Opaque::Fragment.into()),
        IpNumber::IPV4 | IpNumber::IPV6 => Ok((Layer::Ip, bytes)),
        IpNumber::GRE => tunnel::gre(bytes),
        IpNumber::MPLS_IN_IP => Ok((Layer::Mpls, bytes)),
        // Only the first fragment has the ports, and it is counted for all.
        IpNumber::UDP if is_later_fragment(ip) => Err(Undecoded::NotTcp),
        IpNumber::UDP => tunnel::udp(bytes),
        IpNumber::ENCAPSULATING_SECURITY_PAYLOAD => Err(Opaque::Tunnel("IPsec").into()),
        // ICMP, IGMP, RSVP, ICMPv6, none, EIGRP, OSPF, PIM, VRRP, SCTP and UDP-Lite.
        IpNumber(1 | 2 | 46 | 58 | 59 | 88 | 89 | 103 | 112 | 132 | 136) => Err(Undecoded::NotTcp),
        // IPv6's extension headers are left over only if they were cut.
        IpNumber(0 | 43 | 44 | 51 | 60) => Err(Undecoded::Short),
        IpNumber(other) => Err(Opaque::IpProtocol(other).into()),
    };
    if ip.payload().fragmented && inner.is_ok() { Err(Opaque::Fragment.into()) } else { inner }
}

fn is_later_fragment(ip: &LaxIpSlice<'_>) -> bool {
    match ip {
        LaxIpSlice::Ipv4(ip) => ip.header().fragments_offset().value() > 0,
        LaxIpSlice::Ipv6(ip) => ip.extensions().clone().into_iter().any(|extension| {
            matches!(extension, Ipv6ExtensionSlice::Fragment(it) if it.fragment_offset().value() > 0)
        }),
    }
}
