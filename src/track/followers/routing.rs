//! Tells the routing model what a client reads, and what it does to streams and consumers.

use std::time::Duration;

use serde::Deserialize;

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::catalog::code::{CONSUMER_NOT_FOUND, STREAM_NOT_FOUND};
use crate::time::Time;
use crate::track::base::ids::ConsumerId;
use crate::track::requests::request::ApiCall;
use crate::track::routing::cursor::{End, FirstDelivery};
use crate::track::routing::removals::{Removal, RemovalCause};
use crate::wire::class::Published;
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::Nanos;
use crate::wire::jetstream::reply::ApiError;
use crate::wire::nats::Message;
use crate::wire::subject::name;

/// A consumer delivered a message on `subject`, with the ack subject `reply`.
#[inline]
pub fn delivered(
    cx: &mut Context,
    id: &ConsumerId,
    ack: &AckSubject<'_>,
    subject: &[u8],
    reply: &[u8],
) {
    let at = cx.now;
    let first = || FirstDelivery {
        at,
        sequence: ack.numbers.stream_sequence,
        subject: name(subject),
        stored: Time::from_unix_nanos(ack.stored_at(reply).unwrap_or(0)),
    };
    cx.account.lock().router(at, &cx.resources).deliver(id, &cx.client, &ack.numbers, first);
}

/// The client acked or terminated a message.
#[inline]
pub fn settled(cx: &mut Context, id: &ConsumerId, sequence: u64) {
    cx.account.lock().router(cx.now, &cx.resources).ack(id, sequence);
}

/// Notes who pulls from which consumer.
#[derive(Default)]
pub struct Pulling {
    latest: Vec<u8>,
    noted: Time,
}

impl Follower for Pulling {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        /// A client that pulls each message on its own need not be noted each time.
        const PRECISION: Duration = Duration::from_millis(100);
        if let Published::Pull(api) = class
            && (self.latest != message.head.subject || cx.now - self.noted > PRECISION)
            && let Some(id) = ConsumerId::of_api(&cx.client, api)
        {
            message.head.subject.clone_into(&mut self.latest);
            self.noted = cx.now;
            cx.account.lock().router(cx.now, &cx.resources).pull(&id, &cx.client);
        }
        Taken::No
    }
}

/// An API call that was sent at `asked` has succeeded. Its descriptions are learned afterwards.
pub fn changed(cx: &mut Context, call: &ApiCall, asked: Time, reply: &[u8]) -> Option<()> {
    #[derive(Deserialize)]
    struct Pause {
        #[serde(default)]
        pause_remaining: Nanos,
    }
    let (id, now) = (call.stream_id()?, cx.now);
    let mut router = cx.account.lock().router(now, &cx.resources);
    match call.operation {
        Operation::StreamDelete => {
            router.streams.before_restart.forget(&id);
            router.streams.delete(now, &id);
        }
        Operation::StreamPurge => {
            let purge =
                call.json().map(serde_json::from_value).transpose().ok()?.unwrap_or_default();
            router.with(&id, |stream| stream.purge(now, &purge));
        }
        Operation::MessageDelete => {
            let sequence = call.json()?.get("seq")?.as_u64()?;
            let removal = Removal::new(RemovalCause::Delete, now);
            router.with(&id, |stream| stream.remove(sequence..sequence.saturating_add(1), removal));
        }
        Operation::ConsumerPause => {
            let (consumer, pause) = (call.consumer.as_ref()?, serde_json::from_slice(reply).ok()?);
            let Pause { pause_remaining } = pause;
            router.with(&id, |stream| stream.pause(now, consumer, pause_remaining.get()));
        }
        Operation::ConsumerDelete => end(cx, call, asked, End::Deleted)?,
        Operation::ConsumerReset => end(cx, call, asked, End::Reset)?,
        _ => {}
    }
    Some(())
}

/// An API call that was sent at `asked` has failed, perhaps because its object is gone.
pub fn not_found(cx: &mut Context, call: &ApiCall, asked: Time, error: &ApiError) -> Option<()> {
    let (id, streams) = (call.stream_id()?, &mut cx.account.lock().streams);
    match error.err_code {
        STREAM_NOT_FOUND if streams.get(&id)?.first_seen < asked => streams.delete(cx.now, &id),
        CONSUMER_NOT_FOUND => end(cx, call, asked, End::Vanished)?,
        _ => {}
    }
    Some(())
}

/// A consumer that came into view after the request was sent is the successor of the one it meant.
fn end(cx: &mut Context, call: &ApiCall, asked: Time, end: End) -> Option<()> {
    let (id, now) = (call.consumer_id()?, cx.now);
    let mut router = cx.account.lock().router(now, &cx.resources);
    router.streams.get(&id.stream)?.cursor_at(&id.name, now).filter(|it| it.first_seen <= asked)?;
    router.with(&id.stream, |stream| stream.end(now, &id.name, end))
}
