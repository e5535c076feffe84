//! A NATS Streaming request that failed.

use std::sync::Arc;

use super::base::client::Client;
use crate::time::Time;
use crate::wire::stan::Request;
use crate::wire::subject::Name;

pub struct StanEvent {
    pub client: Arc<Client>,
    pub call: StanRequest,
    pub failure: StanFailure,
}

/// What is known of a request. Names that it does not have, or that were not seen, are `None`.
#[derive(Clone, Debug)]
pub struct StanRequest {
    pub kind: Request,
    pub sent: Time,
    pub cluster: Option<Name>,
    pub client_id: Option<Name>,
    pub channel: Option<Name>,
    pub durable: Option<Name>,
    /// AckWait in seconds, and MaxInflight.
    pub asked: Option<(i32, i32)>,
}

pub enum StanFailure {
    Refused(String),
    NoResponders,
    /// A connect that drew nothing, from a client that is not told of missing responders.
    Silence,
}
