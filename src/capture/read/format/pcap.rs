//! The classic format: one header, and then packets.

use std::time::Duration;

use pcap_parser::{
    Linktype, parse_pcap_frame, parse_pcap_frame_be, parse_pcap_frame_modified, parse_pcap_header,
};

use super::record::{Frame, MAX_RECORD, Parsed, Record, Unparsed, position};
use crate::time::Time;

const NANOS_PER_SECOND: u64 = Duration::from_secs(1).as_nanos() as u64;

pub struct Pcap {
    link: Linktype,
    nanos_per_tick: u64,
    layout: Layout,
}

enum Layout {
    LittleEndian,
    BigEndian,
    /// With longer records, as some routers write it.
    Modified,
}

impl Pcap {
    pub fn header(bytes: &[u8]) -> Result<(Self, usize), Unparsed> {
        let (_, header) = parse_pcap_header(bytes)?;
        let pcap = Self {
            // The upper bits tell of a frame check sequence, which IP's own length leaves out.
            link: Linktype(header.network.0 & 0xffff),
            nanos_per_tick: if header.is_nanosecond_precision() { 1 } else { 1000 },
            layout: match (header.is_modified_format(), header.is_bigendian()) {
                (true, _) => Layout::Modified,
                (_, true) => Layout::BigEndian,
                _ => Layout::LittleEndian,
            },
        };
        Ok((pcap, header.size()))
    }

    pub fn record<'a>(&self, bytes: &'a [u8]) -> Parsed<'a> {
        let (rest, packet) = match self.layout {
            Layout::LittleEndian => parse_pcap_frame(bytes),
            Layout::BigEndian => parse_pcap_frame_be(bytes),
            Layout::Modified => parse_pcap_frame_modified(bytes),
        }?;
        let nanos = u64::from(packet.ts_usec) * self.nanos_per_tick;
        // The format has no checksum, so only an implausible record gives damage away.
        let plausible = nanos <= NANOS_PER_SECOND
            && (1..=MAX_RECORD).contains(&(packet.origlen as usize))
            && packet.caplen <= packet.origlen;
        if !plausible {
            return Err(Unparsed::Invalid);
        }
        let frame = Frame {
            stamp: Some(Time::from_unix_nanos(u64::from(packet.ts_sec) * NANOS_PER_SECOND + nanos)),
            interface: 0,
            link: self.link,
            bytes: position(packet.data, bytes),
            original_length: packet.origlen as usize,
            placeholder: false,
        };
        Ok((Record::Packet(frame), bytes.len() - rest.len()))
    }
}
