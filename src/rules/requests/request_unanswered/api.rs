//! A JetStream API request that got no reply.

use super::cause::Cause;
use crate::rules::command::Command;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::Finding;
use crate::rules::requests::missing_reply::leader_election_advice;
use crate::track::requests::event::FailedRequest;
use crate::track::requests::request::ApiCall;
use crate::wire::handshake::Release;
use crate::wire::jetstream::api::Operation;
use crate::wire::subject::tokens;

pub fn finding(call: &FailedRequest, api: &ApiCall, waited: &str) -> Finding {
    unknown_api_subject(call, api).unwrap_or_else(|| api_silent(call, api, waited))
}

/// The server takes all of `$JS.API.>`, and drops what matches none of its operations.
fn unknown_api_subject(call: &FailedRequest, api: &ApiCall) -> Option<Finding> {
    let (subject, operation) = (call.request.subject(), api.operation.tokens());
    let ignored = |why: String| {
        Finding::error(Cause::UnknownApiSubject, format!("JetStream ignores {subject}: {why}"))
    };
    let since = match api.operation {
        // These may end in a subject.
        Operation::ConsumerCreate | Operation::DirectGet | Operation::Other => return None,
        Operation::ConsumerPause | Operation::ConsumerUnpin => Some(Release(2, 11)),
        _ => None,
    };
    let (_, names) = subject.split_once(&format!(".API.{operation}."))?;
    if tokens(names.as_bytes()).count() > api.stream.iter().chain(&api.consumer).count() {
        let finding = ignored("a stream or consumer name in it has a dot".into());
        return Some(
            finding
                .fix("use a name without dots, and look for a subject passed in place of a name"),
        );
    }
    // Another domain is served by another server.
    let since =
        since.filter(|it| api.realm.domain().is_none() && call.client.server.is_older_than(*it))?;
    let finding = ignored(format!("the server is older than {since}")).fact("stream", &api.stream);
    Some(finding.fix(format!("upgrade to nats-server {since} or later")))
}

fn api_silent(call: &FailedRequest, api: &ApiCall, waited: &str) -> Finding {
    let summary = format!("JetStream did not answer {} within {waited}", call.request.subject());
    let finding = Finding::warning(Cause::JetStreamSilent, summary).fact("consumer", &api.consumer);
    let server = &call.client.server;
    match &api.stream {
        _ if server.lacks_jetstream() && api.realm.domain().is_none() => finding
            .note("the server's INFO does not announce JetStream")
            .fix("start nats-server with `-js` or a `jetstream` block"),
        Some(stream) if api.operation == Operation::DirectGet && server.is_older_than(Release(2, 10)) => finding
            .fact("stream", stream)
            .note("before 2.10, a direct get goes unanswered if the stream does not exist or does not allow it")
            .fix(format!("look for the stream and its `allow_direct` with {}", Command::nats(&api.realm, "stream info").operand(stream))),
        Some(stream) if server.cluster.is_some() => finding.at_most(Likely).and(leader_election_advice(&api.realm, stream)),
        stream => finding
            .fact("stream", stream)
            .note("the request may still take effect")
            .fix("retry; if it repeats, read the server's log for that time, for a slow disk, a long API queue or a lost leader"),
    }
}
