//! Follows one connection's fast-ingest batches. Most frames get no reply and one may
//! get two, so they are not paired as requests.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::memory::{Lease, limits};
use crate::track::base::ids::{Realm, StreamId};
use crate::track::event::{Event, Refusal};
use crate::track::followers::context::Context;
use crate::track::requests::request::Request;
use crate::track::writes::event::{FastPosition, RefusedPublish, WriteEvent};
use crate::track::writes::write::Write;
use crate::wire::class::Published;
use crate::wire::jetstream::fast::{FastFault, FastReply};
use crate::wire::jetstream::reply::{ApiError, PubAck};
use crate::wire::nats::Message;
use crate::wire::subject::{Name, name};

pub struct FastBatches {
    /// The latest frames, oldest first. Flow control keeps a client within about this many of its acks.
    frames: VecDeque<(FastPosition, Request)>,
    /// Batches that the server has given up; it refuses each of their later frames again.
    failed: VecDeque<Name>,
    lease: Lease,
}

impl FastBatches {
    const MOST_FRAMES: usize = 4096;
    const MOST_FAILED: usize = 16;

    pub fn new(cx: &Context) -> Self {
        Self {
            frames: VecDeque::new(),
            failed: VecDeque::new(),
            lease: cx.resources.counters.lease(&limits::BATCH_FRAMES),
        }
    }

    pub fn published(
        &mut self,
        cx: &Context,
        frame: &FastReply<'_>,
        message: &Message<'_>,
        class: &Published<'_>,
    ) {
        if frame.is_start {
            self.failed.retain(|id| id.as_bytes() != frame.id);
        }
        let request = Request::new(cx.now, &cx.client, message, class);
        while self.frames.len() == Self::MOST_FRAMES || !self.lease.take(request.weight()) {
            let Some((_, oldest)) = self.frames.pop_front() else { return };
            self.lease.give_back(oldest.weight());
        }
        self.frames
            .push_back((FastPosition { id: name(frame.id), sequence: frame.sequence }, request));
    }

    pub fn delivered(&mut self, cx: &mut Context, frame: &FastReply<'_>, body: &[u8]) {
        let id = name(frame.id);
        if self.failed.contains(&id) {
            return;
        }
        let is_over = if let Some(ack) = PubAck::parse(body) {
            let Some(error) = ack.error else { return };
            self.refused(
                cx,
                FastPosition { id: id.clone(), sequence: frame.sequence },
                *error,
                Some(ack.stream),
            );
            true
        } else {
            match serde_json::from_slice(body) {
                Ok(FastFault::Err { seq, error }) => {
                    self.refused(cx, FastPosition { id: id.clone(), sequence: seq }, error, None)
                }
                // In `ok` mode the client has said that it does not mind gaps.
                Ok(FastFault::Gap { seq }) if frame.stops_at_fault => {
                    let place = FastPosition { id: id.clone(), sequence: seq };
                    cx.raise(WriteEvent::FastGap { client: Arc::clone(&cx.client), place });
                }
                _ => return,
            }
            frame.stops_at_fault
        };
        if is_over {
            self.failed.truncate(Self::MOST_FAILED - 1);
            self.failed.push_front(id);
        }
    }

    fn refused(
        &self,
        cx: &mut Context,
        place: FastPosition,
        error: ApiError,
        stream: Option<Name>,
    ) {
        let frame = self
            .frames
            .iter()
            .rfind(|(known, _)| known.id == place.id && known.sequence == place.sequence);
        let Some((_, request)) = frame else {
            return cx.resources.counters.skipped("fast_ingest_error");
        };
        let realm = Realm::OWN;
        let taking = || {
            cx.account
                .lock()
                .configs
                .stream_taking(&realm, &request.subject)
                .map(|known| known.info.config.name.clone())
        };
        let stream = stream.or_else(taking).map(|name| StreamId { realm, name });
        let write = Write::of(request, &cx.client.server);
        let publish =
            RefusedPublish { write, batch: None, fast: Some(place), unacknowledged: Vec::new() };
        let refusal = Refusal {
            stream,
            publish: Some(Arc::new(publish)),
            ..Refusal::new(cx.now, &cx.client, request.clone(), error)
        };
        cx.raise(Event::Refused(refusal));
    }
}
