//! What the clients of one account were seen to do that explains the requests of the others.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::fingerprint;
use crate::time::Time;
use crate::track::client::{Client, ConnectionId};
use crate::track::counters::Counters;
use crate::track::ids::StreamId;
use crate::track::table::{Limit, Table};
use crate::wire::subject::Name;

const HOUR: Duration = Duration::from_secs(3600);
static SUBSCRIBERS: Limit =
    Limit { name: "subscribers", capacity: 4096, mebibytes: 8, lifetime: HOUR };
static HOLDERS: Limit = Limit {
    name: "held_requests",
    capacity: 16 * 1024,
    mebibytes: 8,
    lifetime: Duration::from_secs(300),
};
static CHANGES: Limit = Limit { name: "api_changes", capacity: 4096, mebibytes: 8, lifetime: HOUR };
static DISMISSALS: Limit =
    Limit { name: "dismissals", capacity: 4096, mebibytes: 1, lifetime: Duration::from_secs(10) };

/// The client that last subscribed to a subject, or left it.
pub struct Subscriber {
    pub client: Arc<Client>,
    pub presence: Presence,
    pub since: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Subscribed,
    Unsubscribed,
    Disconnected,
}

/// A subscriber that was given a request and has not replied.
pub struct Holder {
    pub client: Arc<Client>,
    pub delivered: Time,
    /// It has replied to others, so it is a service and not just a listener.
    pub has_replied: bool,
    pub closed: Option<Time>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Change {
    StreamCreate,
    StreamDelete,
    /// Without a name, of any consumer.
    ConsumerCreate(Option<Name>),
}

pub struct Directory {
    subscribers: Table<Name, Subscriber>,
    holders: Table<u64, Holder>,
    changes: Table<(StreamId, Change), Time>,
    dismissals: Table<ConnectionId, Time>,
    /// The account's JetStream limits, as a client was last told them.
    pub limits: Option<Map<String, Value>>,
}

impl Default for Directory {
    fn default() -> Self {
        Self {
            subscribers: Table::new(&SUBSCRIBERS),
            holders: Table::new(&HOLDERS),
            changes: Table::new(&CHANGES),
            dismissals: Table::new(&DISMISSALS),
            limits: None,
        }
    }
}

impl Directory {
    /// With their subjects, latest first.
    pub fn subscribers(&self) -> impl Iterator<Item = (&Name, &Subscriber)> {
        self.subscribers.iter().rev()
    }

    pub fn holder(&self, reply_subject: &[u8]) -> Option<&Holder> {
        self.holders.get(&fingerprint(reply_subject))
    }

    /// When a change was last asked for, whatever came of it.
    pub fn asked(&self, stream: &StreamId, change: Change) -> Option<Time> {
        self.changes.get(&(stream.clone(), change)).copied()
    }

    /// When the server closed a connection on which it had answered "no responders".
    pub fn dismissed(&self, connection: ConnectionId) -> Option<Time> {
        self.dismissals.get(&connection).copied()
    }

    pub(super) fn dismiss(&mut self, now: Time, connection: ConnectionId, counters: &Counters) {
        self.dismissals.insert(now, connection, now, counters);
    }

    pub(super) fn ask(&mut self, now: Time, stream: StreamId, change: Change, counters: &Counters) {
        self.changes.insert(now, (stream, change), now, counters);
    }

    pub(super) fn note(
        &mut self,
        now: Time,
        filter: Name,
        client: &Arc<Client>,
        presence: Presence,
        counters: &Counters,
    ) {
        const LONGEST_FILTER: usize = 256;
        if filter.len() <= LONGEST_FILTER {
            let subscriber = Subscriber { client: Arc::clone(client), presence, since: now };
            self.subscribers.insert_holding(now, filter, subscriber, client.weight(), counters);
        }
    }

    /// Of several subscribers that were given one request, a service is kept rather than a listener.
    pub(super) fn hold(&mut self, now: Time, reply: u64, holder: Holder, counters: &Counters) {
        if holder.has_replied || !self.holders.get(&reply).is_some_and(|other| other.has_replied) {
            // Only a client that has gone is kept alive by this.
            let bytes = holder.closed.map_or(0, |_| holder.client.weight());
            self.holders.insert_holding(now, reply, holder, bytes, counters);
        }
    }
}
