mod api;
mod cause;
mod late;
mod unreachable;

use std::time::Duration;

use serde_json::json;

use self::cause::Cause;
use super::missing_reply::{
    NearStream, caller_facts, leader_election_advice, missing_stream_advice, no_longer_takes,
    stream_header, stream_taking, written_bucket,
};
use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::context::{Context, SETTLING};
use crate::rules::finding::Confidence::{Likely, Possible};
use crate::rules::finding::{Detail, Finding, Severity};
use crate::rules::in_force::config_source;
use crate::rules::near_miss::MOST_CANDIDATES;
use crate::rules::symptom::symptom;
use crate::rules::{Claim, Rule};
use crate::time::{Time, millis, spoken};
use crate::track::base::ids::{Realm, StreamId};
use crate::track::base::lookup::Question;
use crate::track::event::Event;
use crate::track::requests::activity::HeldRequest;
use crate::track::requests::event::{FailedRequest, Listening, RequestEvent};
use crate::track::servers::link::PATIENCE;
use crate::track::servers::symptom::{Harm, Target};
use crate::wire::Side;

pub static RULE: Rule = Rule {
    id: "request-unanswered",
    about: "A request got no reply, which its caller sees as a timeout",
    page: "A caller's own timeout is not on the wire, so a request is reported after `request_timeout` (5 s), if the \
caller is still connected and listening. One reply from anybody is enough, so queue groups and scatter-gather are \
silent. So are acks, denied requests and replies, and messages whose reply subject the sender is not subscribed to. A pull \
is reported only if its client has unsubscribed from its inbox.

A caller that closes its inbox, or disconnects after 0.4 s or more, is taken to have timed out. That is a warning if \
the subscriber that got the request goes on to say nothing. A subscriber that is sitting on a request is given 3 s \
more, and a reply in that time is `reply-too-late`. So is a reply, or a stream's ack, that comes after the caller has \
sent the same request again: with the same `Nats-Msg-Id`, or with the same body after a round time such as 2 s.

It is only `info` where the reply may be optional, because the reply subject is a lasting one and not an inbox, and \
where no subscriber was seen to get the request.",
    causes: Cause::DOCS,
    check,
};

/// How long a subscriber that is sitting on a request has to show that it is only slow.
const LAST_CHANCE: Duration = Duration::from_secs(3);

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Request(event) = event else { return Claim::Pass };
    if let RequestEvent::AskedAgain { call, again, repeat, stored_in } = &**event {
        let finding = late::asked_again(call, *again, *repeat, stored_in.as_ref(), cx.at);
        cx.report(
            finding.and(symptom(call.request.sent, stored_in.as_ref().map(|_| Harm::SideEffect))),
        );
        return Claim::Mine;
    }
    let RequestEvent::Unanswered(call, listening) = &**event else {
        return unreachable::check(event, cx);
    };
    let (call, listening) = (call.clone(), *listening);
    // A subscriber is known to be sitting on a request once it has for half the timeout.
    let known_at = call.request.sent + cx.thresholds.request_timeout / 2 + 2 * SETTLING;
    if matches!(listening, Listening::Until(_)) && cx.at < known_at {
        cx.after(known_at - cx.at, move |cx| investigate(call, listening, cx));
    } else {
        investigate(call, listening, cx);
    }
    Claim::Mine
}

/// Waits for what may yet explain the silence: a late reply, or a stream that was set up unseen.
fn investigate(call: FailedRequest, listening: Listening, cx: &mut Context<'_>) {
    let is_api = call.request.api.is_some();
    match holder(&call, cx) {
        Some(it)
            if !is_api
                && it.closed.is_none()
                && it.replied.is_none()
                && listening != Listening::Standing =>
        {
            cx.after(LAST_CHANCE, move |cx| report(&call, listening, cx));
        }
        None if !is_api && !call.history.was_served && stream_taking(&call, cx).is_none() => {
            let (client, questions) = (call.client.clone(), vec![Question::StreamList]);
            cx.look_up(&client, &Realm::OWN, questions, move |cx, _| report(&call, listening, cx));
        }
        _ => report(&call, listening, cx),
    }
}

fn holder<'a>(call: &FailedRequest, cx: &Context<'a>) -> Option<&'a HeldRequest> {
    let holder = cx.account.activity.holder(&call.request.reply);
    holder.filter(|holder| holder.delivered + SETTLING >= call.request.sent)
}

