//! A publish that expects a reply, and the reply.

use serde_json::Value;
use smallvec::SmallVec;

use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::latency::sampler::SampleKey;
use crate::wire::class::Published;
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::jetstream::header;
use crate::wire::jetstream::reply::{ApiError, PubAck};
use crate::wire::nats::{Head, Headers, Message, Status};
use crate::wire::subject::{Name, name};
use crate::wire::trace_context::TraceId;

/// What is kept of a request until its reply. For a core request it takes no allocation.
#[derive(Clone, Debug)]
pub struct Request {
    pub sent: Time,
    /// Counts the requests of its connection, for those of one read have the same time.
    pub number: u64,
    pub subject: SmallVec<[u8; 64]>,
    pub reply: SmallVec<[u8; 64]>,
    /// Headers and body together.
    pub size: usize,
    /// See [`body_key`].
    pub body: u64,
    /// Set when the subject has the shape of a JetStream API request.
    pub api: Option<Box<ApiCall>>,
    /// Other open requests have the same reply subject, so it was paired by order alone.
    pub shares_inbox: bool,
    /// False for pulls, flow control, and questions to whoever may be there.
    pub is_owed_a_reply: bool,
    pub trace_id: Option<TraceId>,
    directives: Directives,
    weight: usize,
}

#[derive(Clone, Debug)]
pub struct ApiCall {
    pub realm: Realm,
    pub operation: Operation,
    pub stream: Option<Name>,
    pub consumer: Option<Name>,
    /// False under an imported prefix, until a reply's `type` says so.
    pub is_confirmed: bool,
    body: Option<Box<[u8]>>,
}

/// Room for a block with one id in it. A `traceparent` does not fit.
type Directives = SmallVec<[u8; SMALL_BLOCK]>;

const SMALL_BLOCK: usize = 64;
const LARGEST_API_BODY: usize = 64 * 1024;
const LARGEST_DIRECTIVES: usize = 4 * 1024;

impl Request {
    // Inlined, it is built in its box and not copied there.
    #[inline(always)]
    pub fn new(now: Time, client: &Client, message: &Message<'_>, class: &Published<'_>) -> Self {
        let Head { subject, reply, total_size, .. } = message.head;
        let reply = reply.unwrap_or_default();
        let api = class.api().map(|api| Box::new(ApiCall::new(client, api, message)));
        let mut trace_id = None;
        let directives = match message.headers.block() {
            [] => Directives::new(),
            block if block.len() <= SMALL_BLOCK => Directives::from_slice(block),
            _ => directives(message.headers, &mut trace_id),
        };
        let held = subject.len() + reply.len() + directives.len();
        Self {
            sent: now,
            number: 0,
            subject: SmallVec::from_slice(subject),
            reply: SmallVec::from_slice(reply),
            size: total_size,
            body: body_key(message),
            weight: size_of::<Self>() + held + api.as_ref().map_or(0, |api| api.weight()),
            api,
            shares_inbox: false,
            is_owed_a_reply: matches!(
                class,
                Published::Core | Published::Api(_) | Published::Bucket { .. }
            ),
            trace_id,
            directives,
        }
    }

    pub fn subject(&self) -> Name {
        name(&self.subject)
    }

    /// Its protocol headers. The application's own may be left out.
    pub fn headers(&self) -> Headers<'_> {
        Headers::new(&self.directives)
    }

    /// A stream answers only some messages of an atomic batch, and some of them twice.
    pub fn is_in_batch(&self) -> bool {
        !self.directives.is_empty() && self.headers().get(header::BATCH_ID).is_some()
    }

    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        self.weight
    }
}

/// A quick fingerprint of a body, which is all that an import leaves of a request as it was.
#[inline]
pub fn body_key(message: &Message<'_>) -> u64 {
    SampleKey::of_body(message.body).get() ^ message.body_size() as u64
}

/// Whether a reply is what a framework sends for a handler that returns nothing.
#[inline]
pub fn is_blank(reply: &Message<'_>) -> bool {
    reply.body_size() <= 4
        && matches!(reply.body, b"" | b"+ACK" | b"null" | b"{}" | b"\"\"" | b"ok" | b"OK")
}

/// The headers that direct JetStream, as a header block of their own. The same pass finds the trace id.
fn directives(headers: Headers<'_>, trace_id: &mut Option<TraceId>) -> Directives {
    // Nats-Request-Info can hold a token.
    let directs = |key: &[u8]| header::is_protocol(key) && key != header::REQUEST_INFO.as_bytes();
    let all = headers.iter().inspect(|(key, value)| {
        *trace_id = trace_id.or_else(|| TraceId::in_header(key, value));
    });
    let mut kept = all.filter(|(key, _)| directs(key)).peekable();
    if kept.peek().is_none() {
        return Directives::new();
    }
    let mut block = Vec::with_capacity(headers.block().len().min(LARGEST_DIRECTIVES));
    block.extend_from_slice(b"NATS/1.0\r\n");
    for (key, value) in kept {
        if block.len() + key.len() + value.len() < LARGEST_DIRECTIVES {
            [key, b": ", value, b"\r\n"].iter().for_each(|part| block.extend_from_slice(part));
        }
    }
    block.extend_from_slice(b"\r\n");
    block.shrink_to_fit();
    block.into()
}

impl ApiCall {
    fn new(client: &Client, subject: ApiSubject<'_>, message: &Message<'_>) -> Self {
        Self {
            realm: Realm::behind_prefix(client, subject.prefix),
            operation: subject.operation,
            stream: subject.stream.map(name),
            consumer: subject.consumer.map(name),
            is_confirmed: subject.is_reserved(),
            body: message.whole_body().filter(|body| body.len() <= LARGEST_API_BODY).map(Box::from),
        }
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + self.body.as_ref().map_or(0, |body| body.len())
    }

    /// Whether the server answers it once, with JSON.
    pub fn has_one_answer(&self) -> bool {
        self.is_confirmed
            && !matches!(self.operation, Operation::DirectGet | Operation::Pull | Operation::Other)
    }

    /// The request's JSON, if it has any and all of it was seen.
    pub fn json(&self) -> Option<Value> {
        serde_json::from_slice(self.body.as_deref()?).ok()
    }

    pub fn stream_id(&self) -> Option<StreamId> {
        Some(StreamId { realm: self.realm.clone(), name: self.stream.clone()? })
    }

    /// An old-style create names its consumer only in the body.
    pub fn consumer_id(&self) -> Option<ConsumerId> {
        let in_body = || {
            let json = self.json()?;
            ["/config/durable_name", "/config/name"].iter().find_map(|path| {
                json.pointer(path)?.as_str().filter(|name| !name.is_empty()).map(Name::from)
            })
        };
        Some(ConsumerId {
            stream: self.stream_id()?,
            name: self.consumer.clone().or_else(in_body)?,
        })
    }
}

/// A message on a request's reply subject.
pub struct Reply<'a> {
    pub message: &'a Message<'a>,
    pub kind: ReplyKind<'a>,
}

pub enum ReplyKind<'a> {
    /// A status line, such as 503 for no responders.
    Status(Status<'a>),
    /// A stream's answer to a publish: stored, or refused with an error.
    PubAck(PubAck),
    /// An answer of the JetStream API. The configurations in it have already been learned.
    Api(Option<ApiError>),
    /// The application's own.
    Other,
}
