//! A story as it is printed. The names of its keys and outcomes are public.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::analyzer::Client;
use crate::time::Time;
use crate::wire::subject::Name;

pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct Story {
    pub schema: u32,
    pub subject: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Name>,
    pub size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub msg_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kv_operation: Option<Name>,
    pub published: Option<Publish>,
    pub fates: Vec<Fate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub near_misses: Vec<NearMiss>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
}

#[derive(Serialize)]
pub struct Publish {
    pub time: Time,
    pub client: Arc<Client>,
    /// When the server refused it for lack of permission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denied: Option<Time>,
    /// When the server confirmed an MQTT publish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<Time>,
}

/// A stream, a consumer or a subscription.
#[derive(Serialize)]
#[serde(tag = "to", rename_all = "kebab-case")]
pub enum Recipient {
    Stream {
        stream: Name,
    },
    Consumer {
        stream: Name,
        consumer: Name,
    },
    Subscription {
        client: Arc<Client>,
        /// `None` if its SUB was not seen.
        subscription: Option<Name>,
        #[serde(skip_serializing_if = "Option::is_none")]
        queue: Option<Name>,
    },
}

#[derive(Serialize)]
pub struct Fate {
    #[serde(flatten)]
    pub recipient: Recipient,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Serialize)]
pub struct Verdict {
    pub outcome: Outcome,
    /// Of what decided the outcome, where something did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    #[serde(rename = "confidence", serialize_with = "likely", skip_serializing_if = "is_false")]
    pub is_inferred: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deliveries: Option<u64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Stored,
    Duplicate,
    Refused,
    Unconfirmed,
    Acked,
    Terminated,
    Unacked,
    GivenUp,
    Delivered,
    FilteredOut,
    BeforeStart,
    Removed,
    Waiting,
    Denied,
    OtherAccount,
    NotYetSubscribed,
    Unsubscribed,
    Disconnected,
    NoEcho,
    OtherMember,
    Unseen,
}

/// A delivery by a consumer, or a client's answer to one.
#[derive(Clone, Serialize)]
pub struct Event {
    pub time: Time,
    pub event: &'static str,
    pub client: Arc<Client>,
}

#[derive(Serialize)]
pub struct Request {
    pub outcome: RequestOutcome,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
    pub replies: Vec<Reply>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RequestOutcome {
    Replied,
    NoResponders,
    /// A reply was sent, and the caller did not get it.
    ReplyLost,
    Unanswered,
    Unseen,
}

#[derive(Serialize)]
pub struct Reply {
    /// The responder, and when it replied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Arc<Client>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received: Option<Time>,
    pub size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
}

/// One who was probably meant to get it.
#[derive(Serialize)]
pub struct NearMiss {
    #[serde(flatten)]
    pub recipient: Recipient,
    pub why: String,
}

#[derive(Serialize)]
pub struct Payload {
    #[serde(flatten)]
    pub content: Encoded,
    #[serde(skip_serializing_if = "is_false")]
    pub cut: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Encoded {
    Text(String),
    Base64(String),
}

impl Recipient {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Stream { .. } => "stream",
            Self::Consumer { .. } => "consumer",
            Self::Subscription { .. } => "subscription",
        }
    }
}

impl Verdict {
    pub fn at(self, time: impl Into<Option<Time>>) -> Self {
        Self { time: time.into(), ..self }
    }

    pub fn inferred_if(self, is_inferred: bool) -> Self {
        Self { is_inferred: self.is_inferred || is_inferred, ..self }
    }

    pub fn of(self, recipient: Recipient) -> Fate {
        Fate { recipient, verdict: self }
    }
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        let (time, sequence, deliveries, why, events) = Default::default();
        Self { outcome, time, is_inferred: false, sequence, deliveries, why, events }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for RequestOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn is_false(value: &bool) -> bool {
    !value
}

fn likely<S: Serializer>(_: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str("likely")
}
