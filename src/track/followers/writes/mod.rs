//! Follows a client as it publishes to streams.

mod atomic;
mod fast;
mod open;
mod outcome;

use std::sync::Arc;
use std::time::Duration;

use self::fast::FastBatches;
use self::open::{OpenPublish, OpenPublishes};
use self::outcome::{keep, refused};
use super::context::Context;
use super::follower::{Follower, Taken};
use crate::time::Time;
use crate::track::base::ids::StreamId;
use crate::track::requests::request::{ApiCall, Reply, ReplyKind, Request};
use crate::track::writes::event::{KV_READ_PATIENCE, WriteEvent};
use crate::track::writes::features::{BATCHES_SINCE, Feature};
use crate::track::writes::kv_read;
use crate::track::writes::write::{Rollup, Write, WriteHashes};
use crate::wire::Side;
use crate::wire::class::{Delivered, Published};
use crate::wire::handshake::Release;

use crate::wire::jetstream::header;
use crate::wire::jetstream::reply::PubAck;
use crate::wire::nats::{Message, Op};
use crate::wire::subject::name;

/// Older servers drop a publish with an invalid rollup, and never reply.
const ROLLUP_ERRORS_SINCE: Release = Release(2, 11);
const ROLLUP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Writes {
    /// What the server is too old for, and the client has not yet been seen to use.
    unsupported: Vec<Feature>,
    open: OpenPublishes,
    has_batched: bool,
    fast: Option<Box<FastBatches>>,
    /// Until when a read may follow the latest refusal, and the stream that refused.
    kv_read_due: Option<Box<(Time, StreamId)>>,
    drops_invalid_rollups: bool,
    doubtful_rollup: Option<Box<Write>>,
}

impl Follower for Writes {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        if let Published::FastIngest(frame) = class {
            self.notice_unsupported(cx, message, |feature| feature == Feature::FastIngest);
            if !frame.is_ping {
                self.fast
                    .get_or_insert_with(|| Box::new(FastBatches::new(cx)))
                    .published(cx, frame, message, class);
            }
            return Taken::Yes;
        }
        if !message.headers.is_empty() {
            self.published_with_headers(cx, message);
        }
        Taken::No
    }

    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) -> Taken {
        let Some(fast) = &mut self.fast else { return Taken::No };
        let Delivered::FastIngest(frame) = class else { return Taken::No };
        fast.delivered(cx, frame, message.body);
        Taken::Yes
    }

    #[inline]
    fn requested(&mut self, cx: &mut Context, request: &Request, _message: &Message<'_>) {
        if self.drops_invalid_rollups
            && self.doubtful_rollup.is_none()
            && request.headers().get(header::ROLLUP).is_some()
        {
            let write = Write::of(request, &cx.client.server);
            if write.rollup_kind() == Some(Rollup::Invalid) {
                self.doubtful_rollup = Some(Box::new(write));
            }
        }
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        let OpenPublish { hashes, position } = self.open.close(request);
        if let Some(position) = position {
            let id = request.headers().get(header::BATCH_ID).unwrap_or_default();
            return atomic::answered(cx, id, request, position, hashes, reply);
        }
        match (&reply.kind, &request.api) {
            (ReplyKind::PubAck(ack), _) => self.acknowledged(cx, request, hashes, ack),
            (ReplyKind::Api(None) | ReplyKind::Other, Some(call)) => {
                self.api_succeeded(cx, call, reply.message)
            }
            _ => {}
        }
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        if from == Side::Client && matches!(op, Op::Connect(_)) {
            self.drops_invalid_rollups = cx.client.server.is_older_than(ROLLUP_ERRORS_SINCE);
            self.unsupported = Feature::ALL
                .into_iter()
                .filter(|feature| cx.client.server.is_older_than(feature.since()))
                .collect();
        }
    }

    fn finished(&mut self, cx: &mut Context) {
        self.settle_rollup(cx);
        if self.has_batched {
            atomic::finished(cx);
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.doubtful_rollup.as_ref().map(|write| write.sent + ROLLUP_PATIENCE)
    }

    fn tick(&mut self, cx: &mut Context) {
        self.open.prune(&cx.requests);
        if self.deadline().is_some_and(|due| due <= cx.now) {
            self.settle_rollup(cx);
        }
    }
}

