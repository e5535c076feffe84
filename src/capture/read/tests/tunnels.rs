use etherparse::{IpFragOffset, IpNumber, Ipv4Header, Ipv6Header};

use super::*;

/// Puts a tunnel around an IP datagram.
type Wrap = fn(&[u8]) -> Vec<u8>;

const ETHERNET: &[u8] = b"DESTINSOURCE\x08\x00";
const VXLAN: &[u8] = b"\x08\0\0\0\0\0\x01\0";
const LABELS: &[u8] = b"\0\x01\x00\x40\0\x02\x01\x40";

const TUNNELS: [(&str, Wrap); 20] = [
    ("VXLAN", |it| udp(4789, &[VXLAN, ETHERNET, it])),
    ("Linux's VXLAN, with a policy", |it| udp(8472, &[b"\x88\0\0\x07\0\0\x01\0", ETHERNET, it])),
    ("VXLAN on any port", |it| udp(9789, &[VXLAN, ETHERNET, it])),
    ("VXLAN-GPE", |it| udp(4790, &[b"\x0c\0\0\x01\0\0\x01\0", it])),
    ("Geneve", |it| udp(6081, &[b"\x02\0\x65\x58\0\0\x01\0OPTIONS.", ETHERNET, it])),
    ("Geneve without Ethernet", |it| udp(6081, &[b"\0\0\x08\0\0\0\x01\0", it])),
    ("IPIP", |it| ip(4, &[it])),
    ("4in6 in 6in4", |it| ip(41, &[&ipv6(4, it)])),
    ("GRE", |it| ip(47, &[b"\0\0\x08\0", it])),
    ("GRE with all fields", |it| ip(47, &[b"\xb0\0\x08\0SUM.KEY.SEQ.", it])),
    ("NVGRE", |it| ip(47, &[b"\x20\0\x65\x58KEY.", ETHERNET, it])),
    ("GRE in UDP", |it| udp(4754, &[b"\0\0\x08\0", it])),
    ("ERSPAN I", |it| ip(47, &[b"\0\0\x88\xbe", ETHERNET, it])),
    ("ERSPAN II", |it| ip(47, &[b"\x10\0\x88\xbeSEQ.\x10\0\0\x01\0\0\0\0", ETHERNET, it])),
    ("ERSPAN III", |it| ip(47, &[b"\x10\0\x22\xebSEQ.\x20\0\0\x01TIME\0\0\0\0", ETHERNET, it])),
    ("ERSPAN III of IP", |it| ip(47, &[b"\0\0\x22\xeb\x20\0\0\x01TIME\0\0\x08\x01PLATFORM", it])),
    ("MPLS", |it| ip(47, &[b"\0\0\x88\x47", LABELS, it])),
    ("MPLS in UDP", |it| udp(6635, &[LABELS, it])),
    ("a pseudowire", |it| ip(137, &[LABELS, &[0; 4], ETHERNET, it])),
    ("eight tunnels", |it| nested(8, it)),
];

fn ip_header(protocol: u8, length: usize) -> Ipv4Header {
    Ipv4Header::new(length as u16, 64, IpNumber(protocol), [192, 0, 2, 1], [192, 0, 2, 2]).unwrap()
}

fn ip(protocol: u8, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    [&ip_header(protocol, payload.len()).to_bytes()[..], &payload].concat()
}

fn ipv6(protocol: u8, payload: &[u8]) -> Vec<u8> {
    let (next_header, payload_length) = (IpNumber(protocol), payload.len() as u16);
    [&Ipv6Header { next_header, payload_length, ..Default::default() }.to_bytes(), payload].concat()
}

fn udp_from(source: u16, port: u16, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    let header = [source, port, payload.len() as u16 + 8, 0].map(u16::to_be_bytes);
    ip(17, &[header.as_flattened(), &payload])
}

fn udp(port: u16, parts: &[&[u8]]) -> Vec<u8> {
    udp_from(50_000, port, parts)
}

