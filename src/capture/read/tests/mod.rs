mod formats;
mod nat;
mod tunnels;

use std::io::Write;
use std::time::Duration;

use etherparse::PacketBuilder;
use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapWriter};
use tempfile::NamedTempFile;

use super::*;
use crate::analyzer::Side::{self, Client, Server};
use crate::analyzer::{Aside, Input, Step};

/// One connection as a sender would number it. Tests then lose, repeat and move its packets.
struct Wire {
    next: [u32; 2],
    window: u16,
    packets: Vec<Vec<u8>>,
}

impl Wire {
    fn midway(initial: u32) -> Self {
        Self { next: [initial; 2], window: 1000, packets: Vec::new() }
    }

    fn open(initial: u32) -> Self {
        let mut wire = Self::midway(initial);
        wire.segment(Client, "S", b"").segment(Server, "S.", b"").ack(Client);
        wire
    }

    fn send(&mut self, from: Side, text: &str) -> &mut Self {
        self.segment(from, ".", text.as_bytes())
    }

    fn ack(&mut self, from: Side) -> &mut Self {
        self.send(from, "")
    }

    /// `flags` are tcpdump's.
    fn segment(&mut self, from: Side, flags: &str, payload: &[u8]) -> &mut Self {
        let (own, peer, ports) = (from as usize, from.opposite() as usize, [50_000, 9000]);
        let mut tcp =
            etherparse::TcpHeader::new(ports[own], ports[peer], self.next[own], self.window);
        [tcp.syn, tcp.fin, tcp.rst, tcp.ack] =
            ['S', 'F', 'R', '.'].map(|flag| flags.contains(flag));
        tcp.acknowledgment_number = self.next[peer];
        self.next[own] =
            self.next[own].wrapping_add(payload.len() as u32 + u32::from(tcp.syn || tcp.fin));
        let mut packet = Vec::new();
        PacketBuilder::ipv4([10, 0, 0, 1], [10, 0, 0, 1], 64)
            .tcp_header(tcp)
            .write(&mut packet, payload)
            .unwrap();
        self.packets.push(packet);
        self
    }
}

/// A packet each millisecond.
fn file(packets: &[Vec<u8>], start_ms: u64) -> NamedTempFile {
    let header = PcapHeader { datalink: DataLink::RAW, ..PcapHeader::default() };
    let mut writer = PcapWriter::with_header(Vec::new(), header).unwrap();
    for (packet, ms) in packets.iter().zip(start_ms..) {
        let packet =
            PcapPacket::new(Duration::from_millis(ms), packet.len() as u32, packet).unwrap();
        writer.write_packet(&packet).unwrap();
    }
    saved(&writer.into_inner())
}

fn saved(content: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content).unwrap();
    file
}

fn summary_of(file: &NamedTempFile) -> ReadSummary {
    read(&[file.path().to_owned()], drop, |_| {}).unwrap()
}

fn story_of(files: &[NamedTempFile]) -> String {
    let mut story = Vec::new();
    let paths: Vec<_> = files.iter().map(|file| file.path().to_owned()).collect();
    read_within(
        &Memory::default(),
        &paths,
        drop,
        |_| {},
        |record| {
            story.push(match record.step {
                Step::Open(opened) if opened.from_start => format!("open {}", opened.client.port()),
                Step::Open(opened) => format!("join {}", opened.client.port()),
                Step::Input(Input::Bytes { from, bytes }) => {
                    format!("{from} {}", String::from_utf8_lossy(bytes).trim())
                }
                Step::Input(Input::Gap { from, length }) => format!("{from} lost {length:?}"),
                Step::Input(Input::Closed { by, how }) => format!("{by} {how:?}"),
                Step::Input(Input::Blocked { reader }) => format!("{reader} blocked"),
                Step::Input(Input::Unblocked { reader }) => format!("{reader} unblocked"),
                Step::Input(Input::Aside(Aside::FailedDial(dial))) => {
                    format!("{:?}", dial.attempts[0].failure)
                }
                Step::Input(other) => panic!("a capture cannot show {other:?}"),
                Step::Finish => "finish".to_owned(),
            });
        },
    )
    .unwrap();
    story.join(", ")
}

fn story(wire: &Wire) -> String {
    story_of(&[file(&wire.packets, 0)])
}

#[test]
fn a_lost_request_is_a_gap_before_its_reply() {
    let mut wire = Wire::open(7);
    wire.send(Client, "ask").send(Server, "answer").packets.remove(3);
    assert_eq!(story(&wire), "open 50000, client lost Some(3), server answer, finish");
}

#[test]
fn a_request_that_was_captured_late_still_precedes_its_reply() {
    let mut wire = Wire::open(7);
    wire.send(Client, "ask").send(Server, "answer").packets.swap(3, 4);
    assert_eq!(story(&wire), "open 50000, client ask, server answer, finish");
}

#[test]
fn a_retransmission_may_overlap_and_cross_the_wrap() {
    let mut wire = Wire::open(u32::MAX - 3);
    wire.send(Client, "ab").next[0] -= 2;
    wire.send(Client, "abcd").send(Client, "e");
    assert_eq!(story(&wire), "open 50000, client ab, client cd, client e, finish");
}

#[test]
fn ports_can_be_used_again_with_or_without_a_close() {
    let mut wire = Wire::open(7);
    wire.send(Client, "a").segment(Client, "F.", b"").segment(Server, "F.", b"").ack(Client);
    for initial in [5000, 9] {
        wire.packets.append(&mut Wire::open(initial).send(Client, "b").packets);
    }
    let again = "open 50000, client b, finish";
    assert_eq!(
        story(&wire),
        format!("open 50000, client a, client Fin, server Fin, finish, {again}, {again}")
    );
}

