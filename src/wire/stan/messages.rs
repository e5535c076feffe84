//! The protobuf messages of NATS Streaming. Fields that are not needed, payloads among them, are
//! left out of these structs, so decoding skips them.

use prost::Message;
use prost::encoding::decode_varint;

#[derive(Message)]
pub struct ConnectRequest {
    #[prost(string, tag = "1")]
    pub client_id: String,
    #[prost(bytes, tag = "2")]
    pub heartbeat_inbox: Vec<u8>,
}

impl ConnectRequest {
    /// Whether a body has the shape of one, for use under a discover prefix that is not the usual:
    /// a client id, an inbox, protocol 1, a connection id and the ping settings.
    #[inline]
    pub fn is_shape_of(body: &[u8]) -> bool {
        let after_names = || {
            let (inbox, rest) = delimited(0x12, delimited(0x0a, body)?.1)?;
            let (connection_id, rest) = delimited(0x22, rest.strip_prefix(&[0x18, 1])?)?;
            Some(inbox.contains(&b'.') && connection_id.len() >= 16 && rest.starts_with(&[0x28]))
        };
        body.first() == Some(&0x0a) && after_names().unwrap_or(false)
    }
}

#[derive(Message)]
pub struct ConnectResponse {
    #[prost(bytes, tag = "1")]
    pub publish_prefix: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub subscribe: Vec<u8>,
    #[prost(bytes, tag = "3")]
    pub unsubscribe: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub close: Vec<u8>,
    #[prost(string, tag = "5")]
    pub error: String,
    #[prost(bytes, tag = "6")]
    pub close_subscription: Vec<u8>,
    #[prost(bytes, tag = "7")]
    pub ping: Vec<u8>,
}

#[derive(Message)]
pub struct SubscriptionRequest {
    #[prost(string, tag = "1")]
    pub client_id: String,
    #[prost(string, tag = "2")]
    pub channel: String,
    #[prost(string, tag = "3")]
    pub queue: String,
    #[prost(bytes, tag = "4")]
    pub inbox: Vec<u8>,
    #[prost(int32, tag = "5")]
    pub max_in_flight: i32,
    #[prost(int32, tag = "6")]
    pub ack_wait_seconds: i32,
    #[prost(string, tag = "7")]
    pub durable: String,
}

/// Also answers an [`UnsubscribeRequest`].
#[derive(Message)]
pub struct SubscriptionResponse {
    #[prost(bytes, tag = "2")]
    pub ack_inbox: Vec<u8>,
    #[prost(string, tag = "3")]
    pub error: String,
}

#[derive(Message)]
pub struct UnsubscribeRequest {
    #[prost(string, tag = "2")]
    pub channel: String,
    /// Normally the ack inbox.
    #[prost(bytes, tag = "3")]
    pub inbox: Vec<u8>,
}

#[derive(Message)]
pub struct CloseRequest {
    #[prost(string, tag = "1")]
    pub client_id: String,
}

/// A delivery.
#[derive(Message)]
pub struct MsgProto {
    #[prost(uint64, tag = "1")]
    pub sequence: u64,
    /// Nanoseconds since the epoch.
    #[prost(int64, tag = "5")]
    pub stored_at: i64,
    #[prost(bool, tag = "6")]
    pub redelivered: bool,
    /// Old servers do not send it, and a restart or a takeover sets it back.
    #[prost(uint32, tag = "7")]
    pub redelivery_count: u32,
}

impl MsgProto {
    /// The channel, if the body begins as a delivery does.
    #[inline]
    pub fn channel_of(body: &[u8]) -> Option<&[u8]> {
        let mut rest = body.strip_prefix(&[0x08])?;
        decode_varint(&mut rest).ok()?;
        delimited(0x12, rest).map(|(channel, _)| channel).filter(|channel| is_channel(channel))
    }

    /// How often it has been delivered, this time included.
    pub fn count(&self) -> u64 {
        1 + u64::from(self.redelivery_count.max(self.redelivered.into()))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Ack<'a> {
    pub channel: &'a [u8],
    pub sequence: u64,
}

impl<'a> Ack<'a> {
    /// Exact, since its shape is all that identifies an ack whose subscription was not seen.
    #[inline]
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let (channel, rest) = delimited(0x0a, body)?;
        let mut rest = rest.strip_prefix(&[0x10])?;
        let sequence = decode_varint(&mut rest).ok()?;
        rest.is_empty().then_some(Self { channel, sequence })
    }
}

/// The guid and the channel of a publish, which precede its payload.
pub fn publish_names(body: &[u8]) -> Option<(&[u8], &[u8])> {
    let (guid, rest) = delimited(0x12, delimited(0x0a, body)?.1)?;
    Some((guid, delimited(0x1a, rest)?.0))
}

#[derive(Message)]
pub struct PubAck {
    #[prost(bytes, tag = "1")]
    pub guid: Vec<u8>,
    #[prost(string, tag = "2")]
    pub error: String,
}

impl PubAck {
    /// Whether it holds a guid and nothing else, as nearly all do.
    #[inline]
    pub fn is_plain(body: &[u8]) -> bool {
        delimited(0x0a, body).is_some_and(|(_, rest)| rest.is_empty())
    }
}

/// Answers a close or a ping.
#[derive(Message)]
pub struct PlainResponse {
    #[prost(string, tag = "1")]
    pub error: String,
}

/// Borrows a string or bytes field from the front, where a derived struct would copy it.
#[inline]
fn delimited(key: u8, body: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = body.strip_prefix(&[key])?;
    let length = decode_varint(&mut rest).ok()?;
    rest.split_at_checked(usize::try_from(length).ok()?)
}

fn is_channel(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|byte| *byte > b' ' && !matches!(byte, b'*' | b'>' | b'/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delivery_is_read_around_its_payload() {
        let body = b"\x08\x02\x12\x06orders\x22\x05job 2\x28\x07\x30\x01\x38\x03";
        let delivery = MsgProto::decode(&body[..]).unwrap();
        assert_eq!((delivery.sequence, delivery.count()), (2, 4));
        assert_eq!(MsgProto::channel_of(body), Some(&b"orders"[..]));
        assert_eq!(MsgProto { redelivered: true, ..MsgProto::default() }.count(), 2);
    }

    #[test]
    fn an_ack_has_nothing_more_and_nothing_less() {
        let body = b"\x0a\x06orders\x10\x81\x01";
        assert_eq!(Ack::parse(body), Some(Ack { channel: b"orders", sequence: 129 }));
        assert_eq!(Ack::parse(&[body, &b"\x18\x01"[..]].concat()), None);
        assert!((0..body.len()).all(|length| Ack::parse(&body[..length]).is_none()));
    }

    #[test]
    fn an_application_message_is_no_connect_request() {
        let connect = b"\x0a\x01a\x12\x08_INBOX.x\x18\x01\x22\x100123456789abcdef\x28\x05\x30\x03";
        assert!(ConnectRequest::is_shape_of(connect));
        assert!(!ConnectRequest::is_shape_of(b"\x0a\x03ann\x12\x05a@b.c\x18\x01\x22\x02NZ"));
    }
}
