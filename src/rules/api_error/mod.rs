//! Every JetStream error that no more specific rule has claimed.

mod cause;
mod expected;
mod explained;
mod storage;
#[cfg(test)]
mod tests;
mod unlisted;
mod values;

use self::expected::Expectation;
use super::context::{Context, FOLLOW_UP};
use super::finding::{Detail, Severity};
use super::refusal::diagnostic;
use super::{Claim, Rule};
use crate::catalog::code::{
    CLUSTER_NOT_AVAILABLE, CONSUMER_OFFLINE, STREAM_NOT_FOUND, STREAM_OFFLINE,
};
use crate::rules::symptom::symptom;
use crate::track::servers::symptom::{Harm, Target};

use crate::track::event::{Event, Refusal};
use crate::track::requests::event::RequestEvent;
use crate::track::requests::recovery::Goal;

pub const RULES: &[&Rule] = &[&RULE];

static RULE: Rule = Rule {
    id: "api-error",
    about: "JetStream refused an API request or a publish",
    page: "The cause is the error's name in the catalogue, which `natsleuth explain CODE` prints; a code that is \
newer than the catalogue has the cause `unknown-code`. The diagnosis shows the operation, the fields of the request \
that the error is about, and the limit where it is known.

Errors that client libraries expect are not reported: a \"not found\" that a create follows, the deletion of a \
consumer that has already gone, a queue subscriber that loses the race to create its consumer, \
and a miss in a key-value bucket or an object store. Any other read or delete that \
finds nothing is `info`, because it may be a deliberate check. A passing state of the cluster is a `warning`, or `info` if a retry succeeds at once.

To subscribe by subject, libraries ask which stream takes it, and turn an empty list into \"not found\". That is a \
`warning` with the cause `stream-not-found`, unless such a stream is then created.",
    causes: &[],
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    match event {
        Event::Refused(refusal) => refused(refusal.clone(), cx),
        Event::Request(event) => match &**event {
            RequestEvent::Declined { call, entry, text } => {
                cx.report(explained::declined(call, entry, text));
            }
            RequestEvent::NoStreamListed { client, realm, subject } => {
                unlisted::report(client, realm, subject, cx)
            }
            _ => return Claim::Pass,
        },
        _ => return Claim::Pass,
    }
    Claim::Mine
}

fn refused(refusal: Refusal, cx: &mut Context<'_>) {
    match expected::expectation(&refusal, cx.account) {
        Expectation::Routine => {}
        Expectation::Probe(severity) => cx.after(FOLLOW_UP, move |cx| {
            if !expected::was_followed_up(&refusal, cx.account) {
                let finding = explained::finding(&refusal, severity, cx).and(outage(&refusal, cx));
                cx.report(expected::with_last_known(finding, &refusal, cx));
            }
        }),
        Expectation::Fallback(goal) => {
            cx.await_outcome(&refusal.client.clone(), goal, move |cx, recovery| {
                if recovery.is_none() {
                    let finding = explained::finding(&refusal, Severity::Error, cx);
                    cx.report(expected::with_last_known(finding, &refusal, cx));
                }
            })
        }
        Expectation::Passing => {
            let finding =
                explained::finding(&refusal, Severity::Warning, cx).and(outage(&refusal, cx));
            cx.report_by_outcome(&refusal.client, Goal::request(&refusal.request), finding);
        }
        Expectation::Miss => cx.report(explained::finding(&refusal, Severity::Info, cx)),
        Expectation::None => report_with_limit(refusal, cx),
    }
}

/// Marks the errors with which JetStream says that it is broken, or has lost a stream.
fn outage(refusal: &Refusal, cx: &Context<'_>) -> impl Detail + use<> {
    let Refusal { client, request, stream, .. } = refusal;
    let target = match (&request.api, stream) {
        (Some(call), _) => Target::of(call),
        (None, stream) => stream.as_ref().map_or(Target::Api, |id| Target::Stream(id.name.clone())),
    };
    let harm = match refusal.error.err_code {
        CLUSTER_NOT_AVAILABLE => Some(Harm::NoLeader(target)),
        STREAM_OFFLINE | CONSUMER_OFFLINE => Some(Harm::Failed(target)),
        STREAM_NOT_FOUND => stream
            .as_ref()
            .filter(|id| cx.may_be_lost(client, id))
            .map(|id| Harm::StreamGone(id.name.clone())),
        _ => None,
    };
    symptom(request.sent, harm)
}

fn report_with_limit(refusal: Refusal, cx: &mut Context<'_>) {
    let explain = |refusal: &Refusal, cx: &Context<'_>| {
        explained::finding(refusal, Severity::Error, cx).and(outage(refusal, cx))
    };
    if let Some(id) = storage::full_stream(&refusal) {
        return storage::report(explain(&refusal, cx), &refusal, id, cx);
    }
    match diagnostic(&refusal.error).and_then(|entry| entry.limit.as_ref()) {
        Some(limit) => values::report_with_limit(explain, &refusal, limit, cx),
        None => cx.report(explain(&refusal, cx)),
    }
}
