//! A 503 on the JetStream API.

use serde_json::json;

use super::cause::Cause;
use super::subject::missing_bucket;
use crate::prose::listed;
use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::{self, Likely, Possible};
use crate::rules::finding::Finding;
use crate::rules::in_force::config_source;
use crate::rules::requests::missing_reply::leader_election_advice;
use crate::track::base::ids::StreamId;
use crate::track::configs::Known;
use crate::track::requests::event::FailedRequest;
use crate::track::requests::request::ApiCall;
use crate::track::servers::symptom::Harm;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::StreamInfo;
use crate::wire::jetstream::kv;

pub fn finding(call: &FailedRequest, api: &ApiCall, cx: &Context<'_>) -> Finding {
    let server = &call.client.server;
    let has_answered = cx.account.configs.streams_in(&api.realm).next().is_some();
    if let Some(finding) = bucket_write(call, api, has_answered, cx) {
        return finding;
    }
    match (api.realm.domain(), api.stream_id()) {
        (Some(domain), _) if !has_answered => wrong_domain(call, &domain, cx),
        (_, Some(stream)) if api.operation == Operation::DirectGet && (server.jetstream || has_answered) => {
            direct_get(call, &stream, cx)
        }
        (Some(domain), _) => Finding::error(
            Cause::JetStreamUnavailable,
            format!("JetStream domain {domain} has stopped answering"),
        )
        .fact("domain", &domain)
        .note("the client did nothing wrong: streams of that domain were seen before")
        .fix("bring back the server of that domain or its leaf node link; `/leafz` on the monitoring port lists the links"),
        (None, _) if server.lacks_jetstream() => {
            Finding::error(Cause::JetStreamUnavailable, "the server runs without JetStream, so nothing answers on its API")
                .note("the server's INFO does not announce JetStream")
                .fix("start nats-server with `-js` or a `jetstream` block, and a lasting `store_dir`")
                .fix("or, if JetStream runs behind a leaf node link, give the client that JetStream domain")
        }
        (None, _) => Finding::error(
            Cause::JetStreamUnavailable,
            format!("nothing in the client's account answers on {}", call.request.subject()),
        )
        .at_most(confidence_from_info(call))
        .note(if server.jetstream {
            "the server announces JetStream, so it is starting or stopping, or it does not serve this request to this account"
        } else {
            "the server's INFO, which says whether it runs JetStream, was not seen"
        })
        .fix("run `nats account info` under the client's credentials to see whether the account has JetStream; if so, retry after a pause"),
    }
}

pub fn harm(call: &FailedRequest, api: &ApiCall, cx: &Context<'_>) -> Option<Harm> {
    let forbids_it = |id| cx.account.configs.stream(&id).is_some_and(|known| !allows_direct(known));
    let is_own_fault = match api.operation {
        Operation::DirectGet => api.stream_id().is_some_and(forbids_it),
        _ => call.client.server.lacks_jetstream(),
    };
    cx.proven_target(api).filter(|_| !is_own_fault).map(Harm::Failed)
}

fn allows_direct(stream: &Known<StreamInfo>) -> bool {
    stream.info.config.fields().get("allow_direct") == Some(&true.into())
}

/// A subject with an empty token matches no subscription, not even the server's own.
pub fn empty_name(call: &FailedRequest) -> Option<Finding> {
    let api = call.request.api.as_ref().filter(|api| api.is_confirmed)?;
    let missing = [("stream", &api.stream), ("consumer", &api.consumer)];
    let (what, _) = missing.into_iter().find(|(_, name)| name.as_deref() == Some(""))?;
    let summary =
        format!("the {what} name in {} is empty, so nothing answers it", call.request.subject());
    Some(
        Finding::error(Cause::UnknownApiSubject, summary)
            .fix(format!("give the {what} a name; look for a variable or a setting that is unset")),
    )
}

/// Without INFO, a missing JetStream, a wrong domain and a missing stream can look alike.
fn confidence_from_info(call: &FailedRequest) -> Confidence {
    if call.client.server.version.is_some() { Likely } else { Possible }
}

