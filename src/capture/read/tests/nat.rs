use std::net::{SocketAddr, SocketAddrV4};

use super::*;

/// A client and a server, as one side of a NAT sees them.
type View = [&'static str; 2];

const DIALLED: View = ["10.1.0.7:50000", "10.96.0.1:4222"];
const REAL: View = ["10.1.0.7:50000", "10.2.0.9:9001"];
const MASQUERADED: View = ["10.2.0.1:61000", "10.2.0.9:9001"];

fn talk(mut wire: Wire) -> Vec<Vec<u8>> {
    wire.send(Client, "SUB a 1\r\n").send(Server, "+OK\r\n").send(Client, "PING").ack(Server);
    wire.packets
}

fn unopened(initial: [u32; 2]) -> Wire {
    Wire { next: initial, ..Wire::midway(0) }
}

fn opened(initial: [u32; 2]) -> Wire {
    let mut wire = unopened(initial);
    wire.segment(Client, "S", b"").segment(Server, "S.", b"").ack(Client);
    wire
}

const RANDOM: [u32; 2] = [0x9e37_79b9, 0x7f4a_7c15];

fn is_from_client(packet: &[u8]) -> bool {
    packet[20..22] == 50_000_u16.to_be_bytes()
}

fn seen_as(view: View, packet: &[u8]) -> Vec<u8> {
    let mut ends = view.map(|end| end.parse::<SocketAddrV4>().unwrap());
    if !is_from_client(packet) {
        ends.reverse();
    }
    let addresses = ends.map(|end| end.ip().octets());
    let ports = ends.map(|end| end.port().to_be_bytes());
    [&packet[..12], addresses.as_flattened(), ports.as_flattened(), &packet[24..]].concat()
}

/// Each packet under each view, in the order in which it passes them.
fn through(views: &[View], packets: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let copies = packets.iter().flat_map(|packet| {
        let mut copies: Vec<_> = views.iter().map(|view| seen_as(*view, packet)).collect();
        if !is_from_client(packet) {
            copies.reverse();
        }
        copies
    });
    copies.collect()
}

/// Each must also have 18 bytes, which is what [`talk`] sends.
#[track_caller]
fn assert_connections(files: &[NamedTempFile], expected: &[View], translated: u64) {
    let paths: Vec<_> = files.iter().map(|file| file.path().to_owned()).collect();
    let mut ends = Vec::new();
    let each = |record: Record<'_>| {
        if let Step::Open(opened) = record.step {
            ends.push([opened.client, opened.server]);
        }
    };
    let summary = read(&paths, drop, each).unwrap();
    let parsed = expected.iter().map(|view| view.map(|end| end.parse::<SocketAddr>().unwrap()));
    assert_eq!(ends, parsed.collect::<Vec<_>>());
    assert_eq!((summary.traffic.bytes, summary.traffic.gaps), (18 * ends.len() as u64, 0));
    assert_eq!(summary.translated, translated);
}

#[test]
fn a_connection_counts_once_and_has_its_real_ends() {
    let paths: [&[View]; 4] = [
        &[DIALLED, REAL],
        &[REAL, MASQUERADED],
        &[DIALLED, MASQUERADED],
        &[DIALLED, REAL, REAL, MASQUERADED],
    ];
    for views in paths {
        for wire in [opened(RANDOM), unopened(RANDOM)] {
            assert_connections(&[file(&through(views, &talk(wire)), 0)], &[REAL], 1);
        }
    }
}

#[test]
fn an_old_connection_may_show_its_client_under_one_alias_only() {
    // Only the port that was dialled tells who sent a PING, and the server's passes that last.
    let mut wire = unopened(RANDOM);
    wire.send(Server, "PING\r\n").send(Client, "PONG\r\n").send(Server, "PING\r\n");
    assert_connections(&[file(&through(&[DIALLED, MASQUERADED], &wire.packets), 0)], &[REAL], 1);
}

#[test]
fn a_capture_may_begin_between_two_copies() {
    for next in [Client, Server] {
        let mut wire = unopened(RANDOM);
        wire.send(Client, "SUB a 1\r\n");
        wire.send(next, if next == Client { "SUB b 2\r\n" } else { "-ERR ''\r\n" });
        let packets = through(&[DIALLED, MASQUERADED], &wire.packets);
        assert_connections(&[file(&packets[1..], 0)], &[MASQUERADED], 1);
    }
}

#[test]
fn either_copy_stands_in_for_the_other() {
    let packets = through(&[DIALLED, MASQUERADED], &talk(opened(RANDOM)));
    for lost in 2..packets.len() {
        let mut packets = packets.clone();
        packets.remove(lost);
        assert_connections(&[file(&packets, 0)], &[REAL], 1);
    }
}

#[test]
fn two_hosts_may_have_captured_one_side_each() {
    let [near, far] = [DIALLED, MASQUERADED].map(|view| through(&[view], &talk(opened(RANDOM))));
    assert_connections(&[file(&near, 0), file(&far, 300)], &[DIALLED], 1);
}

#[test]
fn a_port_that_is_used_again_may_lead_to_another_server() {
    let other = [REAL[0], "10.2.0.10:9001"];
    let first = through(&[DIALLED, REAL], &talk(opened(RANDOM)));
    let second = through(&[DIALLED, other], &talk(opened(RANDOM.map(|it| it / 3))));
    let untranslated = through(&[DIALLED], &talk(opened(RANDOM.map(|it| it / 5))));
    let packets = [first, second, untranslated].concat();
    assert_connections(&[file(&packets, 0)], &[REAL, other, DIALLED], 2);
}

#[test]
fn two_connections_stay_two() {
    let neighbour = ["10.1.0.7:50001", DIALLED[1]];
    let cases = [
        // Both sides of a proxy carry the same bytes.
        (RANDOM, RANDOM.map(|it| it / 3), MASQUERADED),
        (RANDOM, [RANDOM[0], 0x1234_5678], MASQUERADED),
        (RANDOM, RANDOM, neighbour),
        ([1000, 5000], [1000, 5000], MASQUERADED),
        // As natsleuth writes two that open at the same moment.
        ([RANDOM[0]; 2], [RANDOM[0]; 2], MASQUERADED),
    ];
    for (one, other, view) in cases {
        let pairs = talk(opened(one)).into_iter().zip(talk(opened(other)));
        let packets =
            pairs.flat_map(|(one, other)| [seen_as(DIALLED, &one), seen_as(view, &other)]);
        assert_connections(&[file(&packets.collect::<Vec<_>>(), 0)], &[DIALLED, view], 0);
    }
}
