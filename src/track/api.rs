//! Reads replies, and learns from those of the JetStream API.

use std::sync::Arc;

use super::configs::{Sighting, Source};
use super::context::Context;
use super::event::{Event, Refusal};
use super::request::{ApiCall, ReplyKind, Request};
use crate::catalog::code::{CONSUMER_NOT_FOUND, STREAM_NOT_FOUND};
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::reply::{ApiError, ApiReply, PubAck};
use crate::wire::nats::Message;

pub fn read_reply<'a>(
    cx: &mut Context,
    request: &mut Request,
    message: &Message<'a>,
) -> ReplyKind<'a> {
    if let Some(status) = message.headers.status().filter(|_| message.body_size() == 0) {
        return ReplyKind::Status(status);
    }
    let Some(body) = message.whole_body() else { return ReplyKind::Other };
    // A direct get answers with a stored message, whose body is the application's whatever it looks like.
    if request.api.as_ref().is_some_and(|call| call.operation == Operation::DirectGet) {
        return ReplyKind::Other;
    }
    if let Some(ack) = PubAck::parse(body) {
        return ReplyKind::PubAck(ack);
    }
    if !ApiReply::is_announced_by(body) {
        return ReplyKind::Other;
    }
    let Some(mut reply) = ApiReply::parse(body) else {
        cx.shared.counters.skipped("api_reply");
        return ReplyKind::Other;
    };
    let error = reply.error.take();
    if let Some(call) = &mut request.api {
        call.is_confirmed = true;
        match &error {
            None => learn(cx, call, reply),
            Some(error) => learn_absence(cx, call, error),
        }
    }
    if let Some(error) = &error {
        cx.raise(Event::Refused(Refusal::new(cx, request.clone(), error.clone())));
    }
    ReplyKind::Api(error)
}

fn learn(cx: &mut Context, call: &ApiCall, reply: ApiReply) {
    let (configs, counters) = (&mut cx.account.configs, &cx.shared.counters);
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
            let source = Source::Reply(Arc::clone(&cx.client));
            configs.learn(
                reply,
                &Sighting { at: cx.now, realm: &call.realm, source, is_change },
                counters,
            );
        }
    }
}

/// Something known that the server no longer finds was deleted out of sight, or expired.
fn learn_absence(cx: &mut Context, call: &ApiCall, error: &ApiError) {
    match error.err_code {
        STREAM_NOT_FOUND => {
            if let Some(id) = call.stream_id().filter(|id| cx.account.configs.stream(id).is_some())
            {
                cx.account.configs.delete_stream(cx.now, id, &cx.shared.counters);
            }
        }
        CONSUMER_NOT_FOUND => {
            if let Some(id) =
                call.consumer_id().filter(|id| cx.account.configs.consumer(id).is_some())
            {
                cx.account.configs.delete_consumer(cx.now, id, &cx.shared.counters);
            }
        }
        _ => {}
    }
}
