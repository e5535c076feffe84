//! One line of a trace. Its JSON form is a public format.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::analyzer::{Client, Side};
use crate::rules::finding::ServerError;
use crate::time::Time;

#[derive(Serialize)]
pub struct Operation {
    schema: u32,
    pub time: Time,
    pub client: Arc<Client>,
    pub from: Side,
    pub op: &'static str,
    /// Or an MQTT topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    /// What only some kinds of operation have, such as `reply`, `size` or `queue`.
    #[serde(flatten)]
    pub details: Map<String, Value>,
    /// Names may repeat, so these are pairs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ServerError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Answers>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
    /// The address, an inbox or a packet id, that would make it a reply.
    #[serde(skip)]
    pub sent_to: Option<String>,
    /// The address that its own reply will have.
    #[serde(skip)]
    pub awaits: Option<String>,
}

/// The request that an operation answers.
#[derive(Serialize)]
pub struct Answers {
    pub op: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    pub time: Time,
    latency_us: u128,
}

#[derive(Serialize)]
pub struct Payload {
    #[serde(flatten)]
    pub content: Content,
    /// It is only the beginning of the body.
    pub cut: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Base64(String),
}

impl Operation {
    const SCHEMA: u32 = 1;

    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        const DETAIL: usize = 160;
        let headers = self.headers.iter().flat_map(|(name, value)| [name, value]);
        let payload = self
            .payload
            .iter()
            .map(|Payload { content: Content::Text(text) | Content::Base64(text), .. }| text);
        let texts = headers
            .chain(payload)
            .chain(&self.subject)
            .chain(&self.stream)
            .map(|text| size_of::<String>() + text.len());
        let details =
            self.details.values().map(|value| DETAIL + value.as_str().map_or(0, str::len));
        size_of::<Self>() + texts.chain(details).sum::<usize>()
    }

    pub fn new(time: Time, client: &Arc<Client>, from: Side, op: &'static str) -> Self {
        Self {
            schema: Self::SCHEMA,
            time,
            client: Arc::clone(client),
            from,
            op,
            subject: None,
            stream: None,
            details: Map::new(),
            headers: Vec::new(),
            error: None,
            answers: None,
            payload: None,
            sent_to: None,
            awaits: None,
        }
    }

    /// `None` is left out.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        match value.into() {
            Value::Null => {}
            value => drop(self.details.insert(key.to_owned(), value)),
        }
        self
    }

    pub fn on(self, subject: String) -> Self {
        Self { subject: Some(subject), ..self }
    }

    pub fn failed(self, code: Option<u16>, description: impl Into<String>) -> Self {
        let error = ServerError { code, description: description.into(), ..ServerError::default() };
        Self { error: Some(error), ..self }
    }
}

impl Answers {
    pub fn between(request: &Operation, answered: Time) -> Self {
        Self {
            op: request.op,
            subject: request.subject.clone(),
            time: request.time,
            latency_us: (answered - request.time).as_micros(),
        }
    }
}
