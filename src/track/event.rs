//! What the trackers tell the rules. Routine traffic raises none of these.

use std::sync::Arc;

use super::calls::CallEvent;
use super::client::Client;
use super::context::Context;
use super::deliveries::event::ConsumerEvent;
use super::deliveries::jetstream::event::SupplyEvent;
use super::health::HealthEvent;
use super::ids::StreamId;
use super::mqtt::MqttEvent;
use super::request::Request;
use super::stan::event::StanEvent;
use super::writes::{RefusedPublish, WriteEvent};
use crate::time::Time;
use crate::wire::jetstream::reply::ApiError;
use crate::wire::{Side, Unreadable};

pub enum Event {
    /// The rest of the connection cannot be parsed.
    Unreadable {
        client: Arc<Client>,
        why: Unreadable,
    },
    /// The analysis itself failed.
    Panicked {
        client: Option<Arc<Client>>,
    },
    TlsFailed {
        client: Arc<Client>,
        with: Side,
        reason: String,
    },
    /// The client was sent an INFO, which is now its `server`.
    Informed(Arc<Client>),
    Refused(Refusal),
    Consumer(Box<ConsumerEvent>),
    Supply(Box<SupplyEvent>),
    Stan(Box<StanEvent>),
    Call(Box<CallEvent>),
    Health(Box<HealthEvent>),
    Mqtt(MqttEvent),
    Write(WriteEvent),
}

impl Event {
    /// Roughly how much memory it holds, where the wire decides that.
    pub fn weight(&self) -> usize {
        match self {
            Self::Refused(Refusal { request, error, publish, .. }) => {
                let publish = publish.as_ref().map_or(0, |publish| publish.weight());
                request.weight() + error.description.len() + publish
            }
            Self::Call(event) => match &**event {
                CallEvent::NoResponders(call) => call.request.weight(),
                _ => 0,
            },
            Self::Write(WriteEvent::Duplicate { write, .. }) => write.weight(),
            _ => 0,
        }
    }
}

/// JetStream answered an API request or a publish with an error.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub at: Time,
    pub client: Arc<Client>,
    pub request: Request,
    pub error: ApiError,
    pub stream: Option<StreamId>,
    /// Set when the request was a publish.
    pub publish: Option<Arc<RefusedPublish>>,
}

impl Refusal {
    pub fn new(cx: &Context, request: Request, error: ApiError) -> Self {
        let stream = request.api.as_ref().and_then(|call| call.stream_id());
        Self { at: cx.now, client: Arc::clone(&cx.client), request, error, stream, publish: None }
    }
}
