//! One client's part in a consumer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::case::Case;
use super::crossing::Overdue;
use super::event::{Completion, RedeliveryTrace, Verdict};
use super::pending::PendingAck;
use super::settings::AckSettings;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ending::Close;
use crate::wire::Side;

/// Whether a client is still there and still in view. Its follower writes this without
/// a lock, so a close or a gap reaches all of its consumers at once.
#[derive(Debug)]
pub struct Presence {
    pub client: Arc<Client>,
    /// The connection was seen from its beginning.
    pub is_whole: bool,
    left: AtomicU64,
    was_dropped: AtomicBool,
    last_gap: AtomicU64,
}

impl Presence {
    pub fn new(client: &Arc<Client>, is_whole: bool) -> Arc<Self> {
        Arc::new(Self {
            client: Arc::clone(client),
            is_whole,
            left: AtomicU64::new(Time::MAX.unix_nanos()),
            was_dropped: AtomicBool::new(false),
            last_gap: AtomicU64::new(0),
        })
    }

    pub fn leave(&self, at: Time) {
        self.left.fetch_min(at.unix_nanos(), Relaxed);
    }

    pub fn disconnect(&self, close: Close) {
        self.was_dropped.store(close.by == Side::Server && self.left().is_none(), Relaxed);
        self.leave(close.at);
    }

    pub fn was_dropped(&self) -> bool {
        self.was_dropped.load(Relaxed)
    }

    /// Something that the client sent was missed. `Time::MAX` means that all the rest will be.
    pub fn miss(&self, at: Time) {
        self.last_gap.fetch_max(at.unix_nanos(), Relaxed);
    }

    pub fn left(&self) -> Option<Time> {
        Some(Time::from_unix_nanos(self.left.load(Relaxed))).filter(|at| *at != Time::MAX)
    }

    /// Unlike [`was_missed_since`](Self::was_missed_since), this leaves out the end of the view.
    pub fn had_gap_since(&self, time: Time) -> bool {
        self.was_missed_since(time) && self.last_gap.load(Relaxed) != Time::MAX.unix_nanos()
    }

    pub fn was_missed_since(&self, time: Time) -> bool {
        self.last_gap.load(Relaxed) > time.unix_nanos()
    }
}

pub struct Holder {
    pub presence: Arc<Presence>,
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
    pub case: Option<Box<Case>>,
    pub episode: Option<Box<Episode>>,
    pub overdue: Option<Box<Overdue>>,
    pub is_departure_told: bool,
}

impl Holder {
    pub fn new(presence: Arc<Presence>, settings: Option<Arc<AckSettings>>) -> Self {
        Self {
            presence,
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
            case: None,
            episode: None,
            overdue: None,
            is_departure_told: false,
        }
    }

    pub fn is_vacant(&self) -> bool {
        self.holding == 0 && self.case.is_none() && self.presence.left().is_some()
    }

    /// How far beyond a place in its line it has got; zero if it has not passed it.
    pub fn beyond(&self, place: u32) -> u32 {
        self.furthest.wrapping_sub(place).cast_signed().max(0).cast_unsigned()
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

    pub fn is_in_trouble(&self) -> bool {
        self.case.as_ref().is_some_and(|case| !case.is_dormant(self))
            || self.episode.as_ref().is_some_and(|episode| episode.ended.is_none())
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
