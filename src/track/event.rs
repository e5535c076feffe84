//! What the trackers tell the rules. Routine traffic raises none of these.

use std::sync::Arc;

use super::base::client::Client;
use super::base::ids::StreamId;
use super::base::reachability::Outage;
use super::buckets::BucketEvent;
use super::deliveries::context::ConsumerEvents;
use super::deliveries::event::ConsumerEvent;
use super::deliveries::fault::ConsumerFaultEvent;
use super::health::event::{ConnectionFault, Denial, HealthEvent};
use super::interest::event::InterestEvent;
use super::mqtt::event::MqttEvent;
use super::requests::event::RequestEvent;
use super::requests::request::Request;
use super::routing::event::RoutingEvent;
use super::servers::event::ServerEvent;
use super::sources::SourceEvent;
use super::stan::StanEvent;
use super::writes::event::{RefusedPublish, WriteEvent};
use crate::time::Time;
use crate::wire::greeting::Mismatch;
use crate::wire::jetstream::reply::ApiError;
use crate::wire::trace_context::TraceId;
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
    ProxyHeaderRefused {
        client: Arc<Client>,
        error: Option<String>,
    },
    /// The client was sent an INFO, which is now its `server`.
    Informed(Arc<Client>),
    WrongPort {
        client: Arc<Client>,
        mismatch: Mismatch,
    },
    /// A dial has failed, where the one before had not.
    Unreachable(Arc<Outage>),
    /// That has ended.
    Reached(Arc<Outage>),
    Refused(Refusal),
    Bucket(Box<BucketEvent>),
    Source(Box<SourceEvent>),
    Consumer(Box<ConsumerEvent>),
    ConsumerFault(Box<ConsumerFaultEvent>),
    Stan(Box<StanEvent>),
    Request(Box<RequestEvent>),
    Interest(Box<InterestEvent>),
    Health(Box<HealthEvent>),
    Mqtt(MqttEvent),
    Write(WriteEvent),
    Routing(Box<RoutingEvent>),
    Server(Box<ServerEvent>),
}

impl Event {
    /// Of the one message that it is about. Every finding that comes of it gets this.
    pub fn trace_id(&self) -> Option<TraceId> {
        match self {
            Self::Refused(Refusal { request, publish, .. }) => {
                request.trace_id.or_else(|| publish.as_ref()?.batch.as_ref()?.trace_id())
            }
            Self::Request(event) => match &**event {
                RequestEvent::NoResponders(call)
                | RequestEvent::Unanswered(call, _)
                | RequestEvent::Declined { call, .. }
                | RequestEvent::Intercepted { call, .. }
                | RequestEvent::Preempted { call, .. }
                | RequestEvent::AskedAgain { call, .. } => call.request.trace_id,
                RequestEvent::CutOff(publishes) => publishes.first.trace_id,
                _ => None,
            },
            Self::Write(
                WriteEvent::Duplicate { write, .. } | WriteEvent::RollupDropped { write, .. },
            ) => write.trace_id,
            Self::Write(WriteEvent::Conflict { batch, .. }) => batch.trace_id(),
            Self::Consumer(event) => event.trace_id,
            Self::Health(event) => match event.fault {
                ConnectionFault::Denied(Denial::Publish { trace_id, .. }) => trace_id,
                _ => None,
            },
            _ => None,
        }
    }

    /// Roughly how much memory it holds, where the wire decides that.
    pub fn weight(&self) -> usize {
        match self {
            Self::Refused(Refusal { request, error, publish, .. }) => {
                let publish = publish.as_ref().map_or(0, |publish| publish.weight());
                request.weight() + error.description.len() + publish
            }
            Self::Request(event) => match &**event {
                RequestEvent::NoResponders(call) | RequestEvent::Unanswered(call, _) => {
                    call.request.weight()
                }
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
    pub fn new(at: Time, client: &Arc<Client>, request: Request, error: ApiError) -> Self {
        let stream = request.api.as_ref().and_then(|call| call.stream_id());
        Self { at, client: Arc::clone(client), request, error, stream, publish: None }
    }
}

impl From<RequestEvent> for Event {
    fn from(event: RequestEvent) -> Self {
        Self::Request(Box::new(event))
    }
}

impl From<InterestEvent> for Event {
    fn from(event: InterestEvent) -> Self {
        Self::Interest(Box::new(event))
    }
}

impl From<BucketEvent> for Event {
    fn from(event: BucketEvent) -> Self {
        Self::Bucket(Box::new(event))
    }
}

impl From<WriteEvent> for Event {
    fn from(event: WriteEvent) -> Self {
        Self::Write(event)
    }
}

impl From<MqttEvent> for Event {
    fn from(event: MqttEvent) -> Self {
        Self::Mqtt(event)
    }
}

impl ConsumerEvents for Vec<Event> {
    fn raise(&mut self, event: ConsumerEvent) {
        self.push(Event::Consumer(Box::new(event)));
    }
}

impl From<HealthEvent> for Event {
    fn from(event: HealthEvent) -> Self {
        Self::Health(Box::new(event))
    }
}

impl From<ConsumerFaultEvent> for Event {
    fn from(event: ConsumerFaultEvent) -> Self {
        Self::ConsumerFault(Box::new(event))
    }
}
