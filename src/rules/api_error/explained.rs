//! Puts a refusal into the catalogue's words.

use serde_json::json;

use super::cause::Cause;
use super::values;
use crate::rules::catalogued::{self, Particulars};
use crate::rules::change::Change;
use crate::rules::context::Context;
use crate::track::base::ids::StreamId;

use crate::rules::refusal::{batch_outcome, diagnostic, failed_commit, refusal_facts};

use crate::catalog::{Diagnostic, Explanation, Limit, Status};
use crate::rules::finding::{Detail, Finding, ServerError, Severity};
use crate::track::event::Refusal;
use crate::track::requests::event::FailedRequest;
use crate::track::requests::request::Request;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::reply::ApiError;

pub fn finding(refusal: &Refusal, severity: Severity, cx: &Context<'_>) -> Finding {
    let Refusal { request, error, .. } = refusal;
    let call = request.api.as_deref();
    let consumer = call.and_then(|call| match call.operation {
        Operation::ConsumerCreate => call.consumer_id().map(|id| id.name),
        _ => call.consumer.clone(),
    });
    let stream = refusal.stream.as_ref();
    let batch = failed_commit(refusal);
    let failed = match batch.zip(stream) {
        Some((batch, id)) => format!("committing batch {} to stream {} failed", batch.id, id.name),
        None => format!(
            "{} failed",
            attempt(request, stream.map(|id| id.name.as_str()), consumer.as_deref())
        ),
    };
    let entry = diagnostic(error);
    let edit = entry.zip(stream).and_then(|(entry, id)| edit(entry, id, refusal, cx));
    let particulars = Particulars { stream, consumer: consumer.as_deref(), edit };
    let finding = match entry {
        Some(entry) if entry.blameless => {
            from_entry(severity.min(Severity::Warning), &failed, &entry.explanation, particulars)
                .note("the client did nothing wrong: this is a state of the server or the cluster")
        }
        Some(entry) => from_entry(severity, &failed, &entry.explanation, particulars),
        None => unknown(severity, &failed, refusal),
    };
    let finding = finding
        .and(refusal_facts(refusal))
        .with(refusal.publish.as_deref(), |finding, publish| finding.and(batch_outcome(publish)))
        .fact("consumer", &consumer);
    match batch {
        Some(batch) => finding
            .fact("operation", "PUBLISH")
            .fact("messages", batch.messages())
            .note("the server checks a batch at its commit, so any of its messages may be the one at fault"),
        None => values::with_fields(finding.and(operation_facts(request)), refusal),
    }
}

/// The update that lets the stream take a refused publish: a setting turned on, or a limit doubled.
fn edit(entry: &Diagnostic, id: &StreamId, refusal: &Refusal, cx: &Context<'_>) -> Option<Change> {
    refusal.publish.as_ref()?;
    let stored = cx.account.configs.stream(id).map(|known| &*known.info);
    let set = match (&entry.turns_on, &entry.limit) {
        (Some(field), _) => json!({field: true}),
        (None, Some(Limit::Stream(field))) => {
            let limit = stored.and_then(|stored| stored.config.fields().get(field)?.as_u64());
            // The size of a batch's commit says nothing of the other messages'.
            let size = failed_commit(refusal).is_none().then_some(refusal.request.size as u64);
            let needed = match field.as_str() {
                "max_msg_size" => size?,
                "max_bytes" => limit?.max(size?),
                _ => limit?,
            };
            json!({field: needed.saturating_mul(2)})
        }
        _ => return None,
    };
    Some(Change::update_stream(id, stored, set))
}

