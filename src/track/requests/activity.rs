//! What the clients of one account were seen to do that explains the requests of the others.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::queue_groups::QueueGroups;
use super::request::Request;
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::{Client, ConnectionId, Whose};
use crate::track::base::counters::Counters;
use crate::track::base::ids::StreamId;
use crate::track::base::inbox::fingerprint;
use crate::track::base::table::Table;
use crate::wire::subject::Name;

/// A subscriber that was given a request and did not reply at once.
#[derive(Clone)]
pub struct HeldRequest {
    pub client: Arc<Client>,
    pub delivered: Time,
    /// It has replied to others, so it is a service and not just a listener.
    pub has_replied: bool,
    /// When it did reply to this one, after all.
    pub replied: Option<Time>,
    pub closed: Option<Time>,
    /// The subject that it came on, if that was through a service import.
    pub imported_as: Option<Name>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ApiChange {
    StreamCreate,
    StreamDelete,
    /// Without a name, of any consumer.
    ConsumerCreate(Option<Name>),
}

pub struct Activity {
    holders: Table<u64, HeldRequest>,
    changes: Table<(StreamId, ApiChange), Time>,
    closes_after_503: Table<ConnectionId, Time>,
    /// By the fingerprint of the reply subject.
    denied_replies: Table<u64, Time>,
    /// Members report again within seconds, so a merge need not carry these over.
    pub queue_groups: QueueGroups,
    /// The account's JetStream limits, as a client was last told them.
    pub limits: Option<Map<String, Value>>,
}

impl Default for Activity {
    fn default() -> Self {
        Self {
            holders: Table::new(&limits::HELD_REQUESTS),
            changes: Table::new(&limits::API_CHANGES),
            closes_after_503: Table::new(&limits::DISMISSALS),
            denied_replies: Table::new(&limits::DENIED_REPLIES),
            queue_groups: QueueGroups::default(),
            limits: None,
        }
    }
}

impl Activity {
    pub fn transfer(&mut self, to: &mut Self, whose: Whose<'_>, counters: &Counters) {
        self.holders.transfer(
            &mut to.holders,
            counters,
            |it| whose.includes(&it.client),
            |_, _| {},
        );
        if whose.is_all() {
            self.changes.transfer(
                &mut to.changes,
                counters,
                |_| true,
                |at, other| *at = other.max(*at),
            );
            self.closes_after_503.transfer_all(&mut to.closes_after_503, counters);
            self.denied_replies.transfer_all(&mut to.denied_replies, counters);
            to.limits = to.limits.take().or(self.limits.take());
        }
    }

    pub fn holder(&self, reply_subject: &[u8]) -> Option<&HeldRequest> {
        self.holders.get(&fingerprint(reply_subject))
    }

    /// When a change was last asked for, whatever came of it.
    pub fn asked(&self, stream: &StreamId, change: ApiChange) -> Option<Time> {
        self.changes.get(&(stream.clone(), change)).copied()
    }

    /// When the server closed a connection on which it had answered "no responders".
    pub fn closed_after_503(&self, connection: ConnectionId) -> Option<Time> {
        self.closes_after_503.get(&connection).copied()
    }

    pub fn was_reply_denied(&self, request: &Request) -> bool {
        self.denied_replies.get(&fingerprint(&request.reply)).is_some_and(|at| *at >= request.sent)
    }

    pub fn note_denied_reply(&mut self, now: Time, subject: &[u8], counters: &Counters) {
        self.denied_replies.insert(now, fingerprint(subject), now, counters);
    }

    pub fn note_close_after_503(
        &mut self,
        now: Time,
        connection: ConnectionId,
        counters: &Counters,
    ) {
        self.closes_after_503.insert(now, connection, now, counters);
    }

    pub fn ask(&mut self, now: Time, stream: StreamId, change: ApiChange, counters: &Counters) {
        self.changes.insert(now, (stream, change), now, counters);
    }

    /// Of several subscribers that were given one request, a service is kept rather than a listener.
    pub fn hold(&mut self, now: Time, reply: u64, holder: HeldRequest, counters: &Counters) {
        let rank = |it: &HeldRequest| {
            (it.replied.is_some_and(|at| at >= holder.delivered), it.has_replied)
        };
        if self.holders.get(&reply).is_none_or(|other| rank(&holder) >= rank(other)) {
            // Only a client that has gone is kept alive by this.
            let bytes = holder.closed.map_or(0, |_| holder.client.weight());
            self.holders.insert_holding(now, reply, holder, bytes, counters);
        }
    }
}
