mod ack;
mod api;
mod cause;
mod pull;
mod subject;

use self::cause::Cause;
use super::missing_reply::caller_facts;
use crate::rules::context::{Context, SETTLING};
use crate::rules::finding::{Detail, Finding, ServerError};
use crate::rules::ordered::may_be_ordered;
use crate::rules::symptom::{consumer, symptom};
use crate::rules::{Claim, Rule};
use crate::track::base::ids::{ConsumerId, Realm};
use crate::track::base::lookup::Question;
use crate::track::deliveries::fault::ConsumerFault;
use crate::track::event::Event;
use crate::track::requests::event::{FailedRequest, RequestEvent};
use crate::track::requests::recovery::Goal;
use crate::track::servers::symptom::Harm;
use crate::wire::jetstream::api::Operation;

pub static RULE: Rule = Rule {
    id: "no-responders",
    about: "Nobody takes a request's subject, so the server answered with status 503",
    page: "Libraries word it as \"no responders\", \"no response from stream\" or \"service unavailable\". The \
server does not say who should have answered, so the cause comes from the request's headers, from who answered the \
client before, and from the streams and subscribers that were seen. A publish to a stream without any such sign \
cannot be told from a call to a service.

Only clients that set `no_responders` in CONNECT are told; the others time out. Service discovery (`$SRV`) that \
finds nothing is `info`. So is a 503 that the client [recovers from](output.md#errors-that-a-client-gets-over).",
    causes: Cause::DOCS,
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    if let Event::ConsumerFault(event) = event
        && let ConsumerFault::AckNotExpected = event.fault
    {
        cx.report(ack::finding(event).server_error(status()));
        return Claim::Mine;
    }
    let Event::Request(event) = event else { return Claim::Pass };
    let RequestEvent::NoResponders(call) = &**event else { return Claim::Pass };
    let (client, call) = (&call.client, call.clone());
    let pulled = call.request.api.as_ref().filter(|api| api.operation == Operation::Pull);
    if let Some(finding) = api::empty_name(&call) {
        cx.report(finding.and(bounced(&call)));
    } else if let Some(id) =
        pulled.and_then(|api| api.consumer_id()).filter(|id| is_reachable(&call, id, cx))
    {
        let goal = Goal::successor(&id.stream, may_be_ordered(&id, &cx.account.configs));
        cx.await_outcome(client, goal, move |cx, replaced| {
            let harm = cx.consumer_last_seen(&id).map(|_| Harm::Failed(consumer(&id)));
            let finding =
                pull::finding(&call, &id, replaced, cx).and(symptom(call.request.sent, harm));
            cx.report(finding.and(bounced(&call)));
        });
    } else if let Some(api) = call.request.api.as_ref().filter(|api| api.is_confirmed) {
        let finding =
            api::finding(&call, api, cx).and(symptom(call.request.sent, api::harm(&call, api, cx)));
        report(finding, &call, cx);
    } else if client.server.jetstream {
        cx.look_up(client, &Realm::OWN, vec![Question::StreamList], move |cx, lookup| {
            report(subject::finding(&call, lookup.missing.as_ref(), cx), &call, cx);
        });
    } else {
        cx.after(SETTLING, move |cx| report(subject::finding(&call, None, cx), &call, cx));
    }
    Claim::Mine
}

/// Whether there is a JetStream where the client looks for the consumer.
fn is_reachable(call: &FailedRequest, id: &ConsumerId, cx: &Context<'_>) -> bool {
    let server = &call.client.server;
    let is_own = id.stream.realm == Realm::OWN;
    (is_own && (server.jetstream || server.version.is_none()))
        || cx.account.configs.consumer(id).is_some()
}

fn report(finding: Finding, call: &FailedRequest, cx: &mut Context<'_>) {
    // Where only a consumer's pulls are imported, libraries bind to it without its description.
    let described =
        call.request.api.as_ref().filter(|api| api.operation == Operation::ConsumerInfo);
    let goal = match described.and_then(|api| api.consumer_id()) {
        Some(id) => Goal::consumer(&id),
        None => Goal::request(&call.request),
    };
    cx.report_by_outcome(&call.client, goal, finding.and(bounced(call)));
}

fn bounced(call: &FailedRequest) -> impl Detail {
    move |finding| finding.and(caller_facts(call)).server_error(status())
}

fn status() -> ServerError {
    ServerError { code: Some(503), description: "no responders".into(), ..Default::default() }
}
