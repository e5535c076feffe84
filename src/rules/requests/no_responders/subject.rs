//! A 503 on an application's subject, which a stream or a service should have taken.

use super::cause::Cause;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::{Likely, Possible};
use crate::rules::finding::{Finding, Severity};
use crate::rules::in_force::{config_source, not_seen};
use crate::rules::near_miss::{MOST_CANDIDATES, nearest};
use crate::rules::requests::missing_reply::{
    NearStream, leader_election_advice, missing_stream_advice, stream_header, stream_taking,
    written_bucket,
};
use crate::rules::symptom::symptom;
use crate::time::spoken;
use crate::track::base::ids::{Realm, StreamId};
use crate::track::base::lookup::NoAnswer;
use crate::track::interest::subscriber::{Ended, Subscriber};
use crate::track::requests::activity::ApiChange;
use crate::track::requests::event::FailedRequest;
use crate::track::servers::symptom::{Harm, Target};
use crate::wire::Side;
use crate::wire::jetstream::kv;

pub fn finding(call: &FailedRequest, no_lookup: Option<&NoAnswer>, cx: &Context<'_>) -> Finding {
    if let Some(finding) = known_stream(call, cx) {
        return finding;
    }
    let subject = call.request.subject();
    // Discovery asks whoever may be there, so a near miss is no mistake.
    if subject.starts_with("$SRV.") {
        return no_service(call);
    }
    if let Some(finding) =
        mirror_bucket(&subject, cx).or_else(|| missing_bucket(call, &subject, no_lookup))
    {
        return finding;
    }
    if call.history.was_served {
        return known_service(call, cx)
            .unwrap_or_else(|| {
                no_service(call).and(symptom(call.request.sent, Harm::Failed(Target::Services)))
            })
            .note("a service answered an earlier request of this client on the subject");
    }
    let sign = stream_header(call)
        .map(|header| format!("the publish has a {header} header, so it is meant for a stream"));
    if sign.is_none()
        && let Some(finding) = known_service(call, cx)
    {
        return finding;
    }
    let near = NearStream::find(call, cx);
    if sign.is_none() && near.is_none() {
        return no_service(call).when(call.history.only_streams_answer, |finding| {
            finding.at_most(Possible).note("streams have answered this client's other requests, so this may be a JetStream publish too")
        });
    }
    let is_inferred = sign.is_none();
    let sign = sign.or_else(|| {
        let text = "streams have answered this client's other requests, so this is taken for a JetStream publish";
        call.history.only_streams_answer.then(|| text.to_owned())
    });
    Finding::error(Cause::NoStreamForSubject, format!("no stream takes {subject}"))
        .when(is_inferred, |finding| finding.at_most(Likely))
        .with(sign, Finding::note)
        .when(near.is_none(), |finding| allow_for_election(finding, call, no_lookup))
        .when(lacks_jetstream(call), without_jetstream)
        .and(missing_stream_advice(&subject, near))
}

fn lacks_jetstream(call: &FailedRequest) -> bool {
    let server = &call.client.server;
    // In a cluster, other nodes may have it.
    server.lacks_jetstream() && server.cluster.is_none()
}

fn without_jetstream(finding: Finding) -> Finding {
    finding
        .note("the server's INFO does not announce JetStream")
        .fix("unless the streams are behind a leaf node link, start nats-server with `-js` or a `jetstream` block")
}

fn allow_for_election(
    finding: Finding,
    call: &FailedRequest,
    no_lookup: Option<&NoAnswer>,
) -> Finding {
    finding.when(no_lookup.is_some() && call.client.server.cluster.is_some(), |finding| {
        finding
            .at_most(Possible)
            .and(not_seen("the list of streams", no_lookup))
            .note("in a cluster, a stream that is electing a leader gives the same answer")
    })
}

