//! What a rule has to say, and the builder that it says it with.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::action::Action;
use super::cause::RuleCause;
use super::change::Change;
use crate::time::Time;
use crate::track::base::client::{Client, ConnectionId};
use crate::track::base::lookup::LookedUp;
use crate::track::servers::symptom::Symptom;
use crate::wire::trace_context::TraceId;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// A notice.
    Info,
    /// A hazard or a redelivery.
    Warning,
    /// Something was refused, lost or disconnected.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    Possible,
    Likely,
    Certain,
}

/// Texts here hold names from the wire as they came. Each output escapes them its own way.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The cause's id.
    pub cause: Cow<'static, str>,
    pub severity: Severity,
    pub confidence: Confidence,
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Arc<Client>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_error: Option<ServerError>,
    pub facts: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub figure: Option<Figure>,
    pub fixes: Vec<String>,
    /// Those of the fixes that a program could apply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
    /// The same on all lines of a finding that is told again as more is learnt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding_id: Option<String>,
    /// The cause on the previous such line, which this one takes the place of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<&'static str>,
    /// The number of the server incident that it tells of, or is a symptom of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incident: Option<u64>,
    /// From the `traceparent` of the message that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<TraceId>,
    /// Set if a failing server could have caused it.
    #[serde(skip)]
    pub symptom: Option<Symptom>,
    /// The lookups that it rests on.
    #[serde(skip)]
    pub lookups: Vec<Arc<LookedUp>>,
    /// What repeats fold by, besides rule and cause. When absent: the stream
    /// and consumer in the facts, else the client.
    #[serde(skip)]
    pub object: Option<String>,
    /// Connections besides the client's that the finding rests on.
    #[serde(skip)]
    pub involved: Vec<ConnectionId>,
    /// Those of them that it takes to be in the client's account.
    #[serde(skip)]
    pub peers: Vec<Client>,
}

/// The server's own words: a JetStream error, a status or an `-ERR`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ServerError {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub err_code: Option<u32>,
    pub description: String,
    /// What it answered and what became of it, as in `in reply to the commit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    pub text: String,
    /// The figure shows the same, so an output that draws it can leave this out.
    #[serde(skip)]
    pub drawn: bool,
}

/// Evidence that is understood faster as a picture.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Figure {
    /// Messages of a batch, in order. A long batch shows only those near the fault.
    Batch { messages: Vec<BatchRow> },
    /// A stored configuration beside a requested one.
    Comparison { fields: Vec<FieldRow> },
    /// What happened to a message and its neighbours, in order.
    Timeline {
        #[serde(skip_serializing_if = "Option::is_none")]
        ack_wait_ms: Option<u64>,
        marks: Vec<Mark>,
    },
}

