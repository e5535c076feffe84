//! The records of pcap and pcapng, from bytes that may end anywhere.

mod pcap;
mod pcapng;
mod record;

use self::pcap::Pcap;
use self::pcapng::Section;
use self::record::Parsed;
pub use self::record::{Frame, MAX_RECORD, Record, Unparsed};

/// What the latest header has said.
#[derive(Default)]
pub enum Format {
    #[default]
    Unknown,
    Pcap(Pcap),
    PcapNg(Section),
}

impl Format {
    /// Parses the record at the start of `bytes`.
    #[inline]
    pub fn parse<'a>(&mut self, bytes: &'a [u8]) -> Parsed<'a> {
        let record = match self {
            Self::Unknown => Err(Unparsed::Invalid),
            Self::Pcap(pcap) => pcap.record(bytes),
            Self::PcapNg(section) => section.block(bytes),
        };
        match record {
            Err(Unparsed::Invalid) => self.header(bytes),
            record => record,
        }
    }

    #[cold]
    fn header<'a>(&mut self, bytes: &[u8]) -> Parsed<'a> {
        let length;
        (*self, length) = match Pcap::header(bytes) {
            Err(Unparsed::Invalid) => Section::header(bytes).map(|(it, n)| (Self::PcapNg(it), n)),
            header => header.map(|(it, n)| (Self::Pcap(it), n)),
        }?;
        Ok((Record::Header, length))
    }
}

/// How many whole records `bytes` start with, a capture's header being the first.
pub fn count_records(mut bytes: &[u8]) -> usize {
    let mut format = Format::default();
    std::iter::from_fn(|| format.parse(bytes).ok().map(|(_, length)| bytes = &bytes[length..]))
        .count()
}