/// A mirror takes no writes, and not every library sends them to its origin instead.
fn mirror_bucket(subject: &str, cx: &Context<'_>) -> Option<Finding> {
    let bucket = kv::bucket_of(subject)?;
    let id = StreamId { realm: Realm::OWN, name: kv::stream_of(bucket) };
    let known = cx.account.configs.stream(&id)?;
    let fields = known.info.config.fields();
    let origin = fields.get("mirror")?.get("name")?.as_str()?;
    let origin = origin.strip_prefix("KV_").unwrap_or(origin);
    let summary = format!("no stream takes {subject}: bucket {bucket} is a mirror of {origin}");
    Some(
        Finding::error(Cause::NoStreamForSubject, summary)
            .fact("bucket", bucket)
            .and(config_source(&format!("the configuration of stream {}", id.name), known))
            .fix(format!("write to bucket {origin}, and only read from its mirror")),
    )
}

/// Some libraries open a bucket without asking whether it exists.
pub fn missing_bucket(
    call: &FailedRequest,
    subject: &str,
    no_lookup: Option<&NoAnswer>,
) -> Option<Finding> {
    let (kind, _, bucket) = written_bucket(subject)?;
    let finding = Finding::error(
        Cause::NoStreamForSubject,
        format!("no stream takes {subject}: there is no {kind} {bucket}"),
    )
    .when(lacks_jetstream(call), without_jetstream)
    .and(missing_stream_advice(subject, None));
    Some(allow_for_election(finding, call, no_lookup))
}

/// A stream is known to take the subject, or has taken it before.
fn known_stream(call: &FailedRequest, cx: &Context<'_>) -> Option<Finding> {
    let (subject, realm) = (call.request.subject(), Realm::OWN);
    // Had a stream taken the subject here, it would have answered when a service did.
    let is_a_services = call.history.was_served && call.history.stored_in.is_none();
    let known = stream_taking(call, cx).filter(|_| !is_a_services);
    let acked = call
        .history
        .stored_in
        .clone()
        .or_else(|| cx.stream_by_evidence(&call.request).filter(|_| !is_a_services));
    let name = known.as_ref().map(|it| &it.info.config.name).or(acked.as_ref())?;
    let id = StreamId { realm, name: name.clone() };
    let sent = call.request.sent;
    let changed = cx.account.configs.stream(&id).and_then(|stream| stream.changed);
    let deleted = cx
        .account
        .activity
        .asked(&id, ApiChange::StreamDelete)
        .filter(|at| Some(*at) > call.history.stored_at);
    let missed = |why: String| {
        Finding::error(Cause::NoStreamForSubject, format!("no stream takes {subject}: {why}"))
            .fact("stream", name)
    };
    let info = Command::on_stream("stream info", &id);
    let unexplained = symptom(sent, cx.bounced_by(&call.client, name));
    let finding = match (&known, changed) {
        (Some(_), Some(changed)) if changed > sent => missed(format!(
            "{name} was set up for it only {} later",
            spoken(changed - sent)
        ))
        .fix("wait for the reply to the stream's creation before publishing, then send the message again"),
        (None, _) if cx.account.configs.stream(&id).is_some() => {
            missed(format!("it is no longer among the subjects of {name}"))
                .fix(format!("put it back, or move the publisher to a subject that {info} lists"))
        }
        (None, _) if deleted.is_some() => missed(format!("{name} has been deleted"))
            .with(deleted, |finding, at| finding.seen(at, format!("a client asked to delete {name}")))
            .fix("stop the publishers before deleting a stream, or create it again"),
        _ if call.client.server.may_have_peers() => {
            Finding::warning(
                Cause::StreamUnavailable,
                format!("stream {name} takes {subject} but is not answering, so the message was not stored"),
            )
            .at_most(Likely)
            .and(leader_election_advice(&id.realm, name))
            .and(unexplained)
        }
        _ => missed(format!("{name} did, and has been deleted or changed, or is restarting"))
            .at_most(Likely)
            .fix(format!("see which with {info}; a restart loses a memory stream"))
            .and(unexplained),
    };
    Some(match &known {
        Some(known) => {
            finding.and(config_source(&format!("the configuration of stream {name}"), known))
        }
        None if call.history.stored_in.is_some() => finding
            .note(format!("{name} acknowledged an earlier publish of this client to the subject")),
        None => finding
            .note(format!("{name} acknowledged earlier publishes to this subject or to its like")),
    })
}

