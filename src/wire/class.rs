//! What a NATS message is: an ack, a pull, an API call, a consumer's delivery, or the
//! application's own. Tracking, tracing and masking all go by this one answer.

use super::Side;
use super::jetstream::ack;
use super::jetstream::api::{ApiSubject, Operation};
use super::jetstream::fast::FastReply;
use super::jetstream::reply::{ApiReply, PubAck};
use super::nats::{Head, Message, Status};
use super::stan::{self, Recogniser};
use super::subject::matches;

#[derive(Debug, PartialEq, Eq)]
pub enum Class<'a> {
    Published(Published<'a>),
    Delivered(Delivered<'a>),
}

/// What a client sent.
#[derive(Debug, PartialEq, Eq)]
pub enum Published<'a> {
    /// The application's own. With a reply subject it is a request, or a publish to a stream.
    Core,
    /// To a delivery's ack subject, which may yet prove malformed.
    Ack,
    /// The answer to a flow control request.
    FlowControl,
    /// A request for a consumer's next messages. It has a reply subject.
    Pull(ApiSubject<'a>),
    /// Any other request that has the shape of the JetStream API.
    Api(ApiSubject<'a>),
    /// A write to a key-value or object bucket. One to another domain goes `via` its API prefix.
    Bucket {
        via: Option<ApiSubject<'a>>,
    },
    /// A message of a fast-ingest batch.
    FastIngest(FastReply<'a>),
    /// A question to whichever services are running.
    Discovery,
    System(System),
    Stan(stan::Sent),
}

/// What the server sent.
#[derive(Debug, PartialEq, Eq)]
pub enum Delivered<'a> {
    /// A subscription's message, or a [`Reply`].
    Core,
    /// A stored message. Its ack subject may yet prove malformed.
    Consumer {
        ack_subject: &'a [u8],
    },
    /// A status line and no body: no responders, the end of a pull, a heartbeat, flow control.
    Status(Status<'a>),
    /// What a stream says of this connection's fast-ingest batch.
    FastIngest(FastReply<'a>),
    Stan(stan::Received),
}

/// What a message on a request's reply subject says.
#[derive(Debug, PartialEq, Eq)]
pub enum Reply<'a> {
    Status(Status<'a>),
    /// A stream's answer to a publish: stored, or refused with an error.
    PubAck(PubAck),
    /// The JSON of the JetStream API, for [`ApiReply::parse`].
    Api(&'a [u8]),
    /// The application's own, or one whose body was not kept.
    Other,
}

/// The subjects on which the server speaks for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// Auth callout and account claims, which carry nothing but credentials.
    Credentials,
    /// Events, advisories and monitoring, in which the server describes its clients.
    Report,
}

/// Classifies one connection's messages. It must be given each of them once, in order.
#[derive(Default)]
pub struct Classifier {
    stan: Recogniser,
    has_fast_batches: bool,
}

impl Classifier {
    pub fn classify<'a>(&mut self, from: Side, message: &Message<'a>) -> Class<'a> {
        match from {
            Side::Client => Class::Published(self.published(message)),
            Side::Server => Class::Delivered(self.delivered(message)),
        }
    }

    /// Whether a glance shows it to be `Core`, whichever side sent it: it has no reply subject,
    /// no headers and an application's subject. Such a message need not be classified.
    #[inline(always)]
    pub fn is_plain(&self, message: &Message<'_>) -> bool {
        let Head { subject, reply, header_size, .. } = message.head;
        reply.is_none()
            && header_size == 0
            && message.headers.is_empty()
            && matches!(subject.first(), Some(first) if !matches!(first, b'$' | b'_'))
            && !self.has_fast_batches
            && self.stan.rules_out(message)
    }

    #[inline(always)]
    pub fn published<'a>(&mut self, message: &Message<'a>) -> Published<'a> {
        let Head { subject, reply, .. } = message.head;
        if subject.starts_with(ack::PREFIX) {
            return Published::Ack;
        }
        if let Some(frame) = reply.and_then(FastReply::parse) {
            self.has_fast_batches = true;
            return Published::FastIngest(frame);
        }
        if subject.starts_with(b"$")
            && let Some(reserved) = Published::reserved(&message.head)
        {
            return reserved;
        }
        if let Some(sent) = self.stan.sent(message) {
            return Published::Stan(sent);
        }
        reply.and_then(|_| ApiSubject::parse(subject)).map_or(Published::Core, Published::call)
    }

    #[inline(always)]
    pub fn delivered<'a>(&mut self, message: &Message<'a>) -> Delivered<'a> {
        let Head { subject, reply, .. } = message.head;
        if let Some(ack_subject) = reply.filter(|reply| reply.starts_with(ack::PREFIX)) {
            return Delivered::Consumer { ack_subject };
        }
        if let Some(received) = self.stan.received(message) {
            return Delivered::Stan(received);
        }
        if self.has_fast_batches
            && let Some(frame) = FastReply::parse(subject)
        {
            return Delivered::FastIngest(frame);
        }
        bare_status(message).map_or(Delivered::Core, Delivered::Status)
    }

    /// Whether it takes all of a large body to read this message.
    pub fn wants_body(&self, from: Side, head: &Head<'_>) -> bool {
        from == Side::Server && self.stan.may_be_delivery(head)
    }

    /// Some of the connection was not seen: its beginning, or a gap.
    pub fn missed(&mut self) {
        self.stan.missed();
    }

    /// Roughly how much memory it holds, which is none without NATS Streaming.
    pub fn weight(&self) -> usize {
        self.stan.weight()
    }
}

