//! The packets of one pcap or pcapng file.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use pcap_file::DataLink;
use pcap_file::pcap::{PcapParseError, PcapParser, PcapTsResolution};
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketOption;
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::{ENHANCED_PACKET_BLOCK, PACKET_BLOCK, SIMPLE_PACKET_BLOCK};
use pcap_file::pcapng::{Block, PcapNgParseError, PcapNgParser};

use super::error::{Error, Flaw, FlawKind};
use super::pipe::Pipe;
use super::window::{Window, blocking};
use crate::capture::event::Omission;
use crate::time::Time;

/// A longer record is taken for damage. The largest real ones come from BIG TCP, at 512 KiB.
const MAX_RECORD: usize = 8 << 20;
const MAX_INTERFACES: usize = 1 << 16;
const PCAPNG_MAGIC: &[u8] = b"\x0a\x0d\x0d\x0a";

pub struct File {
    name: String,
    window: Window,
    format: Format,
    /// The record at the start of the window, once it is known to hold a packet.
    current: Option<Located>,
    pub flaw: Option<Flaw>,
}

/// A captured frame.
pub struct Packet<'a> {
    pub time: Time,
    pub link: DataLink,
    pub bytes: &'a [u8],
    /// How many bytes the snap length removed from its end.
    pub cut: usize,
    /// We wrote it ourselves, to stand for an unknown number of bytes.
    pub placeholder: bool,
}

struct Located {
    time: Time,
    link: DataLink,
    frame: Range<usize>,
    original_length: usize,
    placeholder: bool,
    record_length: usize,
}

enum Format {
    Pcap(PcapParser),
    PcapNg(Box<PcapNgParser>),
}

enum Parsed {
    Packet(Located),
    Other { record_length: usize },
    Incomplete,
    Damaged,
}

impl File {
    /// Opens a file and moves to its first packet.
    pub fn open(path: &Path, taken: Rc<Cell<u64>>) -> Result<Self, Error> {
        let piped = path == Path::new("-");
        let name = if piped { "standard input".to_owned() } else { path.display().to_string() };
        let unreadable = |cause| Error::Unreadable { name: name.clone(), cause };
        let source = source(path).map_err(unreadable)?;
        let mut window = Window::new(source, taken).map_err(unreadable)?;
        let Some(format) = Format::detect(&mut window).map_err(unreadable)? else {
            return Err(match window.bytes() {
                [] => Error::Empty { name },
                start => Error::NotACapture { name, hint: hint(start) },
            });
        };
        let mut file = Self { name, window, format, current: None, flaw: None };
        while file.advance().is_pending() {}
        Ok(file)
    }

    /// The time of the current packet; `None` once the file has ended.
    pub fn time(&self) -> Option<Time> {
        self.current.as_ref().map(|packet| packet.time)
    }

    pub fn packet(&self) -> Option<Packet<'_>> {
        let Located { time, link, frame, original_length, placeholder, .. } =
            self.current.as_ref()?;
        let bytes = self.window.bytes().get(frame.clone())?;
        let cut = original_length.saturating_sub(bytes.len());
        Some(Packet { time: *time, link: *link, bytes, cut, placeholder: *placeholder })
    }

    /// Moves to the next packet. While that is pending, it must be called again.
    pub fn advance(&mut self) -> Poll<()> {
        let previous = self.time().unwrap_or_default();
        if let Some(packet) = self.current.take() {
            self.window.consume(packet.record_length);
        }
        let kind = loop {
            let parsed = match &mut self.format {
                Format::Pcap(parser) => parse_pcap(parser, self.window.bytes()),
                Format::PcapNg(parser) => parse_pcapng(parser, self.window.bytes(), previous),
            };
            match parsed {
                Parsed::Packet(packet) => {
                    self.current = Some(packet);
                    return Poll::Ready(());
                }
                Parsed::Other { record_length } => self.window.consume(record_length),
                Parsed::Damaged => break FlawKind::Damaged,
                Parsed::Incomplete => match self.window.extend() {
                    Ok(true) => {}
                    Ok(false) if self.window.bytes().is_empty() => return Poll::Ready(()),
                    Ok(false) => break FlawKind::CutOff,
                    Err(error) => match error.kind() {
                        io::ErrorKind::WouldBlock => return Poll::Pending,
                        io::ErrorKind::UnexpectedEof => break FlawKind::CutOff,
                        _ => break FlawKind::Unreadable(error.to_string()),
                    },
                },
            }
        };
        self.flaw = Some(Flaw { file: self.name.clone(), offset: self.window.offset(), kind });
        Poll::Ready(())
    }
}