/// A direct get, and a stream that is overrun, are refused with a status line instead of JSON.
pub fn declined(call: &FailedRequest, entry: &'static Status, text: &str) -> Finding {
    let api = call.request.api.as_deref();
    let stream = api.and_then(|api| api.stream_id());
    let name = stream.as_ref().map(|id| &id.name).or(call.history.stored_in.as_ref());
    let failed = format!("{} failed", attempt(&call.request, name.map(|it| it.as_str()), None));
    let status =
        ServerError { code: Some(entry.code), description: text.into(), ..Default::default() };
    let particulars = Particulars { stream: stream.as_ref(), ..Default::default() };
    from_entry(Severity::Error, &failed, &entry.explanation, particulars)
        .client(&call.client)
        .server_error(status)
        .fact("stream", name)
        .and(operation_facts(&call.request))
}

fn operation_facts(request: &Request) -> impl Detail {
    move |finding| {
        let operation = request.api.as_ref().map_or("PUBLISH", |call| call.operation.tokens());
        finding.fact("operation", operation).fact("subject", request.subject())
    }
}

fn from_entry(
    severity: Severity,
    failed: &str,
    entry: &'static Explanation,
    particulars: Particulars<'_>,
) -> Finding {
    catalogued::finding(severity, Cause::Catalogued(entry), failed, entry, particulars)
}

fn unknown(severity: Severity, failed: &str, refusal: &Refusal) -> Finding {
    let ApiError { code, err_code, description } = &refusal.error;
    let next_step = match code {
        404 => {
            "the server did not find what the request names: compare the name, account and domain with `nats stream ls --all`"
        }
        400..500 => {
            "the server blames the request, so a retry will fail again: change what its description names"
        }
        _ => "the server blames its own state: retry after a pause, and read its log for that time",
    };
    let server = refusal.client.server.version.as_deref().unwrap_or("of this version");
    Finding::new(severity, Cause::UnknownCode, format!("{failed}: {description}"))
        .note(match err_code {
            0 => "the server gave no error code".to_owned(),
            _ => format!("code {err_code} is not in natsleuth's catalogue; server/errors.json of nats-server {server} lists it"),
        })
        .fix(next_step)
}

/// What a request set out to do, as in `creating stream ORDERS`.
fn attempt(request: &Request, stream: Option<&str>, consumer: Option<&str>) -> String {
    use Operation::*;
    let stream = stream.map(|name| format!("stream {name}"));
    let Some(call) = &request.api else {
        let place = stream.map(|stream| format!(" in {stream}")).unwrap_or_default();
        return format!("publishing to {}{place}", request.subject());
    };
    let stream = stream.unwrap_or_else(|| "a stream".to_owned());
    let consumer = match consumer {
        Some(name) => format!("consumer {name} of {stream}"),
        None => format!("a consumer of {stream}"),
    };
    let is_update = || call.json().is_some_and(|json| json["action"] == "update");
    match call.operation {
        AccountInfo => "asking for the account's JetStream usage".to_owned(),
        StreamCreate => format!("creating {stream}"),
        StreamUpdate => format!("updating {stream}"),
        StreamInfo => format!("looking up {stream}"),
        StreamDelete => format!("deleting {stream}"),
        StreamPurge => format!("purging {stream}"),
        StreamNames | StreamList => "listing streams".to_owned(),
        StreamSnapshot => format!("backing up {stream}"),
        StreamRestore => format!("restoring {stream}"),
        StreamStepDown => format!("changing the leader of {stream}"),
        StreamPeerRemove => format!("removing a peer of {stream}"),
        MessageGet | DirectGet => format!("getting a message from {stream}"),
        MessageDelete => format!("deleting a message from {stream}"),
        ConsumerCreate if is_update() => format!("updating {consumer}"),
        ConsumerCreate => format!("creating {consumer}"),
        ConsumerInfo => format!("looking up {consumer}"),
        ConsumerDelete => format!("deleting {consumer}"),
        ConsumerNames | ConsumerList => format!("listing the consumers of {stream}"),
        ConsumerPause => format!("pausing {consumer}"),
        ConsumerReset => format!("resetting {consumer}"),
        ConsumerUnpin => format!("unpinning {consumer}"),
        ConsumerStepDown => format!("changing the leader of {consumer}"),
        Pull => format!("pulling from {consumer}"),
        Other => format!("the request to {}", request.subject()),
    }
}