impl<'a> Published<'a> {
    /// The API subject that it was sent to, or through.
    pub fn api(&self) -> Option<ApiSubject<'a>> {
        match *self {
            Self::Pull(api) | Self::Api(api) => Some(api),
            Self::Bucket { via } => via,
            _ => None,
        }
    }

    fn reserved(head: &Head<'a>) -> Option<Self> {
        let is_bucket =
            |subject: &[u8]| subject.starts_with(b"$KV.") || subject.starts_with(b"$O.");
        match head.subject {
            subject if is_bucket(subject) => Some(Self::Bucket { via: None }),
            subject if subject.starts_with(b"$JS.FC.") => Some(Self::FlowControl),
            subject if subject.starts_with(b"$SRV.") => Some(Self::Discovery),
            subject => System::of(subject).map(Self::System).or_else(|| {
                let api = head.reply.and_then(|_| ApiSubject::parse(subject))?;
                let is_write = subject.get(api.prefix.len() + 1..).is_some_and(is_bucket);
                Some(if is_write { Self::Bucket { via: Some(api) } } else { Self::call(api) })
            }),
        }
    }

    fn call(api: ApiSubject<'a>) -> Self {
        if api.operation == Operation::Pull { Self::Pull(api) } else { Self::Api(api) }
    }
}

impl<'a> Reply<'a> {
    /// `asked` is the request's operation, if it went to the JetStream API.
    #[inline(always)]
    pub fn of(message: &Message<'a>, asked: Option<Operation>) -> Self {
        if let Some(status) = bare_status(message) {
            return Self::Status(status);
        }
        // A direct get answers with a stored message, which is the application's whatever it looks like.
        match message.whole_body().filter(|_| asked != Some(Operation::DirectGet)) {
            Some(body) if ApiReply::is_announced_by(body) => Self::Api(body),
            Some(body) => PubAck::parse(body).map_or(Self::Other, Self::PubAck),
            None => Self::Other,
        }
    }
}

impl System {
    pub fn of(subject: &[u8]) -> Option<Self> {
        const CREDENTIALS: [&[u8]; 4] = [
            b"$SYS.REQ.USER.AUTH",
            b"$SYS.REQ.CLAIMS.>",
            b"$SYS.REQ.ACCOUNT.*.CLAIMS.>",
            b"$SYS.ACCOUNT.*.CLAIMS.>",
        ];
        if !subject.starts_with(b"$SYS.") && !subject.starts_with(b"$JS.EVENT.") {
            return None;
        }
        let holds_credentials = CREDENTIALS.iter().any(|filter| matches(filter, subject));
        Some(if holds_credentials { Self::Credentials } else { Self::Report })
    }
}

#[inline(always)]
fn bare_status<'a>(message: &Message<'a>) -> Option<Status<'a>> {
    let is_bare = message.head.header_size > 0 && message.body_size() == 0;
    is_bare.then(|| message.headers.status()).flatten()
}
