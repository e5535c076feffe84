//! The packets' grammar.

use nom::bytes::complete::take;
use nom::combinator::{all_consuming, cond, fail, rest, success, verify};
use nom::multi::{length_data, many1};
use nom::number::complete::{be_u8, be_u16};
use nom::number::streaming;
use nom::{IResult, Needed, Offset, Parser};

use super::{Connect, Field, Filter, MAX_PACKET, Packet, Publish, Will};
use crate::wire::framer::{Grammar, Need, Shape, Stop};
use crate::wire::nats::SMALL_PAYLOAD;
use crate::wire::{Frame, Side, Unreadable, Visitor};

const CONNECT: u8 = 0x10;
const MALFORMED: Unreadable =
    Unreadable::Malformed("an MQTT packet whose fields do not fit its length");

pub struct Mqtt;

impl Grammar for Mqtt {
    type Head<'a> = Packet<'a>;

    const TRAILER: &'static [u8] = &[];

    fn head(input: &[u8]) -> Result<(Packet<'_>, Shape), Stop> {
        let (content, (first, length)) = fixed_header(input).map_err(|error| match error {
            nom::Err::Incomplete(_) => Stop::Incomplete(Need::Bytes(1)),
            _ => Unreadable::UnknownProtocol.into(),
        })?;
        let fixed = input.offset(content);
        let parsed = match first {
            0x30..=0x3f => publish_header_length(first, length, content)?,
            _ if length > MAX_PACKET => {
                return Err(Unreadable::OverLimit("an MQTT control packet above 512 KiB").into());
            }
            _ => length,
        };
        let shape = Shape { head: fixed + parsed, whole: fixed + length };
        let head = prefix(input, shape.head)?;
        match all_consuming(|content| packet(head, first, length - parsed, content))
            .parse(&head[fixed..])
        {
            Ok((_, packet)) => Ok((packet, shape)),
            Err(_) if first == CONNECT && protocol_name(&head[fixed..]).is_err() => {
                Err(Unreadable::UnknownProtocol.into())
            }
            Err(_) => Err(MALFORMED.into()),
        }
    }

    fn keep(_: Side, packet: &Packet<'_>, visitor: &mut impl Visitor) -> usize {
        match packet {
            Packet::Publish(publish) if visitor.wants_mqtt_payloads() => {
                publish.payload_size.min(SMALL_PAYLOAD)
            }
            _ => 0,
        }
    }

    fn frame<'a>(mut packet: Self::Head<'a>, kept: &'a [u8]) -> Option<Frame<'a>> {
        if let Packet::Publish(publish) = &mut packet {
            publish.payload = kept;
        }
        Some(Frame::Mqtt(packet))
    }
}

/// Whether the bytes begin a CONNECT, or nothing while they are too few to tell.
pub fn starts_with_connect(bytes: &[u8]) -> Option<bool> {
    let name = length_data(verify(streaming::be_u16, |&length| length <= 6));
    match (verify(streaming::be_u8, |&first| first == CONNECT), variable_length, name).parse(bytes)
    {
        Ok((_, (_, _, name))) => Some(is_protocol_name(name)),
        Err(nom::Err::Incomplete(_)) => None,
        Err(_) => Some(false),
    }
}

/// Whether a read is exactly some packets that this side could send. MQTT has no marker to
/// search for, so this is how a lost place is found again.
pub fn is_whole_packets(from: Side, mut bytes: &[u8]) -> bool {
    while let Ok((packet, shape)) = Mqtt::head(bytes)
        && could_send(from, &packet)
        && let Some(rest) = bytes.get(shape.whole..)
    {
        if rest.is_empty() {
            return true;
        }
        bytes = rest;
    }
    false
}

fn could_send(from: Side, packet: &Packet<'_>) -> bool {
    use Packet::*;
    match packet {
        Connect(_) | Subscribe { .. } | Unsubscribe { .. } | PingReq | Disconnect => {
            from == Side::Client
        }
        ConnAck { .. } | SubAck { .. } | UnsubAck { .. } | PingResp => from == Side::Server,
        PubAck { id } | PubRec { id } | PubRel { id } | PubComp { id } => *id != 0,
        Publish(publish) => str::from_utf8(publish.topic)
            .is_ok_and(|topic| !topic.is_empty() && !topic.contains(char::is_control)),
    }
}

fn prefix(input: &[u8], length: usize) -> Result<&[u8], Stop> {
    input.get(..length).ok_or_else(|| Stop::Incomplete(Need::Bytes(length - input.len())))
}

/// The byte that holds type and flags, and the length of the rest of the packet.
fn fixed_header(input: &[u8]) -> IResult<&[u8], (u8, usize)> {
    let is_defined = |&first: &u8| match first >> 4 {
        0 | 15 => false,
        3 => qos(first >> 1) < 3,
        6 | 8 | 10 => first & 0x0f == 2,
        _ => first & 0x0f == 0,
    };
    (verify(streaming::be_u8, is_defined), variable_length).parse(input)
}

