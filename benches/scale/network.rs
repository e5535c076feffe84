//! Made-up TCP connections to one server, written as tcpdump would see them on Ethernet.

use std::fs::File;
use std::io::BufWriter;
use std::time::Duration;

use etherparse::{PacketBuilder, TcpHeader};
use fastrand::Rng;
use pcap_file::pcap::{PcapPacket, PcapWriter};

const SEGMENT: usize = 1460;
const SERVER: ([u8; 4], u16) = ([10, 0, 0, 1], 4222);
const START: Duration = Duration::from_secs(1_800_000_000);

#[derive(Clone, Copy)]
pub enum Sender {
    Client,
    Server,
}

impl Sender {
    fn peer(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Segment<'a> {
    Syn,
    SynAck,
    Data(&'a [u8]),
    Ack,
    Fin,
}

#[derive(Clone, Copy, Default)]
pub struct Written {
    pub packets: u64,
    pub file_bytes: u64,
    pub payload_bytes: u64,
}

pub struct Network {
    /// Since the Unix epoch.
    pub now: Duration,
    pub written: Written,
    file: PcapWriter<BufWriter<File>>,
    /// For each connection, the next sequence number of each [`Sender`].
    sequences: Vec<[u32; 2]>,
    random: Rng,
}

impl Network {
    pub fn new(file: File, random: Rng) -> Self {
        let file = PcapWriter::new(BufWriter::with_capacity(1 << 20, file)).unwrap();
        Self { now: START, written: Written::default(), file, sequences: Vec::new(), random }
    }

    /// Returns the new connection's number; they count from 0.
    pub fn open(&mut self) -> usize {
        let connection = self.sequences.len();
        self.sequences.push([self.random.u32(..), self.random.u32(..)]);
        self.packet(connection, Sender::Client, Segment::Syn);
        self.packet(connection, Sender::Server, Segment::SynAck);
        self.packet(connection, Sender::Client, Segment::Ack);
        connection
    }

    /// One write. About every second segment draws a bare acknowledgement.
    pub fn send(&mut self, connection: usize, sender: Sender, bytes: &[u8]) {
        for payload in bytes.chunks(SEGMENT) {
            self.packet(connection, sender, Segment::Data(payload));
            if self.random.bool() {
                self.packet(connection, sender.peer(), Segment::Ack);
            }
        }
        self.written.payload_bytes += bytes.len() as u64;
    }

    /// Closes every connection, and waits for the disk so that it is quiet during a measurement.
    pub fn finish(mut self) -> Written {
        for connection in 0..self.sequences.len() {
            self.packet(connection, Sender::Client, Segment::Fin);
            self.packet(connection, Sender::Server, Segment::Fin);
            self.packet(connection, Sender::Client, Segment::Ack);
        }
        self.file.into_inner().into_inner().unwrap().sync_all().unwrap();
        self.written
    }

    fn packet(&mut self, connection: usize, sender: Sender, segment: Segment) {
        let [high, low] = u16::try_from(connection).unwrap().to_be_bytes();
        let ends = [([10, 1, high, low], 50_000), SERVER];
        let (own, peer) = (sender as usize, sender.peer() as usize);
        let sequences = &mut self.sequences[connection];
        let payload = if let Segment::Data(payload) = segment { payload } else { &[] };

        let mut tcp = TcpHeader::new(ends[own].1, ends[peer].1, sequences[own], u16::MAX);
        tcp.syn = matches!(segment, Segment::Syn | Segment::SynAck);
        tcp.fin = segment == Segment::Fin;
        tcp.ack = segment != Segment::Syn;
        tcp.acknowledgment_number = if tcp.ack { sequences[peer] } else { 0 };
        let occupied = payload.len() as u32 + u32::from(tcp.syn || tcp.fin);
        sequences[own] = sequences[own].wrapping_add(occupied);

        let link = PacketBuilder::ethernet2([2; 6], [6; 6]);
        let headers = link.ipv4(ends[own].0, ends[peer].0, 64).tcp_header(tcp);
        let mut frame = Vec::with_capacity(headers.size(payload.len()));
        headers.write(&mut frame, payload).unwrap();

        self.now += Duration::from_micros(self.random.u64(5..100));
        let packet = PcapPacket::new(self.now, frame.len() as u32, frame).unwrap();
        self.written.file_bytes += self.file.write_packet(&packet).unwrap() as u64;
        self.written.packets += 1;
    }
}
