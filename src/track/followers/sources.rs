//! Reads what the server tells a client of a stream's mirror and sources.

use std::sync::Arc;

use memchr::memmem;

use super::context::Context;
use super::follower::Follower;
use crate::track::event::Event;
use crate::track::requests::request::{ApiCall, Reply, ReplyKind, Request};
use crate::track::sources::SourceEvent;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::StreamInfo;
use crate::wire::jetstream::source::{Origins, Source};
use crate::wire::nats::Message;

#[derive(Default)]
pub struct Sources {
    /// The stream of the client's latest update, as it was before.
    before_update: Option<Arc<StreamInfo>>,
}

impl Sources {
    fn described(&mut self, cx: &mut Context, call: &ApiCall, reply: &Message<'_>) -> Option<()> {
        let (stream, is_update) = (call.stream_id()?, call.operation == Operation::StreamUpdate);
        let before = self.before_update.take_if(|it| is_update && it.config.name == stream.name);
        let body = reply.whole_body().filter(|body| memmem::find(body, b"\"active\"").is_some())?;
        let Origins { mirror, sources } = serde_json::from_slice(body).ok()?;
        let before: Origins = before
            .and_then(|it| serde_json::from_value(it.config.fields().into()).ok())
            .unwrap_or_default();

        let lost_external = |source: &Source| {
            let is_abroad = |it: &&Source| it.name == source.name && it.external.is_some();
            let was_local =
                before.sources.iter().any(|it| it.name == source.name && it.external.is_none());
            let external = before.sources.iter().find(is_abroad)?.external.as_ref()?;
            (!was_local && !sources.iter().any(|it| is_abroad(&it))).then(|| external.clone())
        };
        for source in mirror.iter().chain(&sources) {
            let lost_external = lost_external(source);
            if lost_external.is_some()
                || source.error.is_some()
                || (!is_update && source.was_never_heard())
            {
                let (client, stream) = (Arc::clone(&cx.client), stream.clone());
                let event = SourceEvent {
                    client,
                    stream,
                    is_mirror: mirror.is_some(),
                    source: source.clone(),
                    lost_external,
                };
                cx.raise(Event::Source(Box::new(event)));
            }
        }
        Some(())
    }
}

impl Follower for Sources {
    #[inline]
    fn requested(&mut self, cx: &mut Context, request: &Request, _message: &Message<'_>) {
        if let Some(call) = &request.api
            && call.operation == Operation::StreamUpdate
        {
            let known = call.stream_id().and_then(|id| cx.account.lock().configs.stream(&id));
            self.before_update = known.map(|known| Arc::clone(&known.info));
        }
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        if let (Some(call), ReplyKind::Api(None)) = (&request.api, &reply.kind)
            && matches!(call.operation, Operation::StreamInfo | Operation::StreamUpdate)
        {
            self.described(cx, call, reply.message);
        }
    }
}
