//! A reply that came when its caller was no longer waiting.

use std::time::Duration;

use super::cause::Cause;
use crate::rules::finding::Confidence::{Likely, Possible};
use crate::rules::finding::{Finding, Severity};
use crate::rules::requests::missing_reply::caller_facts;
use crate::time::{Time, millis, spoken};
use crate::track::requests::activity::HeldRequest;
use crate::track::requests::event::{FailedRequest, Repeat};
use crate::wire::subject::Name;

/// `gave_up` if the caller was seen to stop waiting, and has not just outlasted `request_timeout`.
pub fn replied(
    call: &FailedRequest,
    holder: &HeldRequest,
    at: Time,
    waited: Duration,
    gave_up: bool,
) -> Finding {
    let responder = &holder.client;
    let outcome = match gave_up {
        true => format!("but its caller gave up after {}", spoken(waited)),
        false => "which is longer than most callers wait".into(),
    };
    too_late(call, &responder.to_string(), at, &outcome)
        .when(!gave_up, |finding| finding.at_most(Likely))
        .witnessed_by(responder)
        .fact("responder", &responder.name)
        .seen(holder.delivered, format!("it was delivered to {responder}"))
        .seen(at, format!("{responder} replied"))
        .fix(format!("or make {responder} quicker; if requests queue behind one another there, handle them concurrently or add instances"))
}

pub fn asked_again(
    call: &FailedRequest,
    again: Time,
    repeat: Repeat,
    stored_in: Option<&Name>,
    at: Time,
) -> Finding {
    let waited = again - call.request.sent;
    let who = stored_in.map_or_else(|| "the responder".into(), |name| format!("stream {name}"));
    let mut finding = too_late(
        call,
        &who,
        at,
        &format!("and its caller had sent it again after {}", spoken(waited)),
    )
    .and(caller_facts(call))
    .fact("stream", stored_in)
    .fact("waited_ms", millis(waited))
    .seen(again, "it sent the same request again")
    .seen(at, "the reply to the first one came")
    .when(repeat != Repeat::SameId, |finding| finding.at_most(Likely))
    .when(repeat != Repeat::SameId && stored_in.is_some(), |finding| {
        finding.fix("send a Nats-Msg-Id, without which each retry is stored as well")
    });
    if repeat == Repeat::Habitual {
        finding.severity = Severity::Info;
        finding = finding.at_most(Possible).note("the caller may be polling, and not retrying");
    }
    finding
}

fn too_late(call: &FailedRequest, who: &str, at: Time, outcome: &str) -> Finding {
    let (subject, took) = (call.request.subject(), at - call.request.sent);
    let summary =
        format!("{who} took {} to answer a request on {subject}, {outcome}", spoken(took));
    Finding::warning(Cause::ReplyTooLate, summary)
        .fact("reply_ms", millis(took))
        .seen(call.request.sent, format!("{} sent the request", call.client))
        .note("the request was handled, although a caller that times out sees it fail")
        .fix(format!("set the caller's timeout well above {}", spoken(took)))
}
