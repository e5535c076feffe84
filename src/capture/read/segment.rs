//! The TCP segment inside a captured frame.

use std::borrow::Cow;

use etherparse::LaxIpSlice;

use super::boundary::FileBoundary;
use super::endpoint::{Endpoint, Route};
use super::file::Packet;

use super::layers::tcp_datagram;
use super::undecoded::{Opaque, Undecoded};
use crate::capture::aside;
use crate::time::Time;

const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const ACK: u8 = 0x10;

#[derive(Debug)]
pub struct Segment<'a> {
    pub time: Time,
    /// Tells apart files that overlap in time. A file that follows another takes over its number.
    pub source: usize,
    pub boundary: FileBoundary,
    pub from: Endpoint,
    pub to: Endpoint,
    /// The sequence number of the first payload byte, also in a SYN.
    pub start: u32,
    pub ack: Option<u32>,
    pub syn: bool,
    pub fin: bool,
    pub reset: bool,
    pub zero_window: bool,
    pub payload: Cow<'a, [u8]>,
    /// Payload bytes that the snap length removed.
    pub cut: u32,
    /// It stands for bytes that our own capture left out, however many they were.
    pub placeholder: bool,
    /// It is no TCP at all: its payload is one of our own asides.
    pub is_aside: bool,
}

impl<'a> Segment<'a> {
    pub fn decode(packet: &Packet<'a>, time: Time, source: usize) -> Result<Self, Undecoded> {
        let (ip, datagram) = tcp_datagram(packet.link, packet.bytes)?;
        let carried = ip.payload();
        if carried.ip_number == aside::PROTOCOL {
            return Ok(Self::aside(time, source, carried.payload));
        }
        // Read by hand, because libraries refuse a header whose options were cut off.
        let tcp: &[u8; 16] = carried.payload.first_chunk().ok_or(Undecoded::Short)?;
        let half = |at: usize| u16::from_be_bytes([tcp[at], tcp[at + 1]]);
        let word = |at: usize| u32::from(half(at)) << 16 | u32::from(half(at + 2));
        let flag = |bit: u8| tcp[13] & bit != 0;
        let header_length = usize::from(tcp[12] >> 4) * 4;

        let cut = match declared_length(&ip) {
            Some(length) => length.saturating_sub(datagram.len()),
            None => packet.cut,
        };
        let length = (carried.payload.len() + cut).checked_sub(header_length);
        let length = length.filter(|_| header_length >= 20).ok_or(Opaque::Malformed)?;
        let payload = carried.payload.get(header_length..).unwrap_or_default();
        let (from, to) = match &ip {
            LaxIpSlice::Ipv4(ip) => (
                Endpoint::v4(ip.header().source(), half(0)),
                Endpoint::v4(ip.header().destination(), half(2)),
            ),
            LaxIpSlice::Ipv6(ip) => (
                Endpoint::v6(ip.header().source(), half(0)),
                Endpoint::v6(ip.header().destination(), half(2)),
            ),
        };
        Ok(Self {
            boundary: FileBoundary::default(),
            time,
            source,
            from,
            to,
            start: word(4).wrapping_add(flag(SYN).into()),
            ack: flag(ACK).then(|| word(8)),
            syn: flag(SYN),
            fin: flag(FIN),
            reset: flag(RST),
            zero_window: half(14) == 0 && !flag(SYN) && !flag(RST),
            payload: payload.into(),
            placeholder: packet.placeholder,
            is_aside: false,
            cut: u32::try_from(length - payload.len()).map_err(|_| Opaque::Malformed)?,
        })
    }

    fn aside(time: Time, source: usize, payload: &'a [u8]) -> Self {
        Self {
            time,
            source,
            boundary: FileBoundary::default(),
            from: Endpoint::default(),
            to: Endpoint::default(),
            start: 0,
            ack: None,
            syn: false,
            fin: false,
            reset: false,
            zero_window: false,
            payload: payload.into(),
            cut: 0,
            placeholder: false,
            is_aside: true,
        }
    }

    /// Whether it is a client's bare SYN.
    pub fn is_dial(&self) -> bool {
        self.syn && self.ack.is_none() && self.length() == 0
    }

    pub fn route(&self) -> Route {
        (self.from, self.to)
    }

    /// The payload's length as it was sent.
    pub fn length(&self) -> u64 {
        self.payload.len() as u64 + u64::from(self.cut)
    }

    pub fn into_owned(self) -> Segment<'static> {
        Segment { payload: Cow::Owned(self.payload.into_owned()), ..self }
    }
}

/// How far `sequence` lies beyond `origin`, on a circle of 2³² numbers.
pub fn distance(origin: u32, sequence: u32) -> i64 {
    sequence.wrapping_sub(origin).cast_signed().into()
}

/// The datagram's length by its own header. Segmentation offload can leave that zero.
fn declared_length(ip: &LaxIpSlice<'_>) -> Option<usize> {
    let (length, header) = match ip {
        LaxIpSlice::Ipv4(ip) => (ip.header().total_len(), 0),
        LaxIpSlice::Ipv6(ip) => (ip.header().payload_length(), 40),
    };
    (length > 0).then_some(usize::from(length) + header)
}
