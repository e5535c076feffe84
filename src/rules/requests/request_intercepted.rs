use super::missing_reply::caller_facts;
use crate::rules::command::nats_command;
use crate::rules::context::Context;
use crate::rules::finding::{Finding, Severity};
use crate::rules::{Claim, Rule, causes};
use crate::track::base::ids::{Realm, StreamId};
use crate::track::event::Event;
use crate::track::requests::event::RequestEvent;
use crate::wire::subject::matches;

pub static RULE: Rule = Rule {
    id: "request-intercepted",
    about: "A stream answers requests that are meant for a service",
    page: "A stream acknowledges every message on its subjects that has a reply subject. A caller keeps the first \
reply, so it gets `{\"stream\":…,\"seq\":…}` instead of the service's answer. When the service happens to be first \
it is a warning, since the next race may go the other way.

The rule needs both replies to reach the caller within 5 s of each other. An inbox that closes after one reply hides it.",
    causes: Cause::DOCS,
    check,
};

causes![StreamCoversSubject {
    id: "stream-covers-subject",
    means: "A stream's subjects include a service's.",
    fix: "Keep service subjects out of the stream, or set `no_ack` on a stream that is meant to record them.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Request(event) = event else { return Claim::Pass };
    let RequestEvent::Intercepted { call, stream, stored, served, was_stream_first } = &**event
    else {
        return Claim::Pass;
    };
    let subject = call.request.subject();
    let id = StreamId { realm: Realm::OWN, name: stream.clone() };
    let filters = cx.account.configs.stream(&id).map(|known| &known.info.config.subjects);
    let filter =
        filters.into_iter().flatten().find(|it| matches(it.as_bytes(), subject.as_bytes()));
    let mut replies = [
        (*stored, format!("{stream} answered with a publish ack")),
        (*served, "the service answered".into()),
    ];
    let (severity, outcome) = if *was_stream_first {
        (Severity::Error, "before the service did, so the caller got a publish ack")
    } else {
        replies.reverse();
        (Severity::Warning, "too, and a caller gets its publish ack whenever the service is slower")
    };
    let summary = format!("stream {stream} answered a request on {subject} {outcome}");
    let finding = (replies.into_iter())
        .fold(Finding::new(severity, Cause::StreamCoversSubject, summary), |finding, (at, text)| {
            finding.seen(at, text)
        })
        .and(caller_facts(call))
        .fact("stream", stream)
        .with(filter, |finding, filter| finding.note(format!("{stream} takes {filter}")))
        .fix(format!("narrow the subjects of {stream} so that they leave out {subject}, or move the service to another subject"))
        .fix(format!(
            "or, to keep recording the requests, run {}; the stream then acknowledges no publish at all",
            nats_command(&id.realm, ["stream", "edit", stream, "--no-ack"])
        ));
    cx.report(finding);
    Claim::Mine
}
