//! Streams and consumers as the server describes them.

use std::ops::Deref;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::transform::Transform;
use crate::wire::subject::{self, Name};

pub const DEFAULT_ACK_WAIT: Duration = Duration::from_secs(30);
pub const DEFAULT_MAX_ACK_PENDING: u64 = 1000;

/// The value of a stream's or consumer's setting, if that setting counts nanoseconds.
pub fn as_duration(field: &str, value: &Value) -> Option<Duration> {
    const DURATIONS: [&str; 9] = [
        "ack_wait",
        "backoff",
        "duplicate_window",
        "idle_heartbeat",
        "inactive_threshold",
        "max_age",
        "max_expires",
        "priority_timeout",
        "subject_delete_marker_ttl",
    ];
    value.as_u64().filter(|_| DURATIONS.contains(&field)).map(Duration::from_nanos)
}

/// A configuration: the settings that trackers read often, typed, and the rest as JSON text.
#[derive(Debug)]
pub struct Config<T> {
    settings: T,
    json: Box<RawValue>,
}

impl<T> Config<T> {
    /// Every field, as the server sent it.
    pub fn fields(&self) -> Map<String, Value> {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }

    pub fn json_size(&self) -> usize {
        self.json.get().len()
    }
}

impl<T> Deref for Config<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.settings
    }
}

impl<T> Serialize for Config<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Config<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let settings = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { settings, json })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StreamInfo {
    pub config: Config<StreamSettings>,
    /// To the nanosecond, so it tells the stream from any other of its name.
    pub created: Option<Name>,
    #[serde(default)]
    pub state: StreamState,
}

#[derive(Debug, Deserialize)]
pub struct StreamSettings {
    pub name: Name,
    #[serde(default)]
    pub subjects: Vec<Name>,
    #[serde(default)]
    pub num_replicas: u32,
    #[serde(default)]
    pub deny_purge: bool,
    #[serde(default)]
    pub no_ack: bool,
    pub subject_transform: Option<Transform>,
    #[serde(default)]
    pub retention: Retention,
    #[serde(default)]
    pub discard: Discard,
    #[serde(default)]
    pub max_msgs: Maximum,
    #[serde(default)]
    pub max_bytes: Maximum,
    #[serde(default)]
    pub max_age: Nanos,
    #[serde(default)]
    pub max_msgs_per_subject: Maximum,
    #[serde(default)]
    pub allow_rollup_hdrs: bool,
    #[serde(default)]
    pub allow_msg_ttl: bool,
    #[serde(default)]
    pub storage: Name,
    pub mirror: Option<IgnoredAny>,
    pub sources: Option<Vec<IgnoredAny>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Retention {
    Interest,
    WorkQueue,
    #[default]
    #[serde(other)]
    Limits,
}

/// Which message gives way when a stream is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Discard {
    New,
    #[default]
    #[serde(other)]
    Old,
}

impl StreamSettings {
    /// Whether it also stores what it copies from other streams.
    pub fn is_fed_by_streams(&self) -> bool {
        self.mirror.is_some() || self.sources.as_ref().is_some_and(|sources| !sources.is_empty())
    }

    pub fn takes(&self, published: &[u8]) -> bool {
        self.subjects.iter().any(|filter| subject::matches(filter.as_bytes(), published))
    }

    /// Whether no limit and no ack ever removes a message.
    pub fn keeps_everything(&self) -> bool {
        let limits = [self.max_msgs, self.max_bytes, self.max_msgs_per_subject];
        self.retention == Retention::Limits
            && limits.iter().all(|limit| limit.get().is_none())
            && self.max_age.get().is_none()
    }
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamState {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
    pub consumer_count: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ConsumerInfo {
    pub stream_name: Name,
    pub name: Name,
    pub config: Config<ConsumerSettings>,
    pub created: Option<Name>,
    #[serde(default)]
    pub delivered: Position,
    #[serde(default)]
    pub ack_floor: Position,
    #[serde(default)]
    pub num_pending: u64,
    #[serde(default)]
    pub pause_remaining: Nanos,
    #[serde(skip)]
    pub imposed: ImposedLimits,
}

/// What the server filled in where a create left the field out, in place of the usual default.
/// That is a limit of the server, the account or the stream, and so the most that the field may be.
#[derive(Clone, Copy, Debug, Default)]
pub struct ImposedLimits {
    pub max_batch: Option<u64>,
    pub max_ack_pending: Option<u64>,
}

impl ImposedLimits {
    /// `request` gives the JSON of the create, and is called only if the reply may show a limit.
    pub fn shown_by(stored: &ConsumerSettings, request: impl FnOnce() -> Option<Value>) -> Self {
        let max_batch = stored.max_batch.get();
        let max_ack_pending =
            stored.max_ack_pending.get().filter(|it| *it != DEFAULT_MAX_ACK_PENDING);
        let Some(request) = max_batch.or(max_ack_pending).and_then(|_| request()) else {
            return Self::default();
        };
        let is_left_out =
            |field: &str| request["config"].get(field).is_none_or(|it| it.is_null() || *it == 0);
        Self {
            max_batch: max_batch.filter(|_| is_left_out("max_batch")),
            max_ack_pending: max_ack_pending.filter(|_| is_left_out("max_ack_pending")),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    pub consumer_seq: u64,
    pub stream_seq: u64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ConsumerSettings {
    pub durable_name: Option<Name>,
    pub deliver_subject: Option<Name>,
    pub ack_policy: AckPolicy,
    pub ack_wait: Nanos,
    pub backoff: Vec<Nanos>,
    pub max_deliver: Maximum,
    pub max_ack_pending: Maximum,
    pub max_batch: Maximum,
    pub idle_heartbeat: Nanos,
    pub inactive_threshold: Nanos,
    pub deliver_group: Option<Name>,
    pub deliver_policy: DeliverPolicy,
    pub opt_start_seq: u64,
    pub opt_start_time: Option<Name>,
    filter_subject: Option<Name>,
    filter_subjects: Option<Vec<Name>>,
}

impl ConsumerSettings {
    /// Empty if it takes every subject.
    pub fn filters(&self) -> &[Name] {
        match &self.filter_subject {
            Some(filter) if !filter.is_empty() => std::slice::from_ref(filter),
            _ => self.filter_subjects.as_deref().unwrap_or_default(),
        }
    }

    pub fn is_push(&self) -> bool {
        self.deliver_subject.as_ref().is_some_and(|subject| !subject.is_empty())
    }
}

/// Where in its stream a new consumer starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliverPolicy {
    #[default]
    All,
    Last,
    New,
    ByStartSequence,
    ByStartTime,
    LastPerSubject,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AckPolicy {
    #[default]
    None,
    All,
    Explicit,
    /// A policy under which clients do not ack messages one by one, such as `flow_control`.
    #[serde(other)]
    Other,
}

/// A duration in nanoseconds, where zero means unset.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Nanos(i64);

impl Nanos {
    pub fn get(self) -> Option<Duration> {
        Maximum(self.0).get().map(Duration::from_nanos)
    }
}

/// A limit, where zero and -1 mean none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Maximum(i64);

impl Maximum {
    pub fn get(self) -> Option<u64> {
        u64::try_from(self.0).ok().filter(|limit| *limit > 0)
    }
}