impl Format {
    /// Consumes the file's header, if it is that of a capture.
    fn detect(window: &mut Window) -> io::Result<Option<Self>> {
        loop {
            let bytes = window.bytes();
            let header = if bytes.starts_with(PCAPNG_MAGIC) {
                match PcapNgParser::new(bytes) {
                    Ok((rest, parser)) => Some((rest.len(), Self::PcapNg(Box::new(parser)))),
                    Err(PcapNgParseError::IncompleteBuffer(..)) => None,
                    Err(_) => return Ok(None),
                }
            } else {
                match PcapParser::new(bytes) {
                    Ok((rest, parser)) => Some((rest.len(), Self::Pcap(parser))),
                    Err(PcapParseError::IncompleteBuffer(..)) => None,
                    Err(_) => return Ok(None),
                }
            };
            if let Some((rest, format)) = header {
                window.consume(bytes.len() - rest);
                return Ok(Some(format));
            }
            if bytes.len() > MAX_RECORD || !blocking(|| window.extend())? {
                return Ok(None);
            }
        }
    }
}

fn source(path: &Path) -> io::Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(Pipe::new(io::stdin())?));
    }
    let file = std::fs::File::open(path)?;
    Ok(if file.metadata()?.is_file() { Box::new(file) } else { Box::new(Pipe::new(file)?) })
}

fn parse_pcap(parser: &PcapParser, bytes: &[u8]) -> Parsed {
    let (rest, packet) = match parser.next_raw_packet(bytes) {
        Ok(parsed) => parsed,
        Err(PcapParseError::IncompleteBuffer(needed, _)) if needed <= MAX_RECORD => {
            return Parsed::Incomplete;
        }
        Err(_) => return Parsed::Damaged,
    };
    let header = parser.header();
    let fraction = match header.ts_resolution {
        PcapTsResolution::MicroSecond => Duration::from_micros(packet.ts_frac.into()),
        PcapTsResolution::NanoSecond => Duration::from_nanos(packet.ts_frac.into()),
    };
    // The format has no checksum, so only an implausible record gives damage away.
    let plausible = fraction <= Duration::from_secs(1)
        && (1..=MAX_RECORD).contains(&(packet.orig_len as usize))
        && packet.incl_len <= packet.orig_len;
    if !plausible {
        return Parsed::Damaged;
    }
    Parsed::Packet(Located {
        time: Time::default() + Duration::from_secs(packet.ts_sec.into()) + fraction,
        link: header.datalink,
        frame: position(&packet.data, bytes),
        original_length: packet.orig_len as usize,
        placeholder: false,
        record_length: bytes.len() - rest.len(),
    })
}

fn parse_pcapng(parser: &mut PcapNgParser, bytes: &[u8], previous: Time) -> Parsed {
    let (rest, block) = match parser.next_raw_block(bytes) {
        Ok(parsed) if parser.interfaces().len() <= MAX_INTERFACES => parsed,
        Err(PcapNgParseError::IncompleteBuffer(needed, _)) if needed <= MAX_RECORD => {
            return Parsed::Incomplete;
        }
        _ => return Parsed::Damaged,
    };
    let record_length = bytes.len() - rest.len();
    if ![ENHANCED_PACKET_BLOCK, PACKET_BLOCK, SIMPLE_PACKET_BLOCK].contains(&block.type_) {
        return Parsed::Other { record_length };
    }
    let at = |since_epoch| Time::default() + since_epoch;
    let block = block.try_into_block(parser.state());
    let placeholder =
        matches!(&block, Ok(Block::EnhancedPacket(p)) if p.options.iter().any(marks_omission));
    let (interface, time, original_length, frame) = match block {
        Ok(Block::EnhancedPacket(p)) => (p.interface_id, at(p.timestamp), p.original_len, p.data),
        Ok(Block::Packet(p)) => (p.interface_id.into(), at(p.timestamp), p.original_len, p.data),
        Ok(Block::SimplePacket(p)) => (0, previous, p.original_len, p.data),
        _ => return Parsed::Damaged,
    };
    let Some(interface) = parser.interfaces().get(interface as usize) else {
        return Parsed::Damaged;
    };
    Parsed::Packet(Located {
        time,
        link: interface.linktype,
        frame: position(&frame, bytes),
        original_length: original_length as usize,
        placeholder,
        record_length,
    })
}

fn marks_omission(option: &EnhancedPacketOption<'_>) -> bool {
    matches!(option, EnhancedPacketOption::Common(CommonOption::Comment(text)) if text.starts_with(Omission::MARK))
}

/// Where `part`, which a parser borrowed from `whole`, lies in it.
fn position(part: &[u8], whole: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr().saturating_sub(whole.as_ptr().addr());
    start..start + part.len()
}

/// What to do about the files that are most often mistaken for a capture.
fn hint(start: &[u8]) -> &'static str {
    const ARCHIVES: [&[u8]; 5] =
        [b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"PK\x03\x04", b"\x04\x22\x4d\x18"];
    if ARCHIVES.iter().any(|magic| start.starts_with(magic)) {
        ": it is compressed with something other than gzip, so unpack it first"
    } else if start
        .iter()
        .take(256)
        .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
    {
        ": it is text, and tcpdump writes a capture only with -w FILE"
    } else {
        ""
    }
}