#[derive(Clone, Debug, Serialize)]
pub struct BatchRow {
    pub batch_sequence: u64,
    pub subject: String,
    /// What its headers ask for, as in `expects 2`; may be empty.
    pub asks: String,
    /// Its part in the fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FieldRow {
    pub field: String,
    /// Absent when the stored configuration was not seen; null when the field is unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<Value>,
    pub requested: Value,
    /// Whether the server refuses to change it.
    pub fixed: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Mark {
    pub time: Time,
    /// The message's sequence in its stream or channel.
    pub sequence: u64,
    pub what: MarkKind,
    /// As in `copies 2 to 60, every 30 s`.
    pub label: String,
    /// Set if it stands for several copies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copies: Option<CopyTimes>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CopyTimes {
    pub count: u64,
    /// How many came before the first of `times`.
    pub earlier: u64,
    /// Of many copies, those before the last are left out.
    pub times: Vec<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MarkKind {
    Delivered,
    Copy,
    Ack,
    Nak,
    InProgress,
    Disconnected,
}

/// Facts, evidence or fixes that several findings share. [`Finding::and`] adds them.
pub trait Detail: FnOnce(Finding) -> Finding {}

impl<F: FnOnce(Finding) -> Finding> Detail for F {}

impl Finding {
    /// A certain finding. The summary states the problem and stands alone.
    pub fn new(severity: Severity, cause: impl RuleCause, summary: impl Into<String>) -> Self {
        Self {
            cause: cause.id().into(),
            severity,
            confidence: Confidence::Certain,
            summary: summary.into(),
            client: None,
            server_error: None,
            facts: Map::new(),
            evidence: Vec::new(),
            figure: None,
            fixes: Vec::new(),
            actions: Vec::new(),
            finding_id: None,
            replaces: None,
            incident: None,
            trace_id: None,
            symptom: None,
            lookups: Vec::new(),
            object: None,
            involved: Vec::new(),
            peers: Vec::new(),
        }
    }

    pub fn error(cause: impl RuleCause, summary: impl Into<String>) -> Self {
        Self::new(Severity::Error, cause, summary)
    }

    pub fn warning(cause: impl RuleCause, summary: impl Into<String>) -> Self {
        Self::new(Severity::Warning, cause, summary)
    }

    pub fn info(cause: impl RuleCause, summary: impl Into<String>) -> Self {
        Self::new(Severity::Info, cause, summary)
    }

    pub fn has_cause(&self, cause: impl RuleCause) -> bool {
        self.cause == cause.id()
    }

    /// Lowers the confidence; nothing raises it again.
    pub fn at_most(mut self, confidence: Confidence) -> Self {
        self.confidence = self.confidence.min(confidence);
        self
    }

    pub fn client(mut self, client: &Arc<Client>) -> Self {
        self.client = Some(Arc::clone(client));
        self
    }

    /// The finding rests on what another client of the same account did or was told.
    pub fn involving(mut self, other: &Client) -> Self {
        self.peers.push(other.clone());
        self.witnessed_by(other)
    }

    /// The finding rests on what another client saw, whichever account that is in.
    pub fn witnessed_by(mut self, other: &Client) -> Self {
        self.involved.push(other.connection);
        self
    }

    /// Claims less if it is only by inference that the involved clients are in one account.
    pub fn allowing_for_inferred_account(mut self) -> Self {
        let peers = std::mem::take(&mut self.peers);
        let peer =
            self.client.as_ref().and_then(|own| peers.iter().find(|it| !own.shares_login_with(it)));
        match (self.client.clone(), peer) {
        (Some(own), Some(peer)) => self.at_most(Confidence::Likely).note(format!(
            "{own} and {peer} are taken to be in one account, which no handshake showed; --one-account says that they are"
        )),
        _ => self,
    }
    }

    pub fn server_error(mut self, error: impl Into<ServerError>) -> Self {
        self.server_error = Some(error.into());
        self
    }

    /// Records a fact. `None` is left out, since the unknown is never reported.
    pub fn fact(mut self, key: &str, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(Value::Null) | Err(_) => {}
            Ok(value) => drop(self.facts.insert(key.to_owned(), value)),
        }
        self
    }

    /// A fact that is text, such as a name.
    pub fn text_fact(&self, key: &str) -> Option<&str> {
        self.facts.get(key)?.as_str()
    }

    /// Something that was seen, and when.
    pub fn seen(self, time: Time, text: impl Into<String>) -> Self {
        // `Time::MIN` stands for some time before the traffic came into view.
        let time = Some(time).filter(|time| *time != Time::MIN);
        self.with_evidence(time, text.into(), false)
    }

    /// Like [`seen`](Self::seen), for what the figure shows too.
    pub fn drawn(self, time: Time, text: impl Into<String>) -> Self {
        self.with_evidence(Some(time), text.into(), true)
    }

    /// Something that is inferred, or that was not seen.
    pub fn note(self, text: impl Into<String>) -> Self {
        self.with_evidence(None, text.into(), false)
    }

    pub fn figure(mut self, figure: Figure) -> Self {
        self.figure = Some(figure);
        self
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fixes.push(fix.into());
        self
    }

    /// A fix that a program could apply. Its sentence displays the change.
    pub fn fix_by(mut self, fix: impl Into<String>, change: Change) -> Self {
        self = self.fix(fix);
        self.actions.extend(change.into_action(self.fixes.len()));
        self
    }

    /// The first id that is given stands. A finding without one gets its event's.
    pub fn in_trace(mut self, trace_id: Option<TraceId>) -> Self {
        self.trace_id = self.trace_id.or(trace_id);
        self
    }

    pub fn about(mut self, object: impl Into<String>) -> Self {
        self.object = Some(object.into());
        self
    }

    /// It may be told again, at the same severity. `key` is the same each time, and `told` is the cause that was last given.
    pub fn revisable(mut self, key: impl Hash, told: Option<impl RuleCause>) -> Self {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        self.finding_id = Some(format!("{:012x}", hasher.finish() >> 16));
        self.replaces = told.map(|cause| cause.id());
        self
    }

    pub fn and(self, detail: impl Detail) -> Self {
        detail(self)
    }

    /// Applies a step that needs something which may be unknown.
    pub fn with<T>(self, known: Option<T>, step: impl FnOnce(Self, T) -> Self) -> Self {
        match known {
            Some(value) => step(self, value),
            None => self,
        }
    }

    /// Applies a step only if the condition holds.
    pub fn when(self, condition: bool, step: impl FnOnce(Self) -> Self) -> Self {
        if condition { step(self) } else { self }
    }

    fn with_evidence(mut self, time: Option<Time>, text: String, drawn: bool) -> Self {
        self.evidence.push(Evidence { time, text, drawn });
        self
    }
}
