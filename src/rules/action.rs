//! A fix as data, which a program can apply through the JetStream API. Its JSON form is public.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// Which of the finding's fixes it carries out, counting from 1.
    pub fix: usize,
    pub kind: ActionKind,
    pub stream: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer: Option<String>,
    /// The message to delete, or the one to which a consumer is reset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// Fields of the configuration, with the API's names and values. Null unsets one.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub set: Map<String, Value>,
    /// Takes the place of `$JS.API`, for a stream of another domain or account than the client's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_prefix: Option<String>,
    /// The `nats` command that does the same, as an argument list. Empty if there is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    pub safety: Safety,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    /// Send the stored configuration back, with `set` laid over it.
    UpdateStream,
    /// The same, for a consumer.
    UpdateConsumer,
    ResumeConsumer,
    ResetConsumer,
    /// So that its client can create it anew.
    DeleteConsumer,
    /// So that its client can create it anew.
    DeleteStream,
    DeleteMessage,
}

/// The most that an action can cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Safety {
    Safe,
    /// A consumer's position and acks.
    LosesState,
    /// Messages, at once or from then on.
    LosesData,
}
