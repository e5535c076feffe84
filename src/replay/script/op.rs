//! Protocol operations that own their bytes, so that they can be kept, changed and sent again.

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::Value;

use crate::catalog::{self, ErrKind};
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::nats::{self, Head, Headers};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    Info(Bytes),
    Connect(Bytes),
    Pub(Message),
    Msg(Message),
    Sub {
        subject: String,
        queue: Option<String>,
        sid: String,
    },
    Unsub {
        sid: String,
        max: Option<u64>,
    },
    Ping,
    Pong,
    Ok,
    Err(String),
    /// An MQTT packet, or the bytes at which a client stopped making sense.
    Raw(Bytes),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub subject: String,
    /// Empty on a publish.
    pub sid: String,
    pub reply: Option<String>,
    pub headers: Bytes,
    pub body: Bytes,
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Op {
    pub fn encode(&self) -> Cow<'_, [u8]> {
        let line = |line: String| Cow::Owned((line + "\r\n").into_bytes());
        match self {
            Self::Info(json) => line(format!("INFO {}", text(json))),
            Self::Connect(json) => line(format!("CONNECT {}", text(json))),
            Self::Pub(message) => message.encode("PUB").into(),
            Self::Msg(message) => message.encode("MSG").into(),
            Self::Sub { subject, queue: Some(queue), sid } => {
                line(format!("SUB {subject} {queue} {sid}"))
            }
            Self::Sub { subject, queue: None, sid } => line(format!("SUB {subject} {sid}")),
            Self::Unsub { sid, max: Some(max) } => line(format!("UNSUB {sid} {max}")),
            Self::Unsub { sid, max: None } => line(format!("UNSUB {sid}")),
            Self::Ping => b"PING\r\n".into(),
            Self::Pong => b"PONG\r\n".into(),
            Self::Ok => b"+OK\r\n".into(),
            Self::Err(error) => line(format!("-ERR '{error}'")),
            Self::Raw(bytes) => Cow::Borrowed(bytes),
        }
    }

    /// About how many bytes it holds besides its own.
    pub fn weight(&self) -> usize {
        match self {
            Self::Info(bytes) | Self::Connect(bytes) | Self::Raw(bytes) => bytes.len(),
            Self::Pub(message) | Self::Msg(message) => {
                // Each of the two subjects is also a key in an index.
                let subjects =
                    message.subject.len() + message.reply.as_ref().map_or(0, String::len);
                2 * subjects + message.size()
            }
            Self::Sub { subject: text, .. } | Self::Unsub { sid: text, .. } | Self::Err(text) => {
                text.len()
            }
            Self::Ping | Self::Pong | Self::Ok => 0,
        }
    }
}

impl From<nats::Op<'_>> for Op {
    fn from(op: nats::Op<'_>) -> Self {
        match op {
            nats::Op::Info(json) => Self::Info(Bytes::copy_from_slice(json)),
            nats::Op::Connect(json) => Self::Connect(Bytes::copy_from_slice(json)),
            nats::Op::Pub(message) => Self::Pub(message.into()),
            nats::Op::Msg(message) => Self::Msg(message.into()),
            nats::Op::Sub { subject, queue, sid } => {
                Self::Sub { subject: text(subject), queue: queue.map(text), sid: text(sid) }
            }
            nats::Op::Unsub { sid, max } => Self::Unsub { sid: text(sid), max },
            nats::Op::Ping => Self::Ping,
            nats::Op::Pong => Self::Pong,
            nats::Op::Ok => Self::Ok,
            nats::Op::Err(error) => Self::Err(text(error)),
        }
    }
}

/// What was not seen of a body is made up, since its size may be what matters.
impl From<nats::Message<'_>> for Message {
    fn from(message: nats::Message<'_>) -> Self {
        let mut body = message.body.to_vec();
        body.resize(message.body_size().min(nats::MAX_BODY), b'*');
        Self {
            subject: text(message.head.subject),
            sid: text(message.head.sid),
            reply: message.head.reply.map(text),
            headers: Bytes::copy_from_slice(message.headers.block()),
            body: body.into(),
        }
    }
}

impl Message {
    pub fn new(subject: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { subject: subject.into(), body: body.into(), ..Self::default() }
    }

    /// Headers and body together, which is what the server's limits count.
    pub fn size(&self) -> usize {
        self.headers.len() + self.body.len()
    }

    /// As the parsers take it.
    pub fn view(&self) -> nats::Message<'_> {
        let head = Head {
            subject: self.subject.as_bytes(),
            sid: self.sid.as_bytes(),
            reply: self.reply.as_deref().map(str::as_bytes),
            header_size: self.headers.len(),
            total_size: self.size(),
        };
        nats::Message { head, headers: Headers::new(&self.headers), body: &self.body }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(Headers::new(&self.headers).get(name)?).ok()
    }

    /// Keeps each header for which `edit` gives a value.
    pub fn edit_headers(&mut self, edit: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>>) {
        let line = |(name, value): (&[u8], &[u8])| {
            Some([name, b": ", &edit(name, value)?[..], b"\r\n"].concat())
        };
        let lines = Vec::from_iter(Headers::new(&self.headers).iter().filter_map(line).flatten());
        self.headers = match lines.is_empty() {
            true => Bytes::new(),
            false => [b"NATS/1.0\r\n", &lines[..], b"\r\n"].concat().into(),
        };
    }

    pub fn add_header(&mut self, name: &str, value: &str) {
        let others = self.headers.strip_suffix(b"\r\n").unwrap_or(b"NATS/1.0\r\n");
        self.headers = [others, format!("{name}: {value}\r\n\r\n").as_bytes()].concat().into();
    }

    /// Null if the body is no JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// What it asks of the JetStream API, if it has the shape of such a request.
    pub fn api(&self) -> Option<ApiSubject<'_>> {
        ApiSubject::parse(self.subject.as_bytes())
    }

    pub fn is_pull(&self) -> bool {
        self.api().is_some_and(|api| api.operation == Operation::Pull)
    }

    /// Its ack subject, if a consumer delivered it.
    pub fn delivery(&self) -> Option<AckSubject<'_>> {
        AckSubject::parse(self.reply.as_ref()?.as_bytes())
    }

    /// When a stream stored it, by the server's clock, if a consumer delivered it.
    pub fn stored_at(&self) -> Option<u64> {
        self.delivery()?.stored_at(self.reply.as_ref()?.as_bytes())
    }

    /// The delivery that it answers, if it is an ack of any kind.
    pub fn acked(&self) -> Option<AckSubject<'_>> {
        AckSubject::parse(self.subject.as_bytes())
    }

    /// A heartbeat, or a flow control request, which also has a reply subject.
    pub fn is_control(&self) -> bool {
        Headers::new(&self.headers).status().is_some_and(|status| status.code == 100)
    }

    fn encode(&self, verb: &str) -> Vec<u8> {
        let (prefix, sizes) = match self.headers.len() {
            0 => ("", self.size().to_string()),
            headers => ("H", format!("{headers} {}", self.size())),
        };
        let fields = [&self.subject, &self.sid, self.reply.as_deref().unwrap_or_default(), &sizes];
        let fields = Vec::from_iter(fields.into_iter().filter(|field| !field.is_empty()));
        let line = format!("{prefix}{verb} {}\r\n", fields.join(" "));
        [line.as_bytes(), &self.headers, &self.body, b"\r\n"].concat()
    }
}

/// Whether the text of an `-ERR` is of this kind.
pub fn is_error(text: &str, kind: ErrKind) -> bool {
    catalog::protocol_error(text).is_some_and(|it| it.kind == kind)
}
