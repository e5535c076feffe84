use super::facts::connection_facts;
use crate::catalog::{ErrKind, PermissionError};
use crate::rules::catalogued::catalogue_advice;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::time::Time;
use crate::track::base::inbox::{before_generated, is_default_reply};
use crate::track::event::Event;
use crate::track::health::event::{ConnectionFault, Denial, ErrReply};
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::subject::name;

pub static RULE: Rule = Rule {
    id: "permission-denied",
    about: "The user may not publish or subscribe to a subject",
    page: "The server drops the operation, sends an `-ERR` and keeps the connection open. Most libraries pass that \
only to an error callback, so the call itself succeeds or times out.

A subscription that is allowed but overlaps a `deny` entry loses those messages without any `-ERR`, and cannot be seen.",
    causes: Cause::DOCS,
    check,
};

causes![
    Publish {
        id: "publish",
        means: "A message, a request, a reply or a JetStream API call was dropped.",
        fix: "Allow the subject under `publish`. For a service's replies, set `allow_responses`, which takes every other publish away from a user without an `allow` list.",
    },
    Subscribe {
        id: "subscribe",
        means: "A subscription was not made, or was taken away.",
        fix: "Allow the subject under `subscribe`.",
    },
    Inbox {
        id: "inbox",
        means: "The client may not subscribe to its own reply subjects. Its requests still take effect.",
        fix: "Allow `_INBOX.>` under `subscribe`, or give the client an inbox prefix that is allowed.",
    },
    Ack {
        id: "ack",
        means: "An ack was dropped, so the message will be delivered again.",
        fix: "Allow the consumer's ack subjects under `publish`.",
    },
];

const ALLOW_RESPONSES: &str = "set `allow_responses` in the user's permissions; \
that takes every other publish away from a user who has no `allow` list, so add one";

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    let (ConnectionFault::Denied(denial), Some(complaint)) = (&event.fault, &event.err) else {
        return Claim::Pass;
    };
    let who = match &event.client.user {
        Some(user) => format!("user {user}"),
        None => event.client.to_string(),
    };
    let (subject, finding) = match denial {
        Denial::Publish { subject, was_request, .. } => match AckSubject::parse(subject.as_bytes())
        {
            Some(ack) => (subject, denied_ack(&who, ack)),
            None => (subject, denied_publish(&who, subject, *was_request)),
        },
        Denial::ReplySubject(subject) => {
            let summary = format!(
                "a message was dropped because the server reserves its reply subject, {subject}"
            );
            (
                subject,
                Finding::error(Cause::Publish, summary).with(complaint.entry, |it, entry| {
                    it.and(catalogue_advice(&entry.explanation, Default::default()))
                }),
            )
        }
        Denial::Subscription { subject, queue } => {
            (subject, denied_subscription(&who, subject, queue.as_deref(), complaint))
        }
        Denial::Inbox { subject, used } => (subject, denied_inbox(&who, subject, *used)),
    };
    cx.report(finding.and(connection_facts(event)).fact("subject", subject));
    Claim::Mine
}

fn allow(subject: &str, verb: &str) -> String {
    format!("add \"{subject}\" to the user's `{verb}` permissions, and to no `deny` list")
}

fn denied_ack(who: &str, ack: AckSubject<'_>) -> Finding {
    let (stream, consumer) = (name(ack.route.stream()), name(ack.route.consumer()));
    let sequence = ack.numbers.stream_sequence;
    let route = if ack.route.is_long() { "*.*." } else { "" };
    let summary = format!(
        "{who} may not ack for consumer {consumer} of stream {stream}, so message {sequence} stays unacknowledged"
    );
    Finding::error(Cause::Ack, summary)
        .fact("stream", &stream)
        .fact("consumer", &consumer)
        .fact("sequence", sequence)
        .note("the ack call itself succeeds, and the message comes back after each ack wait")
        .fix(allow(&format!("$JS.ACK.{route}{stream}.{consumer}.>"), "publish"))
}

