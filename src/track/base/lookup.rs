//! Questions for the optional read-only side connection, and its answers.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::client::Client;
use super::ids::Realm;
use crate::time::Time;
use crate::wire::handshake::Info;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::reply::ApiError;
use crate::wire::jetstream::usage::{AccountInfo, StreamUse};
use crate::wire::subject::Name;

/// All that may be asked. Names come from the wire and are not to be trusted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Question {
    StreamList,
    StreamInfo {
        stream: Name,
    },
    ConsumerInfo {
        stream: Name,
        consumer: Name,
    },
    /// The account as a whole. The answer is the lookup's [`Survey`].
    Survey,
}

#[derive(Clone, Debug)]
pub struct LookupRequest {
    pub id: u64,
    /// Whose account the questions are about.
    pub client: Arc<Client>,
    pub realm: Realm,
    pub questions: Vec<Question>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The server's JSON. A list that came in pages is one answer per page.
    #[serde(with = "raw_json")]
    pub json: Arc<[u8]>,
    /// When the server was asked, which for a cached answer is a while ago.
    pub asked: Time,
}

/// What came of a [`LookupRequest`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookup {
    pub answers: Vec<Answer>,
    pub survey: Option<Survey>,
    /// It is not certain that the lookup is in the client's account.
    pub assumed: bool,
    /// Why some or all questions have no answer.
    pub missing: Option<NoAnswer>,
}

/// A lookup with its questions. A flight recording stores it in this form.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LookedUp {
    pub client: SocketAddr,
    pub questions: Vec<Question>,
    pub lookup: Lookup,
}

impl LookedUp {
    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        let Lookup { answers, survey, .. } = &self.lookup;
        let streams = survey.iter().flat_map(|it| it.streams.as_deref().unwrap_or_default());
        let streams = streams.map(|it| size_of_val(it) + size_of_val(&*it.config.subjects));
        size_of::<Self>()
            + answers.iter().map(|it| size_of_val(it) + it.json.len()).chain(streams).sum::<usize>()
    }
}

/// An account's limits and their use. It comes parsed, since thousands of devices may share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub asked: Time,
    /// The server that the lookup is connected to.
    pub server: Info,
    /// The lookup's account, if that is known.
    pub account: Option<Name>,
    pub info: Option<Arc<AccountInfo>>,
    /// Every stream; absent if the list was not whole.
    pub streams: Option<Arc<[StreamUse]>>,
    /// Since when the account's API advisories have been arriving.
    pub listening_since: Option<Time>,
    /// The latest refusal to create each MQTT stream, and a consumer on each.
    pub overheard: Vec<Overheard>,
}

/// An API call of the server's own that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overheard {
    pub at: Time,
    pub operation: Operation,
    pub stream: Name,
    /// How many replicas it asked for.
    pub replicas: Option<u32>,
    pub error: ApiError,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoAnswer {
    /// No lookup was configured.
    Off,
    /// A clause such as `the lookup was denied $JS.API.INFO`. It holds no credentials.
    Failed(String),
}

impl From<NoAnswer> for Lookup {
    fn from(why: NoAnswer) -> Self {
        Self { missing: Some(why), ..Self::default() }
    }
}

/// Keeps JSON as JSON within other JSON, where the masking of secrets can see into it.
pub mod raw_json {
    use std::sync::Arc;

    use serde::ser::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::value::RawValue;

    pub fn serialize<S: Serializer>(json: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_slice::<&RawValue>(json).map_err(S::Error::custom)?.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
        Ok(Box::<RawValue>::deserialize(deserializer)?.get().as_bytes().into())
    }
}