/// Up to four bytes of seven bits, the lowest first.
fn variable_length(input: &[u8]) -> IResult<&[u8], usize> {
    let mut length = 0;
    for index in 0..4 {
        let byte = input.get(index).ok_or(nom::Err::Incomplete(Needed::new(1)))?;
        length |= usize::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            return Ok((&input[index + 1..], length));
        }
    }
    fail().parse(input)
}

fn qos(bits: u8) -> u8 {
    bits & 3
}

/// The length of a PUBLISH's topic and id.
fn publish_header_length(first: u8, packet_length: usize, content: &[u8]) -> Result<usize, Stop> {
    if packet_length < 2 {
        return Err(MALFORMED.into());
    }
    let topic = content.first_chunk().ok_or(Stop::Incomplete(Need::Bytes(1)))?;
    let id = if qos(first >> 1) > 0 { 2 } else { 0 };
    let length = 2 + usize::from(u16::from_be_bytes(*topic)) + id;
    if length > packet_length { Err(MALFORMED.into()) } else { Ok(length) }
}

fn packet<'a>(
    whole: &'a [u8],
    first: u8,
    payload_size: usize,
    content: &'a [u8],
) -> IResult<&'a [u8], Packet<'a>> {
    let filter = (string, be_u8).map(|(topic, qos)| Filter { topic, qos });
    match first >> 4 {
        1 => connect(whole, content),
        // MQTT 5 adds properties, and a server that speaks it sends them even in a refusal.
        2 => (be_u8, be_u8, cond(content.len() > 2, properties))
            .map(|(flags, return_code, _)| Packet::ConnAck {
                session_present: flags & 1 != 0,
                return_code,
            })
            .parse(content),
        3 => publish(first, payload_size, content),
        4 => be_u16.map(|id| Packet::PubAck { id }).parse(content),
        5 => be_u16.map(|id| Packet::PubRec { id }).parse(content),
        6 => be_u16.map(|id| Packet::PubRel { id }).parse(content),
        7 => be_u16.map(|id| Packet::PubComp { id }).parse(content),
        8 => (be_u16, many1(filter))
            .map(|(id, filters)| Packet::Subscribe { id, filters })
            .parse(content),
        9 => (be_u16, rest)
            .map(|(id, return_codes)| Packet::SubAck { id, return_codes })
            .parse(content),
        10 => (be_u16, many1(string))
            .map(|(id, topics)| Packet::Unsubscribe { id, topics })
            .parse(content),
        11 => be_u16.map(|id| Packet::UnsubAck { id }).parse(content),
        12 => success(Packet::PingReq).parse(content),
        13 => success(Packet::PingResp).parse(content),
        _ => success(Packet::Disconnect).parse(content),
    }
}

fn publish(first: u8, payload_size: usize, content: &[u8]) -> IResult<&[u8], Packet<'_>> {
    let qos = qos(first >> 1);
    let (rest, (topic, id)) = (string, cond(qos > 0, be_u16)).parse(content)?;
    let (duplicate, retain) = (first & 0x08 != 0, first & 0x01 != 0);
    Ok((
        rest,
        Packet::Publish(Publish { topic, id, qos, duplicate, retain, payload_size, payload: &[] }),
    ))
}

fn connect<'a>(whole: &'a [u8], content: &'a [u8]) -> IResult<&'a [u8], Packet<'a>> {
    let field = |value: &'a [u8]| {
        let start = whole.offset(value);
        Field { value, range: start..start + value.len() }
    };
    let (rest, (protocol_name, protocol_level, flags, keep_alive)) =
        (protocol_name, be_u8, be_u8, be_u16).parse(content)?;
    let has = |flag: u8| flags & flag != 0;
    let is_v5 = protocol_level == 5;
    let will = (cond(is_v5, properties), string, string).map(|(_, topic, message)| Will {
        topic,
        message: field(message),
        qos: qos(flags >> 3),
        retain: has(0x20),
    });
    let (rest, (properties, client_id, will, user, password)) = (
        cond(is_v5, properties.map(field)),
        string.map(field),
        cond(has(0x04), will),
        cond(has(0x80), string.map(field)),
        cond(has(0x40), string.map(field)),
    )
        .parse(rest)?;
    let clean_session = has(0x02);
    let connect = Connect {
        protocol_name,
        protocol_level,
        clean_session,
        has_stray_will_flags: will.is_none() && has(0x38),
        has_reserved_flag: has(0x01),
        keep_alive,
        properties,
        client_id: client_id.value,
        client_id_range: client_id.range,
        will,
        user,
        password,
    };
    Ok((rest, Packet::Connect(connect)))
}

fn protocol_name(input: &[u8]) -> IResult<&[u8], &[u8]> {
    verify(string, is_protocol_name).parse(input)
}

fn is_protocol_name(name: &[u8]) -> bool {
    matches!(name, b"MQTT" | b"MQIsdp")
}

fn string(input: &[u8]) -> IResult<&[u8], &[u8]> {
    be_u16.flat_map(take).parse(input)
}

fn properties(input: &[u8]) -> IResult<&[u8], &[u8]> {
    variable_length.flat_map(take).parse(input)
}