fn nested(depth: usize, datagram: &[u8]) -> Vec<u8> {
    (0..depth).fold(datagram.to_vec(), |inner, _| ip(4, &[&inner]))
}

fn fragment(offset: u16, datagram: &[u8]) -> Vec<u8> {
    let (mut header, payload) = Ipv4Header::from_slice(datagram).unwrap();
    (header.more_fragments, header.fragment_offset) =
        (true, IpFragOffset::try_new(offset).unwrap());
    [&header.to_bytes()[..], payload].concat()
}

fn ping() -> Vec<u8> {
    Wire::midway(7).send(Client, "PING\r\n").packets.remove(0)
}

#[test]
fn a_tunnel_is_opened_and_a_packet_seen_inside_and_outside_counts_once() {
    let mut wire = Wire::open(7);
    wire.send(Client, "ask").send(Server, "answer");
    for (name, wrap) in TUNNELS {
        let outside: Vec<_> = wire.packets.iter().map(|it| wrap(it)).collect();
        let both: Vec<_> = wire.packets.iter().flat_map(|it| [it.clone(), wrap(it)]).collect();
        for packets in [outside, both] {
            let file = file(&packets, 0);
            assert_eq!(summary_of(&file).notices(), [""; 0], "{name}");
            assert_eq!(story_of(&[file]), story(&wire), "{name}");
        }
    }
}

#[test]
fn a_tunnel_that_ends_early_is_counted() {
    for (name, wrap) in TUNNELS {
        let whole = wrap(&ping());
        let headers = whole.len() - "PING\r\n".len() - 4;
        let cuts: Vec<_> = (1..headers).map(|length| whole[..length].to_vec()).collect();
        let notices = summary_of(&file(&cuts, 0)).notices();
        assert!(
            notices.concat().contains("malformed") && notices.len() <= 2,
            "{name}: {notices:?}"
        );
    }
}

#[test]
fn what_could_hide_tcp_is_named() {
    let cases = [
        (ip(50, &[&[1; 64]]), "IPsec"),
        (udp(4500, &[&[1; 64]]), "IPsec"),
        (udp(51_871, &[b"\x04\0\0\0", &[1; 92]]), "WireGuard"),
        (udp(2152, &[b"GTP-U...", &ping()]), "UDP port 2152"),
        (ip(115, &[&[1; 64]]), "IP protocol 115"),
        (udp(4789, &[VXLAN, b"DESTINSOURCE\x89\x4f", &ping()]), "EtherType 0x894f"),
        (fragment(0, &ping()), "fragments"),
        (fragment(0, &udp(4789, &[VXLAN, ETHERNET, &ping()])), "fragments"),
        (nested(9, &ping()), "more than 8 nested"),
    ];
    for (packet, name) in cases {
        let notices = summary_of(&file(&[packet], 0)).notices();
        assert!(notices.len() == 1 && notices[0].contains(name), "{name}: {notices:?}");
    }
}

#[test]
fn what_cannot_is_passed_over() {
    let packets = [
        udp(53, &[b"a query"]),
        udp_from(53, 4789, &[b"an answer, to a port that was drawn by chance"]),
        fragment(0, &udp_from(53, 40_000, &[b"a long answer"])),
        fragment(100, &udp(4789, &[b"its rest, which has no ports"])),
        ip(1, &[b"unreach.", &ping()]),
        ipv6(58, b"neighbour solicitation"),
        udp(4789, &[VXLAN, b"DESTINSOURCE\x08\x06ARP"]),
        udp(4789, &[VXLAN, b"DESTINSOURCE\0\x26\x42\x42\x03spanning tree"]),
        udp(51_820, &[b"\x04\0\0\0", &[1; 28]]),
        udp(4500, &[b"\xff"]),
    ];
    assert_eq!(summary_of(&file(&packets, 0)).notices(), [""; 0]);
}