fn denied_publish(who: &str, subject: &str, was_request: bool) -> Finding {
    if is_default_reply(subject.as_bytes()) {
        return Finding::error(
            Cause::Publish,
            format!("{who} may not publish its reply to {subject}, so the caller times out"),
        )
        .fix(format!(
            "{ALLOW_RESPONSES}. If it is set, this reply came too late or was one too many"
        ));
    }
    let api = ApiSubject::parse(subject.as_bytes()).filter(ApiSubject::is_reserved);
    let is_awaited = was_request || api.is_some_and(|api| api.operation == Operation::Pull);
    let outcome = if is_awaited { "the request times out" } else { "the message was dropped" };
    let finding =
        Finding::error(Cause::Publish, format!("{who} may not publish to {subject}, so {outcome}"));
    if let Some(api) = api {
        return finding
            .fact("stream", api.stream.map(name))
            .note("JetStream API calls are publishes too")
            .fix(allow(subject, "publish"))
            .with(for_any_consumer(subject, api), |finding, wider| {
                finding.fix(format!("or \"{wider}\", if the library makes up the consumer's name, as it does for watches and ordered consumers"))
            });
    }
    match before_generated(subject).filter(|stem| !stem.is_empty()) {
        _ if subject.starts_with("$JS.FC.") => finding.fix(allow("$JS.FC.>", "publish")),
        Some(stem) => {
            finding.fix(allow(&format!("{stem}>"), "publish")).when(!was_request, |finding| {
                finding.fix(format!("or, if this is a reply to a request, {ALLOW_RESPONSES}"))
            })
        }
        None => finding.fix(allow(subject, "publish")),
    }
}

fn for_any_consumer(subject: &str, api: ApiSubject<'_>) -> Option<String> {
    let stream = format!(".{}.", name(api.stream?));
    let (operation, _) = subject.split_once(&format!("{stream}{}", name(api.consumer?)))?;
    (!operation.contains(".DURABLE.")).then(|| format!("{operation}{stream}>"))
}

fn denied_subscription(
    who: &str,
    subject: &str,
    queue: Option<&str>,
    complaint: &ErrReply,
) -> Finding {
    let summary = match complaint.entry.map(|entry| entry.kind) {
        Some(ErrKind::Permission(PermissionError::TooManyTokens)) => {
            format!("{subject} has more tokens than the server allows in a subscription")
        }
        Some(ErrKind::Permission(PermissionError::SubscriptionRevoked)) => {
            format!("{who} may no longer subscribe to {subject}, and the subscription was removed")
        }
        _ => {
            let group = queue.map(|queue| format!(" in queue group {queue}")).unwrap_or_default();
            let entry = queue.map_or(subject.to_owned(), |queue| format!("{subject} {queue}"));
            return Finding::error(
                Cause::Subscribe,
                format!(
                    "{who} may not subscribe to {subject}{group}, so nothing will arrive on it"
                ),
            )
            .fact("queue", queue)
            .fix(allow(&entry, "subscribe"));
        }
    };
    Finding::error(Cause::Subscribe, summary).with(complaint.entry, |it, entry| {
        it.and(catalogue_advice(&entry.explanation, Default::default()))
    })
}

fn denied_inbox(who: &str, subject: &str, used: Option<Time>) -> Finding {
    let stem = before_generated(subject).and_then(|stem| stem.strip_suffix('.'));
    let prefix = stem.or(subject.split('.').next()).unwrap_or(subject);
    let finding = Finding::error(
        Cause::Inbox,
        format!("{who} may not subscribe to its inbox {subject}, so no reply can reach it"),
    );
    match used {
        Some(at) => finding.seen(at, "it sent a request with a reply subject in that inbox"),
        None => finding.at_most(Likely),
    }
    .note("its requests do take effect and then time out, so a retry does the work twice")
    .fix(format!("{}; `*` would match only one token", allow(&format!("{prefix}.>"), "subscribe")))
    .fix("or set the client's inbox prefix to one that is allowed")
}
