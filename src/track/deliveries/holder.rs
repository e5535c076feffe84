//! One client's part in a consumer.

use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use super::event::{Completion, RedeliveryTrace, Verdict};
use super::pending::{CopyRole, PendingAck};
use super::settings::{AckSettings, is_overdue};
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
    /// Deliveries so far, and the place of the latest among them that it has finished. Both wrap.
    pub places: u32,
    pub furthest: u32,
    /// Acks, NAKs and `+TERM`s, those of copies included. It wraps.
    pub finished: u32,
    pub last_done: Option<Completion>,
    /// The latest message that it finished with none ahead of it, which shows the handler's own time.
    pub last_unqueued: Option<Completion>,
    /// Its latest verb of any kind.
    pub last_sign: Option<Time>,
    /// Its latest `+WPI`, and for which message.
    pub last_progress: Option<(Time, u64)>,
    pub sent_ignored_body: bool,
    /// On a connection that only acks: the holder that it last acked for.
    pub acks_for: Option<u32>,
    /// One of its messages came back, and the cause is still open.
    pub has_case: bool,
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
            furthest: 0,
            finished: 0,
            last_done: None,
            last_unqueued: None,
            last_sign: None,
            last_progress: None,
            sent_ignored_body: false,
            acks_for: None,
            has_case: false,
            episode: None,

            is_departure_told: false,
        }
    }

    pub fn is_vacant(&self) -> bool {
        self.holding == 0 && !self.has_case && self.left().is_some()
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

    /// Whether it can have had no delivery before the first that was seen.
    pub fn is_seen_from_start(&self) -> bool {
        self.client.coverage.covers(Direction::FromServer, ..self.joined)
    }

    /// How far beyond a place in its line it has got; zero if it has not passed it.
    pub fn beyond(&self, place: u32) -> u32 {
        self.furthest.wrapping_sub(place).cast_signed().max(0).cast_unsigned()
    }

    /// It has acked, NAKed or terminated a message, which it need not have held.
    #[inline]
    pub fn finish(&mut self, now: Time, own: Option<&PendingAck>) {
        self.finished = self.finished.wrapping_add(1);
        let Some(held) = own else { return };
        self.last_done =
            Some(Completion { sequence: held.sequence, at: now, took: now - held.since });
        if held.has_one_place && self.finished_since(held) == 1 {
            self.last_unqueued = self.last_done;
        }
        if held.has_one_place && self.beyond(held.place) == 0 {
            self.furthest = held.place;
        }
        if let Some(episode) = &mut self.episode
            && held.role == CopyRole::No
            && held.since > episode.decided
            && !is_overdue(now - held.timer, episode.wait)
        {
            episode.ended.get_or_insert(now);
        }
    }

    pub fn finished_since(&self, held: &PendingAck) -> u32 {
        self.finished.wrapping_sub(held.finished_before)
    }

    /// Handlers that run side by side ack one after another, as a queue does. But a message that
    /// came apart from this one, with none ahead of it, then took about as long.
    pub fn works_abreast(&self, now: Time, held: &PendingAck) -> bool {
        let took = now - held.since;
        self.last_unqueued.is_some_and(|alone| {
            alone.took >= took - took / 3 && held.since - (alone.at - alone.took) > took / 10
        })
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
    pub fn covers(&self, held: &PendingAck) -> bool {
        let handler = self.trace.late.map_or(Duration::ZERO, |late| late.at - self.trace.delivered);
        let lull = self.trace.gap.max(handler).saturating_mul(2);
        held.since <= self.ended.unwrap_or(self.last_copy.max(self.decided) + lull)
    }
}
