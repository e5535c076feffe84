//! Reads replies, and learns from those of the JetStream API.

use std::sync::Arc;

use super::context::Context;
use super::routing;
use super::witness::{compare, described};
use crate::catalog::code::{CONSUMER_NOT_FOUND, STREAM_NOT_FOUND};
use crate::time::Time;
use crate::track::account::state::Account;
use crate::track::base::ids::{Realm, StreamId};
use crate::track::configs::{Provenance, Source};
use crate::track::event::{Event, Refusal};
use crate::track::requests::request::{ApiCall, ReplyKind, Request};
use crate::wire::class;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::ImposedLimits;
use crate::wire::jetstream::reply::{ApiError, ApiReply};
use crate::wire::nats::Message;
use crate::wire::subject::Name;

pub fn read_reply<'a>(
    cx: &mut Context,
    request: &mut Request,
    message: &Message<'a>,
) -> ReplyKind<'a> {
    let body = match class::Reply::of(message, request.api.as_ref().map(|call| call.operation)) {
        class::Reply::Status(status) => return ReplyKind::Status(status),
        class::Reply::Other => return ReplyKind::Other,
        class::Reply::PubAck(mut ack) => {
            match &ack.domain {
                Some(domain) if cx.client.server.domain.as_deref() != Some(domain.as_str()) => {
                    cx.account.lock().configs.learn_domain(domain)
                }
                None if ack.error.is_some() => {
                    ack.domain = refusing_domain(cx, request, &ack.stream)
                }
                _ => {}
            }
            return ReplyKind::PubAck(ack);
        }
        class::Reply::Api(body) => body,
    };
    let Some(mut reply) = ApiReply::parse(body) else {
        cx.resources.counters.skipped("api_reply");
        return ReplyKind::Other;
    };
    let error = reply.error.take();
    if request.api.as_ref().is_some_and(|call| call.realm == Realm::OWN) {
        described(cx, &reply);
    }
    if let Some(call) = &mut request.api {
        call.is_confirmed = true;
        match &error {
            None => {
                routing::changed(cx, call, request.sent, body);
                learn(cx, call, request.sent, reply);
            }
            Some(error) => {
                routing::not_found(cx, call, request.sent, error);
                learn_absence(cx, call, error);
            }
        }
    }
    if let Some(error) = &error {
        cx.raise(Event::Refused(Refusal::new(cx.now, &cx.client, request.clone(), error.clone())));
    }
    ReplyKind::Api(error)
}

/// An ack names its stream's domain, but an error does not. `None` is the client's own.
fn refusing_domain(cx: &mut Context, request: &Request, stream: &Name) -> Option<Name> {
    // Some libraries put the domain's API prefix before the subject of a KV write.
    if let Some(call) = &request.api {
        return call.realm.domain();
    }
    let Account { configs, streams, .. } = &*cx.account.lock();
    let has_stream = |realm| {
        let id = StreamId { realm, name: stream.clone() };
        match configs.stream(&id) {
            Some(known) => known.info.config.takes(&request.subject),
            None => streams.history(&id).is_some(),
        }
    };
    if has_stream(Realm::OWN) {
        return None;
    }
    let mut fitting = (configs.other_domains().iter())
        .filter(|domain| has_stream(Realm::in_domain(&cx.client, Some(domain.as_bytes()))));
    fitting.next().filter(|_| fitting.next().is_none()).cloned()
}

fn learn(cx: &mut Context, call: &ApiCall, asked: Time, mut reply: ApiReply) {
    let (configs, counters) = (&mut cx.account.lock().configs, &cx.resources.counters);
    match call.operation {
        Operation::StreamDelete => {
            call.stream_id().into_iter().for_each(|id| configs.delete_stream(cx.now, id, counters))
        }
        Operation::ConsumerDelete => {
            call.consumer_id()
                .into_iter()
                .for_each(|id| configs.delete_consumer(cx.now, id, counters));
        }
        operation => {
            let is_change = matches!(
                operation,
                Operation::StreamCreate | Operation::StreamUpdate | Operation::ConsumerCreate
            );
            for info in reply.consumers.iter_mut().filter(|_| is_change) {
                info.imposed = ImposedLimits::shown_by(&info.config, || call.json());
            }
            let source = Source::Reply(Arc::clone(&cx.client));
            let provenance = Provenance { at: cx.now, realm: &call.realm, source, is_change };
            cx.account.lock().learn(reply, &provenance, asked, &cx.resources);
        }
    }
}

/// Something known that the server no longer finds was deleted out of sight, or expired.
fn learn_absence(cx: &mut Context, call: &ApiCall, error: &ApiError) {
    match error.err_code {
        STREAM_NOT_FOUND => {
            let known =
                call.stream_id().and_then(|id| cx.account.lock().configs.stream(&id).cloned());
            compare(cx, known, |_| true);
            if let Some(id) =
                call.stream_id().filter(|id| cx.account.lock().configs.stream(id).is_some())
            {
                cx.account.lock().configs.delete_stream(cx.now, id, &cx.resources.counters);
            }
        }
        CONSUMER_NOT_FOUND => {
            if let Some(id) =
                call.consumer_id().filter(|id| cx.account.lock().configs.consumer(id).is_some())
            {
                cx.account.lock().configs.delete_consumer(cx.now, id, &cx.resources.counters);
            }
        }
        _ => {}
    }
}
