//! A 503 on a pull, from a consumer that is not known to have expired.

use std::time::Duration;

use super::cause::Cause;
use crate::rules::command::nats_command;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::{Finding, Severity};
use crate::track::base::ids::ConsumerId;
use crate::track::requests::activity::ApiChange;
use crate::track::requests::event::FailedRequest;

/// A pull loop takes a moment to stop after its consumer is deleted.
const WINDING_DOWN: Duration = Duration::from_secs(1);

pub fn finding(call: &FailedRequest, id: &ConsumerId, cx: &Context<'_>) -> Finding {
    let (ConsumerId { stream, name }, sent) = (id, call.request.sent);
    let which = format!("consumer {name} of stream {}", stream.name);
    let known = cx.account.configs.consumer(id);
    let deleted = cx.account.configs.consumer_deleted(id).filter(|at| *at < cx.at);
    let is_durable = known.is_some_and(|known| known.info.config.durable_name.is_some());
    let replacement = ApiChange::ConsumerCreate(is_durable.then(|| name.clone()));
    let replaced = cx.account.activity.asked(stream, replacement).filter(|at| *at > sent);
    let info = nats_command(&stream.realm, ["consumer", "info", &stream.name, name]);
    let dismissed = cx.account.activity.closed_after_503(call.client.connection);
    let finding = if let Some(at) = dismissed.filter(|_| deleted.is_none()) {
        let summary = format!("{which} did not answer a pull while its server was stopping");
        Finding::new(Severity::Info, Cause::StreamUnavailable, summary)
            .at_most(Likely)
            .seen(at, "the server closed the connection")
            .note("a server stops JetStream before it lets go of its clients")
            .fix("pull again after reconnecting")
    } else if is_durable && replaced.is_none() && call.client.server.cluster.is_some() {
        Finding::warning(Cause::StreamUnavailable, format!("{which} is not answering pulls"))
            .at_most(Likely)
            .note("unless it was deleted out of sight, the client did nothing wrong: a consumer answers nobody while it elects a leader")
            .fix(format!("pull again after a pause; if it lasts, look for the consumer and its leader with {info}"))
    } else {
        let is_handled = replaced.is_some() || deleted.is_some_and(|at| sent - at < WINDING_DOWN);
        let severity = if is_handled { Severity::Info } else { Severity::Error };
        Finding::new(severity, Cause::NoConsumer, format!("nothing answers pulls from {which}"))
            .with(deleted, |finding, at| finding.seen(at, "the consumer was seen to be gone"))
            .with(replaced, |finding, at| {
                finding
                    .seen(at, "a create followed, as when a library replaces an ordered consumer")
            })
            .when(deleted.is_none(), |finding| {
                finding.note("it was never created, has expired or been deleted, or has no leader")
            })
            .fix(format!("see whether it exists with {info}, and create it before pulling"))
    };
    finding.fact("stream", &stream.name).fact("consumer", name)
}