fn report(call: &FailedRequest, listening: Listening, cx: &mut Context<'_>) {
    // `permission-denied` has said that this caller times out, and why.
    if cx.account.activity.was_reply_denied(&call.request) {
        return;
    }
    let waited = match listening {
        Listening::Until(at) => at - call.request.sent,
        _ => cx.thresholds.request_timeout,
    };
    let late = holder(call, cx).and_then(|holder| {
        let at = holder.replied.filter(|at| *at + SETTLING >= call.request.sent + waited)?;
        Some(late::replied(call, holder, at, waited, matches!(listening, Listening::Until(_))))
    });
    let is_late = late.is_some();
    let mut finding =
        late.unwrap_or_else(|| finding(call, &spoken(waited), cx)).and(caller_facts(call));

    let may_be_harmless = match listening {
        Listening::Inbox => false,
        // The reply may have been on its way.
        Listening::Until(_) => {
            finding.has_cause(Cause::JetStreamSilent) || finding.confidence == Possible
        }
        Listening::Standing => {
            is_late
                || finding.has_cause(Cause::ResponderSilent)
                || (finding.has_cause(Cause::StreamWithoutAcks) && stream_header(call).is_none())
        }
    };
    if may_be_harmless {
        finding.severity = Severity::Info;
    }
    let mut finding = match listening {
        Listening::Until(at) => finding.seen(at, format!("{} stopped waiting", call.client)),
        Listening::Standing if may_be_harmless => {
            finding.note("the reply subject is a lasting one, so the sender may not be waiting")
        }
        _ => finding,
    };
    if is_late {
        finding.evidence.sort_by_key(|evidence| evidence.time.unwrap_or(Time::MAX));
    }
    let harm = silent_party(call, &finding, cx).map(|target| Harm::InDoubt(target, 1));
    cx.report(finding.fact("waited_ms", millis(waited)).and(symptom(call.request.sent, harm)));
}

/// Who did not answer, unless that was seen to be its own doing.
fn silent_party(call: &FailedRequest, finding: &Finding, cx: &Context<'_>) -> Option<Target> {
    if finding.has_cause(Cause::JetStreamSilent) {
        return match &call.request.api {
            Some(api) if api.is_confirmed => cx.proven_target(api),
            _ => Some(Target::Stream(finding.facts.get("stream")?.as_str()?.into())),
        };
    }
    // It reached the responder too late, or as the responder's connection was ending.
    let was_hindered = |holder: &HeldRequest| {
        let close = holder.client.coverage.close();
        holder.delivered - call.request.sent >= PATIENCE
            || close.is_some_and(|it| it.by == Side::Server || it.at <= holder.delivered)
    };
    let is_services = finding.has_cause(Cause::ResponderUnseen)
        || (!finding.has_cause(Cause::NoStreamOnlySubscriber)
            && holder(call, cx).is_some_and(was_hindered));
    is_services.then_some(Target::Services)
}

fn finding(call: &FailedRequest, waited: &str, cx: &Context<'_>) -> Finding {
    if let Some(api) = call.request.api.as_ref().filter(|api| api.is_confirmed) {
        return api::finding(call, api, waited);
    }
    let imported = cx.imports.holder(&call.client, &call.request);
    let holder = holder(call, cx).filter(|holder| holder.replied.is_none()).or(imported.as_ref());
    // A service on one subject may only be listening on another.
    let is_bucket = written_bucket(&call.request.subject()).is_some();
    let is_service = call.history.stored_in.is_none()
        && !is_bucket
        && (call.history.was_served || holder.is_some_and(|holder| holder.has_replied));
    if !is_service {
        if let Some(finding) = stream_silent(call, waited, cx) {
            return finding;
        }
        let near = NearStream::find(call, cx);
        let bucket_sign = (is_bucket && holder.is_some())
            .then(|| "it writes to a bucket, so it is meant for a stream".into());
        if let Some(sign) = stream_sign(call, holder.is_some() && near.is_some()).or(bucket_sign) {
            return only_subscriber(call, sign, holder, waited)
                .and(missing_stream_advice(&call.request.subject(), near));
        }
    }
    match holder {
        Some(holder) => responder_silent(call, holder, waited),
        None => responder_unseen(call, waited, cx),
    }
}

/// Why a publish is thought to be meant for a stream.
fn stream_sign(call: &FailedRequest, is_near_miss: bool) -> Option<String> {
    match (stream_header(call), &call.history.stored_in) {
        (Some(header), _) => {
            Some(format!("it was sent with a {header} header, so it is meant for a stream"))
        }
        (None, Some(stream)) => Some(format!(
            "it went to a subject that {stream} took before it was deleted or changed"
        )),
        (None, None) => (is_near_miss && call.history.only_streams_answer).then(|| {
            "it came from a client whose other requests are all answered by streams".into()
        }),
    }
}

