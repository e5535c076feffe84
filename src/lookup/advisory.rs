//! The server's notice of one JetStream API call in the lookup's account.
//!
//! An advisory can hold another client's token, so only these few fields are ever read.

use serde::Deserialize;
use serde_json::Value;

use super::call::Call;
use crate::catalog::code::STREAM_NAME_IN_USE;
use crate::time::Time;
use crate::track::base::lookup::Overheard;
use crate::track::mqtt::streams;
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::jetstream::reply::ApiError;
use crate::wire::subject::Name;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Advisory {
    subject: String,
    pub client: Caller,
    /// JSON in a string, as is the response.
    request: String,
    response: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Caller {
    #[serde(rename = "acc")]
    pub account: Option<Name>,
    pub name: Option<Name>,
}

#[derive(Deserialize)]
struct Response {
    error: Option<ApiError>,
}

/// A call that creates, alters or removes a stream or one of its consumers.
pub struct Change<'a> {
    operation: Operation,
    stream: &'a [u8],
    pub error: Option<ApiError>,
    request: &'a str,
}

impl Advisory {
    pub fn change(&self) -> Option<Change<'_>> {
        let ApiSubject { operation, stream, .. } = ApiSubject::parse(self.subject.as_bytes())?;
        if !alters_a_stream(operation) && !alters_a_consumer(operation) {
            return None;
        }
        let error = serde_json::from_str(&self.response).ok().and_then(|it: Response| it.error);
        Some(Change { operation, stream: stream?, error, request: &self.request })
    }
}

impl Change<'_> {
    pub fn outdates(&self, call: &Call) -> bool {
        match call {
            // Only the consumers of MQTT streams are counted from a list.
            Call::AccountInfo | Call::StreamList => {
                alters_a_stream(self.operation) || streams::named(self.stream).is_some()
            }
            Call::StreamInfo { stream } | Call::ConsumerInfo { stream, .. } => {
                stream.as_bytes() == self.stream
            }
        }
    }

    pub fn supersedes(&self, earlier: &Overheard) -> bool {
        earlier.operation == self.operation && earlier.stream.as_bytes() == self.stream
    }

    /// The refusal to create an MQTT stream, or a consumer on one, if it is that.
    pub fn mqtt_failure(self, at: Time) -> Option<Overheard> {
        let Self { operation, .. } = self;
        if !matches!(operation, Operation::StreamCreate | Operation::ConsumerCreate) {
            return None;
        }
        let error = self.error.filter(|error| error.err_code != STREAM_NAME_IN_USE)?;
        let stream = streams::named(self.stream)?.name.into();
        // In a cluster the request comes with its headers.
        let body = self.request.split_once("\r\n\r\n").map_or(self.request, |(_, body)| body);
        let request: Value = serde_json::from_str(body).unwrap_or_default();
        let replicas = request["num_replicas"].as_u64().and_then(|it| it.try_into().ok());
        Some(Overheard { at, operation, stream, replicas, error })
    }
}

fn alters_a_stream(operation: Operation) -> bool {
    use Operation::{StreamCreate, StreamDelete, StreamPurge, StreamRestore, StreamUpdate};
    matches!(operation, StreamCreate | StreamUpdate | StreamDelete | StreamPurge | StreamRestore)
}

fn alters_a_consumer(operation: Operation) -> bool {
    use Operation::{ConsumerCreate, ConsumerDelete, ConsumerPause, ConsumerReset};
    matches!(operation, ConsumerCreate | ConsumerDelete | ConsumerPause | ConsumerReset)
}
