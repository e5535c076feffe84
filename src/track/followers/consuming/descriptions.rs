//! What a client's own API calls say about its consumers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::known::raise;
use crate::time::Time;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::base::table::bytes_in;
use crate::track::deliveries::fault::ConsumerFault;
use crate::track::deliveries::settings::{AckSettings, ConsumerOrigin};
use crate::track::followers::consumers::visit;
use crate::track::followers::context::Context;
use crate::track::requests::request::{ApiCall, Reply, ReplyKind, Request};
use crate::wire::jetstream::api::Operation;
use crate::wire::subject::Name;

/// Checks the AckWait in a reply that describes a consumer. Returns the consumer if it sends heartbeats.
pub fn read(cx: &mut Context, request: &Request, reply: &Reply<'_>) -> Option<ConsumerId> {
    let call = request.api.as_deref()?;
    let is_create = call.operation == Operation::ConsumerCreate;
    let is_description = is_create || call.operation == Operation::ConsumerInfo;
    if !is_description || !matches!(reply.kind, ReplyKind::Api(None)) {
        return None;
    }
    let id = call.consumer_id().or_else(|| named_by_server(call, reply))?;
    let info = cx.account.lock().configs.consumer(&id)?.info.clone();
    let settings = AckSettings::of_consumer(&info.config);
    if let Some(fault) = suspicion(cx, is_create.then_some(call), &settings) {
        raise(cx, &id, fault);
    }
    let (key, shared_id) = (cx.account.lock().deliveries.key_of(&id), Arc::new(id.clone()));
    let handle = if !settings.is_pull && is_only_abroad(cx, &id) {
        Some(cx.account.lock().open_consumer(
            &key,
            || ConsumerOrigin::JetStream(shared_id.clone()),
            cx.now,
        ))
    } else {
        cx.account.lock().deliveries.find(&key)
    };
    if let Some(handle) = handle {
        cx.account.lock().deliveries.locate(handle, &shared_id);
        visit(cx, handle, |consumer, _| {
            let has_gone_back = info.delivered.consumer_seq < consumer.ledger.sequence.highest();
            if is_create && has_gone_back && consumer.last_delivery < Some(request.sent) {
                consumer.start_again();
            }
        });
    }
    let subject = info.config.idle_heartbeat.get().and(info.config.deliver_subject.clone())?;
    cx.account.lock().deliveries.by_deliver_subject.insert_holding(
        cx.now,
        subject,
        id.clone(),
        bytes_in(&id),
        &cx.resources.counters,
    );
    Some(id)
}

/// Whether the name is known only behind another API prefix, which no push delivery will show.
fn is_only_abroad(cx: &mut Context, id: &ConsumerId) -> bool {
    let stream = StreamId { realm: Realm::OWN, name: id.stream.name.clone() };
    cx.account.lock().configs.consumer(&ConsumerId { stream, name: id.name.clone() }).is_none()
}

fn named_by_server(call: &ApiCall, reply: &Reply<'_>) -> Option<ConsumerId> {
    #[derive(Deserialize)]
    struct Named {
        name: Name,
    }
    let Named { name } = serde_json::from_slice(reply.message.whole_body()?).ok()?;
    Some(ConsumerId { stream: call.stream_id()?, name })
}

fn suspicion(
    cx: &Context,
    create: Option<&ApiCall>,
    settings: &AckSettings,
) -> Option<ConsumerFault> {
    let (ack_wait, is_backoff) = (settings.ack_wait, !settings.backoff.is_empty());
    let requested = create
        .filter(|_| is_backoff)
        .and_then(|call| call.json()?.pointer("/config/ack_wait")?.as_u64())
        .map(Duration::from_nanos);
    match requested {
        _ if !settings.needs_acks() => None,
        Some(requested) if requested > ack_wait => {
            Some(ConsumerFault::AckWaitOverridden { requested, ack_wait })
        }
        _ => (ack_wait < cx.resources.thresholds.load().shortest_ack_wait)
            .then_some(ConsumerFault::AckWaitTooShort { ack_wait, is_backoff }),
    }
}

/// The latest deletions that a client asked for. What follows from those is no surprise to it.
#[derive(Default)]
pub struct Deletions(VecDeque<(Time, StreamId, Option<Name>)>);

impl Deletions {
    const MOST: usize = 64;

    pub fn is_one(call: &ApiCall) -> bool {
        matches!(call.operation, Operation::ConsumerDelete | Operation::StreamDelete)
    }

    pub fn note(&mut self, now: Time, call: &ApiCall) {
        self.0.truncate(Self::MOST - 1);
        if let Some(stream) = call.stream_id() {
            self.0.push_front((now, stream, call.consumer.clone()));
        }
    }

    pub fn includes(&self, id: &ConsumerId, since: Time) -> bool {
        self.0.iter().any(|(at, stream, consumer)| {
            *at >= since
                && *stream == id.stream
                && consumer.as_ref().is_none_or(|name| *name == id.name)
        })
    }
}
