//! What becomes of requests, who was there to answer them, and how often the API is called.

mod answers;
mod caller;
mod directory;
mod rates;
mod responder;

use std::sync::{Arc, LazyLock};

use ahash::RandomState;

pub use self::answers::History;
pub use self::caller::{Caller, Listening};
pub use self::directory::{Change, Directory, Holder, Presence, Subscriber};
pub use self::rates::Rates;
pub use self::responder::Responder;
use super::client::Client;
use super::event::Event;
use super::ids::StreamId;
use super::request::Request;
use super::window::Rate;
use crate::catalog;
use crate::time::Time;
use crate::wire::subject::Name;

pub enum CallEvent {
    /// The server said at once that nobody takes the subject.
    NoResponders(Call),
    Unanswered(Call, Listening),
    /// JetStream answered with a status line that is not routine.
    Declined {
        call: Call,
        entry: &'static catalog::Status,
        text: String,
    },
    /// Both a stream and a service answered.
    Intercepted {
        call: Call,
        stream: Name,
        stored: Time,
        served: Time,
        was_stream_first: bool,
    },
    Polled {
        client: Arc<Client>,
        stream: StreamId,
        consumer: Option<Name>,
        rate: Rate,
    },
    /// `are_disposable` unless each is different and all seem to be kept.
    ConsumersCreated {
        client: Arc<Client>,
        stream: StreamId,
        rate: Rate,
        are_disposable: bool,
    },
}

#[derive(Clone)]
pub struct Call {
    pub client: Arc<Client>,
    pub request: Request,
    pub history: History,
}

impl From<CallEvent> for Event {
    fn from(event: CallEvent) -> Self {
        Self::Call(Box::new(event))
    }
}

/// A keyed hash that is the same on every connection.
fn fingerprint(bytes: &[u8]) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEYS.hash_one(bytes)
}

/// Whether a subject has the prefix that libraries give their reply subjects by default.
pub fn is_inbox(subject: &[u8]) -> bool {
    subject.starts_with(b"_INBOX")
}
