//! Records what a stream answered to a publish.

use std::sync::Arc;
use std::time::Duration;

use crate::time::Time;
use crate::track::base::ids::StreamId;
use crate::track::event::{Event, Refusal};
use crate::track::followers::context::Context;
use crate::track::requests::request::Request;
use crate::track::writes::batch::Batch;
use crate::track::writes::event::RefusedPublish;
use crate::track::writes::history::StoredMessage;
use crate::track::writes::write::{Write, WriteHashes};
use crate::wire::jetstream::reply::{ApiError, PubAck};
use crate::wire::nats::Headers;
use crate::wire::subject::Name;

pub fn record(cx: &mut Context, ack: &PubAck, sequence: u64, write: &Write) {
    keep(cx, ack, sequence, write.sent, write.subject.clone(), write.hashes(), None);
}

/// A message of a batch has no `request`, so its size and headers are unknown.
pub fn keep(
    cx: &mut Context,
    ack: &PubAck,
    sequence: u64,
    sent: Time,
    subject: Name,
    hashes: WriteHashes,
    request: Option<&Request>,
) {
    const NEWCOMER: Duration = Duration::from_secs(1);
    let writer_weight = if cx.now - cx.opened < NEWCOMER { cx.client.weight() } else { 0 };
    let WriteHashes { is_marker, msg_id, digest } = hashes;
    let stored = StoredMessage {
        writer_weight: writer_weight.try_into().unwrap_or(u16::MAX),
        size: request.map_or(0, |request| request.size.try_into().unwrap_or(u32::MAX)),
        sequence,
        subject,
        writer: Arc::clone(&cx.client),
        sent,
        acked: cx.now,
        is_marker,
        msg_id,
        digest,
    };
    let stream = StreamId::of_ack(&cx.client, ack);
    let headers = request.map_or(Headers::new(&[]), Request::headers);
    cx.account.lock().router(cx.now, &cx.resources).store(&stream, stored, headers);
}

pub fn refused(
    cx: &mut Context,
    request: &Request,
    ack: &PubAck,
    error: &ApiError,
    batch: Option<Batch>,
) {
    const MOST_UNACKNOWLEDGED: usize = 256;
    let earlier = cx.requests.waiting().take_while(|open| open.number < request.number);
    let write = Write::of(request, &cx.client.server);
    let may_be_tested = |open: &&Request| {
        batch.is_some() || write.tested_subject().is_some_and(|it| *it.as_bytes() == *open.subject)
    };
    let unacknowledged = earlier
        .take(MOST_UNACKNOWLEDGED)
        .filter(may_be_tested)
        .filter(|open| cx.covers(open.sent..))
        .map(|open| (open.subject(), open.sent))
        .collect();
    let publish = RefusedPublish { write, batch, fast: None, unacknowledged };
    let (stream, publish) = (Some(StreamId::of_ack(&cx.client, ack)), Some(Arc::new(publish)));
    cx.raise(Event::Refused(Refusal {
        stream,
        publish,
        ..Refusal::new(cx.now, &cx.client, request.clone(), error.clone())
    }));
}
