//! A 503 on a pull, from a consumer that is not known to have expired.

use std::time::Duration;

use super::cause::Cause;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::{Likely, Possible};
use crate::rules::finding::{Finding, Severity};
use crate::rules::outcome::{Recovery, excused_by};
use crate::time::Time;
use crate::track::base::ids::ConsumerId;
use crate::track::requests::event::FailedRequest;
use crate::track::requests::recovery::Goal;

/// A pull loop takes a moment to stop after its consumer is deleted.
const WINDING_DOWN: Duration = Duration::from_secs(1);

/// `replaced`: the client has since created a consumer on the same stream.
pub fn finding(
    call: &FailedRequest,
    id: &ConsumerId,
    replaced: Option<Recovery>,
    cx: &Context<'_>,
) -> Finding {
    let (ConsumerId { stream, name }, sent) = (id, call.request.sent);
    let which = format!("consumer {name} of stream {}", stream.name);
    let known = cx.account.configs.consumer(id);
    let deleted = cx.account.configs.consumer_deleted(id).filter(|at| *at < cx.at);
    let is_durable = known.is_some_and(|known| known.info.config.durable_name.is_some());
    let resumed = cx.recovery(call.client.connection, Goal::consumer(id));
    let was_created_since = known.is_some_and(|known| known.changed > Some(sent));
    let last_seen = cx.consumer_last_seen(id).filter(|_| !was_created_since);
    // No other consumer can stand in for a durable one.
    let recovery = resumed.or(replaced.filter(|_| !is_durable));
    let info = Command::on_consumer("consumer info", id);
    let dismissed = cx.account.activity.closed_after_503(call.client.connection);
    let finding = if let Some(at) = dismissed.filter(|_| deleted.is_none()) {
        let summary = format!("{which} did not answer a pull while its server was stopping");
        Finding::new(Severity::Info, Cause::StreamUnavailable, summary)
            .at_most(Likely)
            .seen(at, "the server closed the connection")
            .note("a server stops JetStream before it lets go of its clients")
            .fix("pull again after reconnecting")
    } else if resumed.is_some() && !was_created_since && deleted.is_none() {
        Finding::warning(Cause::StreamUnavailable, format!("{which} did not answer a pull"))
            .at_most(Likely)
            .note("a consumer answers nobody while it elects a leader or its node restarts")
    } else if last_seen.is_some() && recovery.is_none() && call.client.server.may_have_peers() {
        Finding::warning(Cause::StreamUnavailable, format!("{which} is not answering pulls"))
            .at_most(if is_durable { Likely } else { Possible })
.note("unless it has expired or was deleted out of sight, the client did nothing wrong: a consumer answers nobody while it elects a leader or its node restarts")
            .fix(format!("pull again after a pause; if it lasts, look for the consumer and its leader with {info}"))
    } else if let Some(at) = last_seen {
        let summary = format!("nothing answers pulls from {which} any more");
        Finding::error(Cause::NoConsumer, summary)
    .at_most(Likely)
    .when(Time::MIN < at && at < sent, |finding| finding.seen(at, "it was last seen to exist"))
    .note("a lone server elects no leader, so it has expired, been deleted or been lost in a restart; or the server is stopping")
    .fix(format!("see whether it still exists with {info}; only \"consumer not found\" shows that it is gone"))
    } else {
        let is_winding_down = deleted.is_some_and(|at| sent - at < WINDING_DOWN);
        let severity = if is_winding_down { Severity::Info } else { Severity::Error };
        Finding::new(severity, Cause::NoConsumer, format!("nothing answers pulls from {which}"))
            .with(deleted, |finding, at| finding.seen(at, "the consumer was seen to be gone"))
            .when(deleted.is_none(), |finding| {
                finding.note("it was never created, has expired or been deleted, or has no leader")
            })
            .fix(format!("see whether it exists with {info}, and create it before pulling"))
    };
    finding.fact("stream", &stream.name).fact("consumer", name).and(excused_by(recovery))
}
