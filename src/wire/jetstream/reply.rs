//! What JetStream answers with: publish acks, API replies and the errors in both.

use serde::{Deserialize, Serialize};

use super::info::{ConsumerInfo, StreamInfo};
use crate::wire::subject::{Name, name, number};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiError {
    /// Like an HTTP status.
    pub code: u16,
    /// Zero when the server gave none.
    #[serde(default)]
    pub err_code: u32,
    #[serde(default)]
    pub description: String,
}

impl ApiError {
    /// The last number in the description, as in `wrong last sequence: 6`.
    pub fn number(&self) -> Option<u64> {
        self.description
            .rsplit(|c: char| !c.is_ascii_digit())
            .find(|digits| !digits.is_empty())?
            .parse()
            .ok()
    }
}

/// A stream's answer to a publish.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct PubAck {
    pub stream: Name,
    pub seq: u64,
    pub error: Option<Box<ApiError>>,
    pub domain: Option<Name>,
    #[serde(default)]
    pub duplicate: bool,
    /// How many messages a committed batch stored.
    pub count: Option<u64>,
}

impl PubAck {
    #[inline]
    pub fn parse(body: &[u8]) -> Option<Self> {
        // The server writes its keys in a fixed order, which sets it apart from most services.
        let after_key = body.strip_prefix(br#"{"stream":"#);
        if after_key.is_none() && !body.starts_with(br#"{"error":{"#) {
            return None;
        }
        match after_key.and_then(plain_ack) {
            Some((stream, seq)) => Some(Self { stream: name(stream), seq, ..Self::default() }),
            None => Self::from_json(body),
        }
    }

    #[inline(never)]
    fn from_json(body: &[u8]) -> Option<Self> {
        serde_json::from_slice(body).ok()
    }
}

/// Nearly every ack is just a stream and a sequence, so that form skips the JSON parser.
fn plain_ack(after_key: &[u8]) -> Option<(&[u8], u64)> {
    let rest = after_key.strip_prefix(b"\"")?.strip_suffix(b"}")?;
    let (stream, rest) = rest.split_at(rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?);
    let seq = rest.strip_prefix(br#"","#)?.trim_ascii_start().strip_prefix(br#""seq":"#)?;
    Some((stream, number(seq)?))
}

/// A reply of the JetStream API, with the configurations that it carries.
#[derive(Debug, Default)]
pub struct ApiReply {
    pub error: Option<ApiError>,
    pub streams: Vec<StreamInfo>,
    pub consumers: Vec<ConsumerInfo>,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "type")]
    kind: Name,
    error: Option<ApiError>,
}

#[derive(Deserialize)]
struct Page {
    streams: Option<Vec<StreamInfo>>,
    consumers: Option<Vec<ConsumerInfo>>,
}

impl ApiReply {
    const TYPE_PREFIX: &str = "io.nats.jetstream.api.v1.";

    /// Whether the body says that it is an API reply, which holds under any prefix.
    pub fn is_announced_by(body: &[u8]) -> bool {
        body.strip_prefix(br#"{"type":"#)
            .and_then(|rest| rest.trim_ascii_start().strip_prefix(b"\""))
            .is_some_and(|rest| rest.starts_with(Self::TYPE_PREFIX.as_bytes()))
    }

    pub fn parse(body: &[u8]) -> Option<Self> {
        let Envelope { kind, error } = serde_json::from_slice(body).ok()?;
        let mut reply = Self { error, ..Self::default() };
        match kind.strip_prefix(Self::TYPE_PREFIX)? {
            _ if reply.error.is_some() => {}
            "stream_create_response" | "stream_update_response" | "stream_info_response" => {
                reply.streams.extend(serde_json::from_slice(body).ok());
            }
            "consumer_create_response" | "consumer_info_response" | "consumer_reset_response" => {
                reply.consumers.extend(serde_json::from_slice(body).ok());
            }
            "stream_list_response" | "consumer_list_response" => {
                if let Ok(Page { streams, consumers }) = serde_json::from_slice(body) {
                    reply.streams = streams.unwrap_or_default();
                    reply.consumers = consumers.unwrap_or_default();
                }
            }
            _ => {}
        }
        Some(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_acks_of_every_generation() {
        for body in [
            r#"{"stream":"S","seq":7}"#,
            r#"{"stream":"S", "seq":7}"#,
            r#"{"stream":"\u0053","seq":7}"#,
        ] {
            let expected = PubAck { stream: "S".into(), seq: 7, ..PubAck::default() };
            assert_eq!(PubAck::parse(body.as_bytes()), Some(expected));
        }
    }

    #[test]
    fn a_service_error_is_not_a_publish_ack() {
        assert_eq!(PubAck::parse(br#"{"error":{"code":400,"description":"no such user"}}"#), None);
    }

    #[test]
    fn finds_the_number_in_a_description() {
        let number =
            |text: &str| ApiError { code: 400, err_code: 0, description: text.into() }.number();
        assert_eq!(number("wrong last sequence: 6"), Some(6));
        assert_eq!(number("wrong last sequence"), None);
    }
}
