//! Whether a client that met an error went on to get what it was after.
//!
//! Libraries retry, fall back and replace consumers without a word to the application.

use std::time::Duration;

use super::request::{ApiCall, Request};
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::ConnectionId;
use crate::track::base::counters::Counters;
use crate::track::base::ids::{ConsumerId, StreamId};
use crate::track::base::inbox::stable_hash;
use crate::track::base::table::Table;
use crate::wire::jetstream::api::Operation;

/// nats.go and nats.py send a publish twice more, 250 ms apart. The first pauses of nats.js are as long.
const RETRY_TIME: Duration = Duration::from_secs(1);
/// A fallback takes one round trip, and nats.go waits 1 s before it tries a consumer again.
pub const FALLBACK_TIME: Duration = Duration::from_millis(1500);
/// An ordered reader first waits out two heartbeats, which nats.go asks for every 5 s.
const RESET_TIME: Duration = Duration::from_secs(12);

/// Something that a client sets out to do, and may try in more than one way.
#[derive(Clone, Copy)]
pub struct Goal {
    pub key: u64,
    /// How long after an error a library may take to reach it.
    pub patience: Duration,
}

impl Goal {
    /// To have this very request succeed. A create and an update of one configuration are the same.
    pub fn request(request: &Request) -> Self {
        let key = match request.api.as_deref().and_then(configuration) {
            Some(key) => key,
            None => stable_hash((&request.subject, request.body, request.headers().block())),
        };
        Self { key, patience: RETRY_TIME }
    }

    /// To use this consumer: to create it, look it up, or pull from it without a 503.
    pub fn consumer(id: &ConsumerId) -> Self {
        Self { key: stable_hash(id), patience: FALLBACK_TIME }
    }

    /// To go on reading a stream with a new consumer, whatever its name.
    pub fn successor(stream: &StreamId, is_ordered: bool) -> Self {
        let patience = if is_ordered { RESET_TIME } else { FALLBACK_TIME };
        Self { key: stable_hash(stream), patience }
    }
}

/// Identifies the configuration that a create or an update asks for.
fn configuration(call: &ApiCall) -> Option<u64> {
    let config = match call.operation {
        Operation::StreamCreate | Operation::StreamUpdate => call.json()?,
        Operation::ConsumerCreate => call.json()?.get_mut("config")?.take(),
        _ => return None,
    };
    Some(stable_hash((call.stream_id(), config.to_string())))
}

/// When an account's clients last reached their goals.
pub struct Recoveries(Table<(ConnectionId, u64), Time>);

impl Default for Recoveries {
    fn default() -> Self {
        Self(Table::new(&limits::RECOVERIES))
    }
}

impl Recoveries {
    pub fn reach(&mut self, now: Time, client: ConnectionId, goal: Goal, counters: &Counters) {
        self.0.insert(now, (client, goal.key), now, counters);
    }

    /// Nothing confirms a pull, so it counts as a success until it bounces.
    pub fn retract(&mut self, client: ConnectionId, goal: Goal) {
        self.0.remove(&(client, goal.key));
    }

    /// When the client reached the goal, if that was after an error at `failed`.
    pub fn after(&self, failed: Time, client: ConnectionId, goal: Goal) -> Option<Time> {
        self.0.get(&(client, goal.key)).copied().filter(|reached| *reached >= failed)
    }

    pub fn transfer_all(&mut self, to: &mut Self, counters: &Counters) {
        self.0.transfer_all(&mut to.0, counters);
    }
}
