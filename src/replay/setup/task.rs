//! What the replay does in place of those who were out of the capture's sight.

use serde_json::Value;

use crate::replay::script::Message;
use crate::time::Time;
use crate::wire::jetstream::api::{DEFAULT_PREFIX, Operation};

/// A place in the list of the scratch server's accounts.
pub type AccountId = usize;

/// The time of whatever is done before the first client connects.
pub const BEFOREHAND: Time = Time::MIN;

/// It is done before any step of the same time.
pub struct TimedTask {
    pub at: Time,
    pub account: AccountId,
    pub task: Task,
}

pub enum Task {
    /// A request to the JetStream API.
    Call(Message),
    /// Gives a stream a message that had this sequence in the capture.
    Store {
        stream: String,
        sequence: u64,
        message: Message,
    },
    Publish(Message),
    /// Takes one request on this subject, so that it gets no 503.
    Listen(String),
}

/// The tasks of a replay, and the assumptions behind them in sentences.
#[derive(Default)]
pub struct SetUp {
    pub tasks: Vec<TimedTask>,
    pub assumptions: Vec<String>,
}

impl SetUp {
    pub fn add(&mut self, at: Time, account: AccountId, task: Task) {
        self.tasks.push(TimedTask { at, account, task });
    }

    pub fn assume(&mut self, assumption: impl Into<String>) {
        self.assumptions.push(assumption.into());
    }
}

/// A request about `names`: a stream, and perhaps one of its consumers.
pub fn api_request(operation: Operation, names: &[&str], body: &Value) -> Message {
    let subject = [&[DEFAULT_PREFIX, operation.tokens()], names].concat().join(".");
    Message::new(subject, if body.is_null() { String::new() } else { body.to_string() })
}

/// `before the capture`, or `at 10:00:00.123`.
pub fn when(at: Time) -> String {
    match at {
        BEFOREHAND => "before the capture".into(),
        at => format!("out of sight by {}", at.of_day()),
    }
}