/// A subscriber to the subject, or to nearly it, has been seen.
fn known_service(call: &FailedRequest, cx: &Context<'_>) -> Option<Finding> {
    let subject = call.request.subject();
    let subscribers = &cx.account.interest.subscribers;
    // A subscriber to everything is a listener, and says nothing of the subject.
    let is_service = |it: &&Subscriber| it.subject != ">" && !it.is_inferred;
    let matching = subscribers.matching(&subject).take(MOST_CANDIDATES).filter(is_service);
    if let Some(latest) = matching.max_by_key(|it| it.end.map_or(it.since, |end| end.at)) {
        // A service that its server cut off, or that is still on its way back, has made no mistake.
        let was_cut_off = |it: &Subscriber| {
            it.client.coverage.close().is_some_and(|close| close.by == Side::Server)
        };
        let mut earlier = subscribers.matching(&subject).take(MOST_CANDIDATES);
        let is_innocent = was_cut_off(latest) || (latest.end.is_none() && earlier.any(was_cut_off));
        let harm = is_innocent.then_some(Harm::Failed(Target::Services));
        return Some(absent(call, latest)?.and(symptom(call.request.sent, harm)));
    }
    let present =
        subscribers.all().take(MOST_CANDIDATES).filter(is_service).filter(|it| it.end.is_none());
    let (miss, filter, Subscriber { client, since, .. }) =
        nearest(&subject, present.map(|it| (it.subject.as_str(), it)))?;
    let summary = format!("nobody is subscribed to {subject}; {client} takes {filter}");
    Some(
        Finding::error(Cause::NoService, summary)
            .involving(client)
            .fact("nearest_subject", filter)
            .seen(*since, format!("{client} subscribed to {filter}"))
            .note(miss.reason())
            .fix(format!("if that is the service meant, send to a subject that matches {filter}; otherwise start the service")),
    )
}

fn absent(call: &FailedRequest, subscriber: &Subscriber) -> Option<Finding> {
    let Subscriber { client, subject: filter, since, end, .. } = subscriber;
    let sent = call.request.sent;
    // What it did after the request does not explain the answer.
    let end = end.filter(|end| end.at < sent);
    let changed = end.map_or(*since, |end| end.at);
    let before = format!("{} before", spoken(sent - changed));
    let restart = format!(
        "start {client} again; two instances in a queue group keep the subject served while one restarts"
    );
    let (did, when, fix) = match end.map(|end| end.why) {
 None if *since < sent => return None,
 None => ("subscribed", format!("only {} after", spoken(*since - sent)),
   "have the service flush after subscribing and before it counts as ready, or retry the request".to_owned()),
 Some(Ended::Unsubscribed | Ended::AutoUnsubscribed) => ("unsubscribed", before, restart),
 Some(Ended::Disconnected) => ("disconnected", before, restart),
 Some(Ended::Denied) => ("was denied its subscription", before, format!("allow {client} to subscribe to {filter}")),
};
    let subject = call.request.subject();
    let summary = format!("nobody is subscribed to {subject}: {client} {did} {when} the request");
    Some(
        Finding::error(Cause::NoService, summary)
            .involving(client)
            .fact("responder", &client.name)
            .fact("responder_was", if end.is_some() { "gone" } else { "late" })
            .seen(
                changed,
                format!("{client} at {}, a subscriber to {filter}, {did}", client.address),
            )
            .fix(fix),
    )
}

fn no_service(call: &FailedRequest) -> Finding {
    let subject = call.request.subject();
    let (severity, fix) = match subject.split('.').next() {
        Some("$SRV") => {
            (Severity::Info, "start a service, if this discovery was meant to find one")
        }
        Some("$SYS") => (
            Severity::Error,
            "log in to the system account, which is where most $SYS requests are answered",
        ),
        _ if call.request.api.is_some() => (
            Severity::Error,
            "this looks like the JetStream API under an imported prefix: compare the client's API prefix with the account's imports",
        ),
        _ => (
            Severity::Error,
            "start the service, and compare its subject and account with the caller's; if this is a JetStream publish, cover the subject with a stream",
        ),
    };
    let account = call.client.shown_account().map(|name| format!(" in account {name}"));
    let summary = format!("nobody is subscribed to {subject}{}", account.unwrap_or_default());
    Finding::new(severity, Cause::NoService, summary).fix(fix)
}
