//! One section of a pcapng file: its byte order, its interfaces and its blocks.

use std::ops::Range;

use nom::Parser;
use nom::number::{self, Endianness};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{
    Block, DSB_MAGIC, EPB_MAGIC, IDB_MAGIC, InterfaceDescriptionBlock, Linktype, OptionCode,
    PcapNGOption, SHB_MAGIC, SPB_MAGIC, SecretsType, parse_block_be, parse_block_le,
    parse_enhancedpacketblock_be, parse_enhancedpacketblock_le, parse_sectionheaderblock,
};

use super::record::{Frame, MAX_RECORD, Parsed, Record, Unparsed, position};
use crate::capture::event::Omission;
use crate::time::Time;

const MAX_INTERFACES: usize = 1 << 16;
const OBSOLETE_PACKET: u32 = 2;
const NANOS_PER_SECOND: u128 = 1_000_000_000;

pub struct Section {
    order: Endianness,
    interfaces: Vec<Interface>,
}

struct Interface {
    link: Linktype,
    /// Zero for none.
    snap_length: u32,
    tick: Tick,
    offset_nanos: i64,
}

enum Tick {
    Nanos(u64),
    /// No whole number of nanoseconds.
    PerSecond(u128),
}

impl Section {
    pub fn header(bytes: &[u8]) -> Result<(Self, usize), Unparsed> {
        if !bytes.starts_with(&SHB_MAGIC.to_le_bytes()) {
            return Err(Unparsed::Invalid);
        }
        let (rest, header) = parse_sectionheaderblock(bytes)?;
        let order = if header.big_endian() { Endianness::Big } else { Endianness::Little };
        Ok((Self { order, interfaces: Vec::new() }, bytes.len() - rest.len()))
    }

    /// The next section's header is no block of this one.
    pub fn block<'a>(&mut self, bytes: &'a [u8]) -> Parsed<'a> {
        let [kind, length, ..] = *bytes.as_chunks().0 else { return Err(Unparsed::Incomplete) };
        let word = |it| {
            if self.order == Endianness::Big {
                u32::from_be_bytes(it)
            } else {
                u32::from_le_bytes(it)
            }
        };
        let (kind, length) = (word(kind), word(length) as usize);
        if kind == SHB_MAGIC || length < 12 || !length.is_multiple_of(4) {
            return Err(Unparsed::Invalid);
        } else if length > MAX_RECORD {
            let is_secrets = kind == DSB_MAGIC;
            return Err(if is_secrets { Unparsed::OversizedSecrets } else { Unparsed::Invalid });
        }
        let block = bytes.get(..length).ok_or(Unparsed::Incomplete)?;
        if block[4..8] != block[length - 4..] {
            return Err(Unparsed::Invalid);
        }
        let record = match kind {
            EPB_MAGIC => self.enhanced_packet(block).map(Record::Packet),
            IDB_MAGIC | SPB_MAGIC | DSB_MAGIC => self.rare_block(block),
            OBSOLETE_PACKET => self.obsolete_packet(block).map(Record::Packet),
            _ => Some(Record::Other),
        };
        Ok((record.ok_or(Unparsed::Invalid)?, length))
    }

    fn enhanced_packet(&self, bytes: &[u8]) -> Option<Frame> {
        let parsed = match self.order {
            Endianness::Big => parse_enhancedpacketblock_be(bytes),
            _ => parse_enhancedpacketblock_le(bytes),
        };
        let (_, packet) = parsed.as_ref().ok()?;
        let (ticks, data) =
            ((packet.ts_high, packet.ts_low), position(packet.packet_data(), bytes));
        let frame = self.frame(packet.if_id as usize, Some(ticks), data, packet.origlen)?;
        Some(Frame { placeholder: packet.options.iter().any(marks_omission), ..frame })
    }

    #[cold]
    fn rare_block<'a>(&mut self, bytes: &'a [u8]) -> Option<Record<'a>> {
        let parse = if self.order == Endianness::Big { parse_block_be } else { parse_block_le };
        Some(match &parse(bytes).ok()?.1 {
            Block::SimplePacket(packet) => {
                // Only the snap length tells a cut packet from its padding.
                let data = match self.interfaces.first()?.snap_length as usize {
                    0 => packet.packet_data(),
                    limit => packet.packet_data().get(..limit).unwrap_or(packet.packet_data()),
                };
                Record::Packet(self.frame(0, None, position(data, bytes), packet.origlen)?)
            }
            Block::InterfaceDescription(interface) if self.interfaces.len() < MAX_INTERFACES => {
                self.interfaces.push(Interface::new(interface, self.order));
                Record::Other
            }
            Block::DecryptionSecrets(secrets) => match secrets.secrets_type {
                SecretsType::TlsKeyLog => {
                    Record::KeyLog(secrets.data.get(..secrets.secrets_len as usize)?)
                }
                _ => Record::Other,
            },
            _ => return None,
        })
    }

    /// What Wireshark wrote before the enhanced packet block, and `pcap_parser` has no type for.
    fn obsolete_packet(&self, bytes: &[u8]) -> Option<Frame> {
        let half = || number::complete::u16::<_, ()>(self.order);
        let word = || number::complete::u32(self.order);
        let (rest, (interface, _drops, ticks, captured, original)) =
            (half(), half(), (word(), word()), word(), word()).parse(&bytes[8..]).ok()?;
        let data = position(rest.get(..captured as usize)?, bytes);
        self.frame(interface.into(), Some(ticks), data, original)
    }

    fn frame(
        &self,
        interface: usize,
        ticks: Option<(u32, u32)>,
        bytes: Range<usize>,
        original_length: u32,
    ) -> Option<Frame> {
        let described = self.interfaces.get(interface)?;
        Some(Frame {
            stamp: ticks.map(|(high, low)| described.time(u64::from(high) << 32 | u64::from(low))),
            interface,
            link: described.link,
            bytes,
            original_length: original_length as usize,
            placeholder: false,
        })
    }
}

impl Interface {
    fn new(block: &InterfaceDescriptionBlock<'_>, order: Endianness) -> Self {
        let base: u128 = if block.if_tsresol & 0x80 == 0 { 10 } else { 2 };
        let per_second = base.saturating_pow((block.if_tsresol & 0x7f).into());
        let offset = block.options.iter().find(|option| option.code == OptionCode::IfTsoffset);
        let offset = offset.and_then(|it| number::complete::i64::<_, ()>(order)(it.value()).ok());
        Self {
            link: block.linktype,
            snap_length: block.snaplen,
            tick: match NANOS_PER_SECOND % per_second {
                0 => Tick::Nanos((NANOS_PER_SECOND / per_second) as u64),
                _ => Tick::PerSecond(per_second),
            },
            offset_nanos: offset.map_or(0, |(_, it)| it.saturating_mul(NANOS_PER_SECOND as i64)),
        }
    }

    fn time(&self, ticks: u64) -> Time {
        let nanos = match self.tick {
            Tick::Nanos(each) => ticks.saturating_mul(each),
            Tick::PerSecond(rate) => {
                (u128::from(ticks) * NANOS_PER_SECOND / rate).try_into().unwrap_or(u64::MAX)
            }
        };
        Time::from_unix_nanos(nanos.saturating_add_signed(self.offset_nanos))
    }
}

fn marks_omission(option: &PcapNGOption<'_>) -> bool {
    option.code == OptionCode::Comment && option.value().starts_with(Omission::MARK.as_bytes())
}