#[test]
fn what_was_in_flight_at_a_reset_opens_nothing() {
    let mut wire = Wire::open(7);
    wire.segment(Server, "R.", b"").send(Client, "PUB a 0\r\n\r\n");
    assert_eq!(story(&wire), "open 50000, server Reset, finish");
}

#[test]
fn a_second_host_repeats_no_stall_and_a_rotated_file_ends_one() {
    let mut wire = Wire::open(7);
    wire.send(Server, "a").window = 0;
    wire.ack(Client).window = 1000;
    wire.ack(Client).send(Client, "b");
    let once = "open 50000, server a, client blocked, client unblocked, client b, finish";
    assert_eq!(story_of(&[file(&wire.packets, 0), file(&wire.packets, 2)]), once);
    assert_eq!(story_of(&[file(&wire.packets[5..], 5), file(&wire.packets[..5], 0)]), once);
}

#[test]
fn midway_the_client_is_told_by_what_it_sends() {
    let mut wire = Wire::midway(7);
    wire.send(Server, "end of a payload\r\n")
        .send(Server, "MSG a 1 0\r\n\r\n")
        .send(Client, "PING\r\n");
    assert_eq!(story(&wire), "join 50000, server MSG a 1 0, client PING, finish");
}

#[test]
fn a_direction_that_was_filtered_out_is_not_silence() {
    let mut wire = Wire::midway(7);
    wire.send(Client, "PUB a b 0\r\n\r\n").send(Server, "reply").ack(Client).packets.remove(1);
    assert_eq!(story(&wire), "join 50000, client PUB a b 0, server lost Some(5), finish");
}

#[test]
fn every_byte_is_delivered_in_its_place_or_counted_as_lost() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut wire = Wire::open(u32::MAX - random.u32(..2000));
        let mut sent = [Vec::new(), Vec::new()];
        for _ in 0..60 {
            let from = if random.bool() { Client } else { Server };
            let payload: Vec<_> = (0..random.usize(1..80)).map(|_| random.u8(..)).collect();
            wire.segment(from, ".", &payload);
            sent[from as usize].extend(payload);
        }
        let lossy = seed % 2 == 0;
        for _ in 0..20 {
            let at = random.usize(3..wire.packets.len() - 5);
            match random.u8(..3) {
                0 if lossy => drop(wire.packets.remove(at)),
                1 => wire.packets.insert(at + random.usize(..5), wire.packets[at].clone()),
                _ => wire.packets.swap(at, at + random.usize(..5)),
            }
        }
        wire.ack(Client).ack(Server);

        let mut positions = [0, 0];
        let capture = file(&wire.packets, 0);
        let summary = read(&[capture.path().to_owned()], drop, |record| match record.step {
            Step::Input(Input::Bytes { from, bytes }) => {
                assert!(
                    sent[from as usize][positions[from as usize]..].starts_with(bytes),
                    "seed {seed}"
                );
                positions[from as usize] += bytes.len();
            }
            Step::Input(Input::Gap { from, length }) => {
                positions[from as usize] += length.unwrap() as usize
            }
            _ => {}
        });
        assert_eq!(positions, sent.map(|bytes| bytes.len()), "seed {seed}");
        assert!(lossy || summary.unwrap().traffic.gaps == 0, "seed {seed}");
    }
}

#[test]
fn packets_in_order_allocate_nothing() {
    let allocations = [100, 10_000].map(|exchanges| {
        let mut wire = Wire::open(7);
        for _ in 0..exchanges {
            wire.send(Client, "PING\r\n").send(Server, "PONG\r\n");
        }
        let capture = file(&wire.packets, 0);
        let paths = [capture.path().to_owned()];
        allocation_counter::measure(|| drop(read(&paths, drop, |_| {}).unwrap())).count_total
    });
    assert_eq!(allocations[0], allocations[1]);
}

#[test]
fn a_connection_goes_dark_only_where_bare_acks_are_captured() {
    for (shows_acks, is_acked, expected) in
        [(true, false, &["dark", "back"][..]), (true, true, &[]), (false, false, &[])]
    {
        let mut wire = Wire::open(1000);
        wire.send(Client, "PING\r\n");
        if shows_acks {
            wire.ack(Server);
        }
        wire.send(Server, "PONG\r\n").send(Client, "PING\r\n");
        if is_acked {
            wire.ack(Server);
        }
        let early = file(&std::mem::take(&mut wire.packets), 0);
        let late = file(&wire.ack(Server).packets, 5000);
        let mut both = NamedTempFile::new().unwrap();
        both.write_all(&std::fs::read(early.path()).unwrap()).unwrap();
        const FILE_HEADER: usize = 24;
        both.write_all(&std::fs::read(late.path()).unwrap()[FILE_HEADER..]).unwrap();

        let mut told = Vec::new();
        let each = |record: Record<'_>| match record.step {
            Step::Input(Input::WentDark { .. }) => told.push("dark"),
            Step::Input(Input::CameBack) => told.push("back"),
            _ => {}
        };
        read(&[both.path().to_owned()], |_| {}, each).unwrap();
        assert_eq!(told, expected);
    }
}

#[test]
fn a_dial_that_fails_is_no_connection() {
    let mut refused = Wire::midway(7);
    refused.segment(Client, "S", b"").segment(Server, "R.", b"");
    assert_eq!(story(&refused), "Refused");

    let syn = &refused.packets[..1];
    assert_eq!(story_of(&[file(syn, 0), file(syn, 1)]), "");
    assert_eq!(story_of(&[file(syn, 0), file(syn, 1000), file(syn, 3000)]), "TimedOut");
}
