mod api;
mod cause;
mod pull;
mod subject;

use self::cause::Cause;
use super::missing_reply::caller_facts;
use crate::rules::context::{Context, FOLLOW_UP, SETTLING};
use crate::rules::finding::{Finding, ServerError};
use crate::rules::{Claim, Rule};
use crate::track::base::ids::{ConsumerId, Realm};
use crate::track::base::lookup::Question;
use crate::track::event::Event;
use crate::track::requests::event::{FailedRequest, RequestEvent};
use crate::wire::jetstream::api::Operation;

pub static RULE: Rule = Rule {
    id: "no-responders",
    about: "Nobody takes a request's subject, so the server answered with status 503",
    page: "Libraries word it as \"no responders\", \"no response from stream\" or \"service unavailable\". The \
server does not say who should have answered, so the cause comes from the request's headers, from who answered the \
client before, and from the streams and subscribers that were seen. A publish to a stream without any such sign \
cannot be told from a call to a service.

Only clients that set `no_responders` in CONNECT are told; the others time out. Service discovery (`$SRV`) that \
finds nothing is `info`.",
    causes: Cause::DOCS,
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Request(event) = event else { return Claim::Pass };
    let RequestEvent::NoResponders(call) = &**event else { return Claim::Pass };
    let (client, call) = (&call.client, call.clone());
    let pulled = call.request.api.as_ref().filter(|api| api.operation == Operation::Pull);
    if let Some(id) =
        pulled.and_then(|api| api.consumer_id()).filter(|id| is_reachable(&call, id, cx))
    {
        cx.after(FOLLOW_UP, move |cx| report(pull::finding(&call, &id, cx), &call, cx));
    } else if let Some(api) = call.request.api.as_ref().filter(|api| api.is_confirmed) {
        let finding = api::finding(&call, api, cx);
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
    let status =
        ServerError { code: Some(503), description: "no responders".into(), ..Default::default() };
    cx.report(finding.and(caller_facts(call)).server_error(status));
}
