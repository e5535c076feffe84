use serde_json::json;

use super::missing_reply::{caller_facts, stream_header};
use crate::rules::change::Change;
use crate::rules::context::{Context, SETTLING};
use crate::rules::finding::{Confidence, Finding, Severity};
use crate::rules::near_miss::MOST_CANDIDATES;
use crate::rules::{Claim, Rule, causes};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::{Realm, StreamId};
use crate::track::base::inbox::fingerprint;
use crate::track::event::Event;
use crate::track::requests::event::{FailedRequest, RequestEvent};
use crate::wire::subject::Name;
use crate::wire::subject::matches;
use std::sync::Arc;

pub static RULE: Rule = Rule {
    id: "request-intercepted",
    about: "A request is answered by someone for whom it was not meant",
    page: "A stream acknowledges every message on its subjects that has a reply subject. A caller keeps the first \
reply, so it gets `{\"stream\":…,\"seq\":…}` instead of the service's answer. When the service happens to be first \
it is a warning, since the next race may go the other way.

The rule needs both replies to reach the caller within 5 s of each other. An inbox that closes after one reply hides it.

A plain subscriber that replies to whatever it gets does the same to a service, or to JetStream. An observer is reported \
only if its reply is blank and first, a client of another name sends a real one, and the caller used the inbox of its \
ordinary requests. So scatter-gather and replicas are silent.",
    causes: Cause::DOCS,
    check,
};

causes![
    StreamCoversSubject {
        id: "stream-covers-subject",
        means: "A stream's subjects include a service's.",
        fix: "Keep service subjects out of the stream, or set `no_ack` on a stream that is meant to record them.",
    },
    ObserverRepliesFirst {
        id: "observer-replies-first",
        means: "A subscriber that only observes sends a blank reply, ahead of the service's.",
        fix: "Keep the observer from replying.",
    },
    SubscriberAnswersJetStream {
        id: "subscriber-answers-jetstream",
        means: "A plain subscriber replies to JetStream API requests, or to publishes that are meant for a stream.",
        fix: "Keep the subscriber from replying, or narrow its subscription.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Request(event) = event else { return Claim::Pass };
    if let RequestEvent::Preempted { call, first } = &**event {
        blame_subscriber(call, *first, true, cx);
        return Claim::Mine;
    }
    let RequestEvent::Intercepted { call, stream, stored, served, was_stream_first } = &**event
    else {
        return Claim::Pass;
    };
    if is_for_jetstream(call) {
        blame_subscriber(call, *served, !was_stream_first, cx);
        return Claim::Mine;
    }
    let subject = call.request.subject();
    let id = StreamId { realm: Realm::OWN, name: stream.clone() };
    let info = cx.account.configs.stream(&id).map(|known| &*known.info);
    let edit = Change::update_stream(&id, info, json!({"no_ack": true}));
    let filters = info.map(|info| &info.config.subjects);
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
        .fix_by(format!("or, to keep recording the requests, run {edit}; the stream then acknowledges no publish at all"), edit);
    cx.report(finding);
    Claim::Mine
}

fn is_for_jetstream(call: &FailedRequest) -> bool {
    let subject = &call.request.subject;
    call.request.api.is_some()
        || subject.starts_with(b"$KV.")
        || subject.starts_with(b"$O.")
        || stream_header(call).is_some()
}

/// A subscriber that replied to the request.
struct Replier {
    client: Arc<Client>,
    subscription: Option<Name>,
    was_blank: bool,
}

fn responders(call: &FailedRequest, cx: &Context<'_>) -> Vec<Replier> {
    let (subject, reply) = (call.request.subject(), fingerprint(&call.request.reply));
    let matching = cx.account.interest.subscribers.matching(&subject).take(MOST_CANDIDATES);
    let repliers = matching.filter_map(|it| {
        Some(Replier {
            was_blank: it.client.replies.was_blank(reply)?,
            client: Arc::clone(&it.client),
            subscription: (!it.is_inferred).then(|| it.subject.clone()),
        })
    });
    repliers.collect()
}

fn blame_subscriber(call: &FailedRequest, replied: Time, was_first: bool, cx: &mut Context<'_>) {
    // A busy responder soon forgets, and a quiet one's reply may not have been analysed yet.
    let (call, mut found) = (call.clone(), responders(call, cx));
    cx.after(SETTLING, move |cx| {
        found.extend(responders(&call, cx));
        let finding = match is_for_jetstream(&call) {
            true => Some(answers_jetstream(&call, found.first(), was_first)),
            false => observer_first(&call, &found),
        };
        if let Some(finding) = finding {
            cx.report(
                finding
                    .and(caller_facts(&call))
                    .seen(replied, "the subscriber's reply reached the caller"),
            );
        }
    });
}

fn answers_jetstream(call: &FailedRequest, by: Option<&Replier>, was_first: bool) -> Finding {
    let who = by.map_or_else(|| "a plain subscriber".into(), |it| it.client.to_string());
    let (severity, outcome) = match was_first {
        true => (Severity::Error, "before JetStream did, so the caller got that instead"),
        false => (
            Severity::Warning,
            "as well as JetStream, and the caller gets whichever reply is first",
        ),
    };
    let summary = format!("{who} replied to {} {outcome}", call.request.subject());
    Finding::new(severity, Cause::SubscriberAnswersJetStream, summary)
        .with(by, responder_facts)
        .note("JetStream acts on the request all the same, so a retry repeats it")
        .fix(format!("keep {who} from replying to or acking what it gets; on a plain subscription, an ack is a reply to the sender"))
        .fix("or narrow its subscription, or let it read through a consumer")
}

fn observer_first(call: &FailedRequest, responders: &[Replier]) -> Option<Finding> {
    let observer = responders.iter().find(|it| it.was_blank)?;
    // Replicas of one service may differ in what they have to say.
    let service =
        responders.iter().find(|it| !it.was_blank && !it.client.is_like(&observer.client))?;
    let (who, subject) = (&observer.client, call.request.subject());
    let summary = format!(
        "{who} sent a blank reply on {subject} before {} answered, so the caller got the blank one",
        service.client
    );
    let finding = Finding::warning(Cause::ObserverRepliesFirst, summary)
        .at_most(Confidence::Likely)
        .witnessed_by(&service.client)
        .fix(format!("keep {who} from replying; some frameworks reply for every handler unless it is marked as a listener"));
    Some(responder_facts(finding, observer))
}

fn responder_facts(finding: Finding, responder: &Replier) -> Finding {
    finding
        .witnessed_by(&responder.client)
        .fact("responder", &responder.client.name)
        .fact("subscription", &responder.subscription)
}