fn stream_silent(call: &FailedRequest, waited: &str, cx: &Context<'_>) -> Option<Finding> {
    let (subject, realm) = (call.request.subject(), Realm::OWN);
    // A stream that was set up after the request says nothing about it.
    let known =
        stream_taking(call, cx).filter(|it| it.changed.is_none_or(|at| at < call.request.sent));
    let config = known.as_ref().map(|known| &known.info.config);
    let earlier = call.history.stored_in.clone().filter(|name| !no_longer_takes(call, name, cx));
    let earlier = earlier.or_else(|| cx.stream_by_evidence(&call.request));
    let name = config.map(|config| &config.name).or(earlier.as_ref())?;
    let finding = if config.is_some_and(|config| config.no_ack) {
        // An audit stream over a service's subjects is not who the caller is waiting for.
        if stream_header(call).is_none()
            && cx.account.activity.holder(&call.request.reply).is_some()
        {
            return None;
        }
        let id = StreamId { realm, name: name.clone() };
        let edit = Change::update_stream(
            &id,
            known.as_ref().map(|it| &*it.info),
            json!({"no_ack": false}),
        );
        Finding::warning(
            Cause::StreamWithoutAcks,
            format!("stream {name} has no_ack set, so it never answers a publish to {subject}"),
        )
        .at_most(Likely)
        .fact("stream", name)
        .fix("publish without waiting for a reply; a retry would store the message twice")
        .fix_by(format!("or turn acks on, with {edit}"), edit)
    } else {
        let summary = format!(
            "stream {name} did not answer a publish to {subject} within {waited}; it may or may not be stored"
        );
        let finding = Finding::warning(Cause::JetStreamSilent, summary).at_most(Likely);
        if call.client.server.may_have_peers() {
            finding.and(leader_election_advice(&realm, name))
        } else {
            finding
                .fact("stream", name)
                .note("its disk or its leaf node link may be stalled; or it no longer takes the subject, and a plain subscriber keeps the server from saying so")
                .fix(format!("check its subjects with {}, and read the server's log for that time", Command::nats(&realm, "stream info").operand(name)))
                .fix("retry with a Nats-Msg-Id, so that the message is not stored twice")
        }
    };
    Some(finding.with(known.as_ref(), |finding, known| {
        finding.and(config_source(&format!("the configuration of stream {name}"), known))
    }))
}

fn only_subscriber(
    call: &FailedRequest,
    sign: String,
    holder: Option<&HeldRequest>,
    waited: &str,
) -> Finding {
    let subject = call.request.subject();
    let summary = format!("no stream answered a publish to {subject} within {waited}");
    let finding =
        Finding::error(Cause::NoStreamOnlySubscriber, summary).seen(call.request.sent, sign);
    match holder {
        Some(holder) => finding
            .at_most(Likely)
            .and(delivery_to(holder))
            .note("a plain subscriber counts as a responder, so the server did not say that no stream takes the subject"),
        None => finding
            .at_most(Possible)
            .note("no subscriber was seen to get it; a stream without a leader, or with no_ack, is silent in the same way"),
    }
}

fn responder_silent(call: &FailedRequest, holder: &HeldRequest, waited: &str) -> Finding {
    let (subject, responder) = (call.request.subject(), &holder.client);
    let (outcome, fix) = match holder.closed {
        Some(_) => (
            "disconnected without replying".to_owned(),
            "drain the responder's connection before it exits; if it crashed, look for this request in its log",
        ),
        None => (
            format!("did not reply within {waited}"),
            "reply on every path of the handler, errors included; look for an exception or a slow call at that time",
        ),
    };
    Finding::warning(
        Cause::ResponderSilent,
        format!("{responder} got a request on {subject} and {outcome}"),
    )
    .seen(call.request.sent, format!("{} sent the request", call.client))
    .and(delivery_to(holder))
    .when(!holder.has_replied, |finding| {
        finding.note(format!(
            "{responder} has not been seen to reply to any request, so it may only be listening"
        ))
    })
    .fix(fix)
}

fn responder_unseen(call: &FailedRequest, waited: &str, cx: &Context<'_>) -> Finding {
    let summary = format!("a request on {} got no reply within {waited}", call.request.subject());
    let finding = Finding::info(Cause::ResponderUnseen, summary);
    let subject = call.request.subject();
    let mut matching = cx.account.interest.subscribers.matching(&subject).take(MOST_CANDIDATES);
    if let Some(subscriber) = matching.find(|it| it.end.is_none() && !it.is_inferred) {
        let filter = subscriber.filter();
        return finding
            .note(format!("{} subscribes to {filter}: it replied too late, its reply was dropped, or another subscriber got the request", subscriber.client))
            .fix("compare the handler's time with the caller's timeout, and put every responder behind natsleuth");
    }
    finding
        .note(match call.client.hears_no_responders {
            Some(true) => "the server did not answer with 503, so the subject has a subscriber, or a stream that is not answering",
            _ => "the client has not asked to be told when a subject has no subscriber, so there may be none",
        })
        .fix("put the responder behind natsleuth too, to see whether the request reaches it")
}

fn delivery_to(holder: &HeldRequest) -> impl Detail {
    move |finding| {
        let HeldRequest { client, delivered, closed, imported_as, .. } = holder;
        let text = format!("it was delivered to {client} on connection {}", client.connection);
        // Its reply subject ties the request to the responder, whatever is known of their accounts.
        finding.witnessed_by(client)
            .fact("responder", &client.name)
            .fact("responder_subject", imported_as)
            .seen(*delivered, text)
            .with(imported_as.as_ref(), |finding, subject| {
                finding.at_most(Likely).note(format!("it came through a service import, as {subject}, and was matched by its body and time"))
            })
            .with(*closed, |finding, at| finding.seen(at, "that connection closed"))
    }
}
