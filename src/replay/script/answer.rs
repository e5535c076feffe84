//! What a request was answered with.

use std::fmt;

use serde_json::Value;

use super::op::{Message, text};
use crate::wire::class::Reply;
use crate::wire::jetstream::fast::{FastFault, FastReply};
use crate::wire::jetstream::reply::{ApiError, ApiReply, PubAck};
use crate::wire::nats::Status;

pub const NO_RESPONDERS: u32 = Status::NO_RESPONDERS as u32;

pub enum Answer {
    Refused(Refusal),
    Stored(PubAck),
    /// The JSON of a JetStream API call that succeeded.
    Api(Value),
    /// A status that is no refusal: a heartbeat, or the ordinary end of a pull.
    Status,
    /// An application's reply, a directly read message, or the empty reply within a batch.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// JetStream's `err_code`, or a status.
    pub code: u32,
    pub description: String,
    /// The stream that refused a publish.
    pub stream: Option<String>,
}

impl Answer {
    pub fn of(request: &Message, reply: &Message) -> Self {
        let refused = |error: ApiError, stream| {
            Self::Refused(Refusal { code: error.err_code, description: error.description, stream })
        };
        match Reply::of(&reply.view(), request.api().map(|api| api.operation)) {
            Reply::Status(status) => match (status.code, status.text) {
                (..400 | 404, _) | (408, b"Request Timeout" | b"Requests Pending") => Self::Status,
                (409, b"Batch Completed") => Self::Status,
                (code, words) => Self::Refused(Refusal {
                    code: code.into(),
                    description: text(words),
                    stream: None,
                }),
            },
            Reply::PubAck(PubAck { error: Some(error), stream, .. }) => {
                refused(*error, Some(stream.into()))
            }
            Reply::PubAck(ack) => Self::Stored(ack),
            Reply::Api(body) => match ApiReply::parse(body).and_then(|reply| reply.error) {
                Some(error) => refused(error, None),
                None => Self::Api(reply.json()),
            },
            Reply::Other if FastReply::parse(reply.subject.as_bytes()).is_some() => {
                match serde_json::from_slice(&reply.body) {
                    Ok(FastFault::Err { error, .. }) => refused(error, None),
                    _ => Self::Status,
                }
            }
            Reply::Other => Self::Other,
        }
    }

    /// The stream that stored or refused a publish.
    pub fn stream(&self) -> Option<&str> {
        match self {
            Self::Stored(ack) => Some(&ack.stream),
            other => other.refusal()?.stream.as_deref(),
        }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }
}

impl Refusal {
    pub fn says(&self, words: &str) -> bool {
        self.description.to_lowercase().contains(words)
    }

    /// The last word, which is where the server names a limit or a sequence.
    pub fn last_word(&self) -> &str {
        self.description.rsplit(' ').next().unwrap_or_default()
    }

    pub fn number(&self) -> Option<u64> {
        self.last_word().parse().ok()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.description.as_str() {
            "" if self.code == NO_RESPONDERS => write!(f, "{} (no responders)", self.code),
            description => write!(f, "{} \"{description}\"", self.code),
        }
    }
}