impl Writes {
    fn published_with_headers(&mut self, cx: &mut Context, message: &Message<'_>) {
        self.notice_unsupported(cx, message, |feature| {
            feature.header().is_some_and(|key| message.headers.get(key).is_some())
        });
        let [id, msg_id, operation] =
            message.headers.get_each([header::BATCH_ID, header::MSG_ID, header::KV_OPERATION]);
        let id = id.filter(|id| !id.is_empty() && !cx.client.server.is_older_than(BATCHES_SINCE));
        if message.head.reply.is_none() && id.is_none() {
            return;
        }
        let hashes = WriteHashes::new(message, msg_id, operation);
        self.has_batched |= id.is_some();
        let position = id.and_then(|id| atomic::published(cx, id, message, hashes.digest));
        if message.head.reply.is_some() {
            self.open.open(&cx.requests, OpenPublish { hashes, position });
        }
    }

    fn notice_unsupported(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        is_used: impl Fn(Feature) -> bool,
    ) {
        for feature in self.unsupported.extract_if(.., |feature| is_used(*feature)) {
            let (client, subject) = (Arc::clone(&cx.client), name(message.head.subject));
            cx.raise(WriteEvent::Unsupported { client, feature, subject });
        }
    }

    fn acknowledged(
        &mut self,
        cx: &mut Context,
        request: &Request,
        hashes: WriteHashes,
        ack: &PubAck,
    ) {
        if let Some(error) = &ack.error {
            self.kv_read_due =
                Some(Box::new((cx.now + KV_READ_PATIENCE, StreamId::of_ack(&cx.client, ack))));
            return refused(cx, request, ack, error, None);
        }
        if !ack.duplicate {
            return keep(cx, ack, ack.seq, request.sent, request.subject(), hashes, Some(request));
        }
        let write = Write { digest: hashes.digest, ..Write::of(request, &cx.client.server) };
        let stream = StreamId::of_ack(&cx.client, ack);
        let history = cx.account.lock().streams.history(&stream);
        let is_suspect = match history.and_then(|history| history.at(ack.seq)) {
            Some(first) => first.digest != write.digest,
            // The first one's ack may still be on its way, on another connection.
            None => history
                .and_then(|history| history.newest_first().next())
                .is_none_or(|newest| newest.sequence < ack.seq),
        };
        if is_suspect {
            cx.raise(WriteEvent::Duplicate {
                client: Arc::clone(&cx.client),
                stream,
                sequence: ack.seq,
                write,
            });
        }
    }

    fn api_succeeded(&mut self, cx: &mut Context, call: &ApiCall, reply: &Message<'_>) {
        let awaited = self.kv_read_due.as_deref().filter(|(due, _)| cx.now <= *due);
        if let Some((_, refuser)) = awaited
            && let Some((stream, read)) = call.stream_id().zip(kv_read::read(call.operation, reply))
        {
            // A mirror bucket is read in place of its origin, whose subjects and sequences it keeps.
            let is_mirror = stream.name != refuser.name && kv_read::is_of(&read, &refuser.name);
            let stream = if is_mirror { refuser } else { &stream };
            cx.account.lock().router(cx.now, &cx.resources).record_read(stream, read);
        }
    }

    fn settle_rollup(&mut self, cx: &mut Context) {
        let Some(write) = self.doubtful_rollup.take() else { return };
        let is_it =
            |request: &Request| request.sent == write.sent && request.subject() == write.subject;
        if cx.covers(write.sent..) && cx.requests.withdraw_where(is_it).is_some() {
            cx.raise(WriteEvent::RollupDropped { client: Arc::clone(&cx.client), write: *write });
        }
    }
}
