//! One client's part in a consumer.

use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use super::event::{RedeliveryTrace, Verdict};
use super::pending::{CopyRole, PendingAck};
use super::settings::{AckSettings, is_overdue};
use super::work_log::WorkLog;
use crate::time::{Time, earliest};
use crate::track::base::client::{Client, ConnectionId};
use crate::track::base::coverage::Direction;
use crate::wire::Side;

/// A connection can have several NATS Streaming subscriptions in one queue group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HolderId {
    pub connection: ConnectionId,
    pub subscription: u32,
}

pub struct Holder {
    pub id: HolderId,
    pub client: Arc<Client>,
    joined: Time,
    /// When it ended a NATS Streaming subscription, and kept its connection.
    pub unsubscribed: Option<Time>,
    /// Members of a NATS Streaming queue group each have their own.
    pub settings: Option<Arc<AckSettings>>,
    pub holding: u32,
    /// The number that the consumer gave its latest delivery to this client.
    pub last_number: u64,
    /// Deliveries so far. It wraps.
    pub places: u32,
    pub log: WorkLog,
    /// Its latest verb of any kind.
    pub last_sign: Option<Time>,
    /// Its latest ack that may have come after AckWait, with no copy before it.
    pub last_overdue: Option<Time>,
    pub sent_ignored_body: bool,
    /// On a connection that only acks: the holder that it last acked for.
    pub acks_for: Option<u32>,
    /// One of its messages came back, and the cause is still open.
    pub has_inquiry: bool,
    pub episode: Option<Box<Episode>>,
    pub is_departure_told: bool,
}

impl Holder {
    pub fn new(
        now: Time,
        id: HolderId,
        client: Arc<Client>,
        settings: Option<Arc<AckSettings>>,
    ) -> Self {
        Self {
            id,
            client,
            joined: now,
            unsubscribed: None,
            settings,
            holding: 0,
            last_number: 0,
            places: 0,
            log: WorkLog::default(),
            last_sign: None,
            last_overdue: None,
            sent_ignored_body: false,
            acks_for: None,
            has_inquiry: false,
            episode: None,
            is_departure_told: false,
        }
    }

    pub fn is_vacant(&self) -> bool {
        self.holding == 0 && !self.has_inquiry && self.left().is_some()
    }

    /// When it unsubscribed or its connection closed.
    pub fn left(&self) -> Option<Time> {
        earliest([self.unsubscribed, self.client.coverage.close().map(|close| close.at)])
    }

    /// Whether it left because the server closed its connection.
    pub fn was_dropped(&self) -> bool {
        self.client
            .coverage
            .close()
            .is_some_and(|close| close.by == Side::Server && Some(close.at) == self.left())
    }

    /// Whether every ack that it sent in the period was seen.
    pub fn covers(&self, period: impl RangeBounds<Time>) -> bool {
        self.client.coverage.covers(Direction::FromClient, period)
    }

    /// When it came into view, unless it can have had no delivery before that.
    pub fn joined_midway(&self) -> Option<Time> {
        (!self.client.coverage.covers(Direction::FromServer, ..self.joined)).then_some(self.joined)
    }

    /// It has answered a message of its own, which ends its episode if that was a new one and in time.
    #[inline]
    pub fn finish(&mut self, now: Time, held: &PendingAck) {
        if let Some(episode) = &mut self.episode
            && held.role == CopyRole::No
            && held.since > episode.decided
            && !is_overdue(now - held.timer, episode.wait)
        {
            episode.ended.get_or_insert(now);
        }
    }
}

/// The aftermath of a verdict on timing. A client that is behind makes the messages that
/// follow look queued or slow, whatever put it behind, so they get no verdict of their own.
pub struct Episode {
    pub verdict: Verdict,
    pub trace: RedeliveryTrace,
    /// AckWait, or its estimate.
    pub wait: Duration,
    pub decided: Time,
    pub last_copy: Time,
    /// When the client was back to acking in time.
    pub ended: Option<Time>,
}

impl Episode {
    /// Whether it accounts for a message that the holder has had `since` then.
    pub fn covers(&self, since: Time) -> bool {
        let handler = self.trace.late.map_or(Duration::ZERO, |late| late.at - self.trace.delivered);
        let lull = self.trace.gap.max(handler).saturating_mul(2);
        since <= self.ended.unwrap_or(self.last_copy.max(self.decided) + lull)
    }
}
