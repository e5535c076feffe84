use super::facts::{OUT_OF_SIGHT, consumer_id, example, messages, report};
use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::time::{Time, spoken};
use crate::track::event::Event;
use crate::track::routing::cursor::Cursor;
use crate::track::routing::event::{ConsumerFinding, Found, Idleness, RoutingEvent, Waiting};
use crate::wire::jetstream::info::Retention;

pub static RULE: Rule = Rule {
    id: "messages-waiting",
    about: "Messages wait in a stream, and nobody is seen to read them",
    page: "These are notices, given once for each consumer, since a reader may be out of sight or yet to start. They \
come after 10 s of waiting, or when the input ends. `nats consumer info` shows the server's view: `num_waiting` counts \
open pulls, and `push_bound` says whether a push consumer has a subscriber.",
    causes: Cause::DOCS,
    check,
};

causes![
    ConsumerPaused {
        id: "consumer-paused",
        means: "The consumer is paused, which to its clients looks like an empty stream.",
        fix: "Resume it.",
    },
    NoSubscriber {
        id: "no-subscriber",
        means: "A push consumer was created, and has delivered nothing.",
        fix: "Subscribe to exactly its `deliver_subject`, in its `deliver_group` if it has one.",
    },
    NobodyPulls {
        id: "nobody-pulls",
        means: "A pull consumer was created, and no pull was seen.",
        fix: "Call fetch or consume.",
    },
    StoppedPulling {
        id: "stopped-pulling",
        means: "Its clients have acked all that they got and are still connected, but pull no more.",
        fix: "Find why the loop ended. A single fetch returns once.",
    },
    NoConsumer {
        id: "no-consumer",
        means: "A work queue holds messages that no consumer's filter takes.",
        fix: "Create a consumer for them, or set `max_age`.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Routing(event) = event else { return Claim::Pass };
    match &event.what {
        Found::Consumer(cursor, ConsumerFinding::Idle(idleness, waiting)) => {
            report(cx, event, Some(cursor), idle(cx.at, event, cursor, *idleness, waiting));
        }
        Found::Unclaimed { writer, subject, count, since } => {
            let summary = format!(
                "work queue {} holds {} for which no consumer was seen, such as on {subject}",
                event.stream.name,
                messages(*count),
            );
            let finding = Finding::info(Cause::NoConsumer, summary)
                .client(writer)
                .fact("subject", subject)
                .fact("messages", count)
                .seen(*since, "the first was stored; only an ack or a limit will remove it")
                .note(OUT_OF_SIGHT)
                .fix(format!(
                    "see whether a consumer takes that subject: {}",
                    Command::on_stream("consumer report", &event.stream)
                ));
            report(cx, event, None, finding);
        }
        _ => return Claim::Pass,
    }
    Claim::Mine
}

fn idle(
    now: Time,
    event: &RoutingEvent,
    cursor: &Cursor,
    idleness: Idleness,
    waiting: &Waiting,
) -> Finding {
    let what = format!("consumer {} has {} waiting", cursor.name, messages(waiting.count));
    let id = consumer_id(event, cursor);
    let info = Command::on_consumer("consumer info", &id);
    let push = cursor
        .config()
        .and_then(|it| Some((it.deliver_subject.as_ref()?, it.deliver_group.as_ref())));
    let finding = match (idleness, push) {
        (Idleness::Paused { until }, _) => {
            let resume = Change::resume_consumer(&id);
            Finding::info(Cause::ConsumerPaused, format!("{what}, and is paused for another {}", spoken(until - now)))
                .fix_by(format!("to go on now: {resume}"), resume)
        }
        (Idleness::StoppedPulling { since }, _) => {
            Finding::info(Cause::StoppedPulling, format!("{what}, and its client has stopped pulling"))
                .seen(since, "the last pull; all that it brought was acked, and the connection is open")
                .fix("if it should go on, find what ended the loop: a fetch returns once, and a timeout may raise an exception")
        }
        (Idleness::Unread, Some((subject, group))) => {
            let group = group.map(|group| format!(" in queue group {group}")).unwrap_or_default();
            Finding::info(Cause::NoSubscriber, format!("{what}, and no subscriber was seen to get any on {subject}"))
                .fact("deliver_subject", subject)
                .note(OUT_OF_SIGHT)
                .fix(format!("it delivers only while a client subscribes to exactly {subject}{group}; {info} shows whether one does"))
        }
        (Idleness::Unread, None) => {
            Finding::info(Cause::NobodyPulls, format!("{what}, and nobody was seen to pull from it"))
                .note(OUT_OF_SIGHT)
                .fix(format!("a pull consumer delivers only on fetch or consume; {info} shows the open pulls"))
        }
    };
    let is_held =
        event.info.as_ref().is_some_and(|it| it.info.config.retention == Retention::Interest);
    finding.and(example(waiting)).when(is_held, |it| {
        it.note("the stream has interest retention, so they stay in it even when all other consumers have acked them")
    })
}