/// A client with a JetStream domain sends its key-value writes under that domain's API prefix.
fn bucket_write(
    call: &FailedRequest,
    api: &ApiCall,
    has_answered: bool,
    cx: &Context<'_>,
) -> Option<Finding> {
    let subject = call.request.subject();
    let (_, written) = subject.split_once(".API.")?;
    let bucket = kv::bucket_of(written)?;
    let id = StreamId { realm: api.realm.clone(), name: kv::stream_of(bucket) };
    let is_known = cx.stream_has_worked(&id) || call.history.stored_in.is_some();
    let server = &call.client.server;
    match api.realm.domain() {
        Some(domain) if has_answered && !is_known => Some(
            missing_bucket(call, written, None)?
                .at_most(Likely)
                .note(format!("the answer is the same when the link to domain {domain} is down")),
        ),
        None if is_known && server.cluster.is_some() => Some(
            Finding::warning(
                Cause::StreamUnavailable,
                format!("bucket {bucket} is not answering, so the value was not stored"),
            )
            .at_most(Likely)
            .and(leader_election_advice(&id.realm, &id.name)),
        ),
        None if server.jetstream => Some(missing_bucket(call, written, None)?.at_most(Likely)),
        _ => None,
    }
}

fn wrong_domain(call: &FailedRequest, domain: &str, cx: &Context<'_>) -> Finding {
    let server = &call.client.server;
    let others = cx.account.configs.other_domains();
    let others = Vec::from_iter(others.iter().filter(|other| *other != domain));
    // There are few domains, so even a short name that is one slip away is the one meant.
    let is_slip =
        |other: &str| strsim::osa_distance(&other.to_lowercase(), &domain.to_lowercase()) <= 1;
    let meant = others.iter().find(|other| is_slip(other));
    let (own, fix) = match &server.domain {
        Some(own) => (
            format!("; this server's domain is {own}"),
            format!("set the client's JetStream domain to {own}, or leave it unset"),
        ),
        None if server.version.is_some() => (
            "; this server has no domain".into(),
            "leave the client's JetStream domain unset".into(),
        ),
        None => (
            "; the server's INFO, which names its own, was not seen".into(),
            "use the `domain` of the server's `jetstream` block, or none".into(),
        ),
    };
    Finding::error(
        Cause::WrongDomain,
        format!("nothing answers for JetStream domain {domain}{own}"),
    )
    .at_most(confidence_from_info(call))
    .fact("domain", domain)
    .fact("server_domain", &server.domain)
    .fact("nearest_domain", meant)
    .when(!others.is_empty(), |finding| {
        finding.note(format!("other domains that have answered: {}", listed(&others)))
    })
    .fix(meant.map_or(fix, |meant| {
        format!("set the client's JetStream domain to {meant}, if that is the one meant")
    }))
    .fix(format!(
        "or, if {domain} is a leaf node's domain, bring that link up in the client's account"
    ))
}

fn direct_get(call: &FailedRequest, id: &StreamId, cx: &Context<'_>) -> Finding {
    let name = &id.name;
    let known = cx.account.configs.stream(id);
    let allows = known.map(allows_direct);
    let info = Command::on_stream("stream info", id);
    let allow = Change::update_stream(id, known.map(|it| &*it.info), json!({"allow_direct": true}));
    let finding = match allows {
        Some(true) if call.client.server.cluster.is_some() => {
            Finding::warning(Cause::StreamUnavailable, format!("no replica of stream {name} answered a direct get"))
                .at_most(Likely)
                .and(leader_election_advice(&id.realm, name))
        }
        Some(false) => Finding::error(Cause::DirectGetUnavailable, format!("stream {name} does not allow direct gets"))
            .fix_by(format!("allow them with {allow}, or get messages through the stream's leader"), allow),
        _ if cx.stream_has_worked(id) => Finding::error(
            Cause::DirectGetUnavailable,
            format!("nothing answers direct gets for stream {name}: it does not allow them, has no replica in reach, or has gone"),
        )
        .at_most(Likely)
        .fix(format!("see which with {info}")),
        _ => Finding::error(
            Cause::DirectGetUnavailable,
            format!("nothing answers direct gets for stream {name}: it does not exist, or does not allow them"),
        )
        .fix_by(format!("see which with {info}; then create it, or run {allow}"), allow),
    };
    finding.fact("stream", name).with(known, |finding, known| {
        finding.and(config_source(&format!("the configuration of stream {name}"), known))
    })
}
