//! Takes a recording apart, so that a test can write it as another tool would have.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use etherparse::{PacketBuilder, SlicedPacket, TcpHeader, TransportSlice};
use flate2::read::GzDecoder;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapReader, PcapTsResolution, PcapWriter};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionBlock;
use pcap_file::{DataLink, Endianness};

/// A TCP segment between two ports of one host.
#[derive(Clone)]
pub struct Packet {
    pub time: Duration,
    pub tcp: TcpHeader,
    pub payload: Vec<u8>,
}

pub fn load(recording: &Path) -> Vec<Packet> {
    let mut file: Box<dyn Read> = Box::new(File::open(recording).unwrap());
    if recording.extension().is_some_and(|it| it == "gz") {
        file = Box::new(GzDecoder::new(file));
    }
    let mut reader = PcapReader::new(file).unwrap();
    let mut packets = Vec::new();
    while let Some(packet) = reader.next_packet() {
        let packet = packet.unwrap();
        let Some(TransportSlice::Tcp(tcp)) =
            SlicedPacket::from_ethernet(packet.data()).unwrap().transport
        else {
            continue;
        };
        packets.push(Packet {
            time: packet.timestamp(),
            tcp: tcp.to_header(),
            payload: tcp.payload().to_vec(),
        });
    }
    packets
}

#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub pcapng: bool,
    pub endianness: Endianness,
    /// For pcap.
    pub resolution: PcapTsResolution,
    pub link: DataLink,
    pub link_header: &'static [u8],
    pub ipv6: bool,
    pub snap_length: usize,
}

pub const USUAL: Form = Form {
    pcapng: false,
    endianness: Endianness::Little,
    resolution: PcapTsResolution::MicroSecond,
    link: DataLink::ETHERNET,
    link_header: b"DESTINSOURCE\x08\x00",
    ipv6: false,
    snap_length: 262_144,
};

impl Form {
    pub fn encode(self, packets: &[Packet]) -> Vec<u8> {
        let frames = packets.iter().map(|packet| {
            let mut frame = self.frame(packet);
            let length = frame.len() as u32;
            frame.truncate(self.snap_length);
            (packet.time, length, frame)
        });
        let (endianness, snaplen) = (self.endianness, self.snap_length as u32);
        if self.pcapng {
            let mut writer = PcapNgWriter::with_endianness(Vec::new(), endianness).unwrap();
            writer.write_pcapng_block(InterfaceDescriptionBlock::new(self.link, snaplen)).unwrap();
            for (timestamp, original_len, frame) in frames {
                let block = EnhancedPacketBlock {
                    timestamp,
                    original_len,
                    data: frame.into(),
                    ..Default::default()
                };
                writer.write_pcapng_block(block).unwrap();
            }
            return writer.into_inner();
        }
        let header = PcapHeader {
            datalink: self.link,
            ts_resolution: self.resolution,
            endianness,
            snaplen,
            ..Default::default()
        };
        let mut writer = PcapWriter::with_header(Vec::new(), header).unwrap();
        for (time, length, frame) in frames {
            writer.write_packet(&PcapPacket::new(time, length, frame).unwrap()).unwrap();
        }
        writer.into_inner()
    }

    fn frame(self, packet: &Packet) -> Vec<u8> {
        let (v4, v6) = ([127, 0, 0, 1], std::net::Ipv6Addr::LOCALHOST.octets());
        let ip = if self.ipv6 {
            PacketBuilder::ipv6(v6, v6, 64)
        } else {
            PacketBuilder::ipv4(v4, v4, 64)
        };
        let mut frame = self.link_header.to_vec();
        ip.tcp_header(packet.tcp.clone()).write(&mut frame, &packet.payload).unwrap();
        frame
    }
}
