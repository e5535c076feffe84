use std::time::Duration;

use serde_json::json;

use super::facts::{consumer_id, report, update_stream};
use crate::rules::consumer_editor::ConsumerEditor;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::time::{nanos, spoken};
use crate::track::event::Event;
use crate::track::routing::cursor::{Cursor, End};
use crate::track::routing::event::{ConsumerFinding, Found, Repetition, RoutingEvent};
use crate::track::writes::history::StoredMessage;

pub static RULE: Rule = Rule {
    id: "duplicate-delivery",
    about: "One application got a stored message again, as a first delivery",
    page: "Acks belong to a consumer, not to a client or a stream. A new consumer starts afresh, and each of two \
consumers delivers every message, so these copies have a delivery count of 1; for the others, see `redelivery`. Two \
connections are taken for one application if they have the same name or, with no name, the same library, user and \
host. Consumers without acks, and those that start at a chosen place, replay on purpose and are left out.",
    causes: Cause::DOCS,
    check,
};

causes![
    DurableRecreated {
        id: "durable-recreated",
        means: "A consumer was deleted, or expired, and was created again under its name.",
        fix: "Do not delete it. Some libraries do so on unsubscribe, if they created it.",
    },
    EphemeralAfterRestart {
        id: "ephemeral-after-restart",
        means: "A client came back and made a new ephemeral consumer, which knows nothing of the old one's acks.",
        fix: "Give the consumer a durable name.",
    },
    RenamedAfterRestart {
        id: "renamed-after-restart",
        means: "The same, with a durable whose name has changed. A notice.",
        fix: "Keep the name the same from one start to the next.",
    },
    ConsumerPerReplica {
        id: "consumer-per-replica",
        means: "Replicas each have a consumer of their own, so each handles every message. A notice.",
        fix: "To share the work, have them all read one durable.",
    },
    SharedDeliverSubject {
        id: "shared-deliver-subject",
        means: "Two push consumers send the same messages to one `deliver_subject`.",
        fix: "Give each its own.",
    },
    OverlappingConsumers {
        id: "overlapping-consumers",
        means: "One connection reads two consumers that take the same messages. A notice.",
        fix: "Subscribe once, or make the filters disjoint.",
    },
    SeveralSubscribers {
        id: "several-subscribers",
        means: "A push consumer's deliver subject has several subscribers outside a queue group. A notice.",
        fix: "Give it a `deliver_group`, or use a pull consumer.",
    },
    StoredTwice {
        id: "stored-twice",
        means: "A message was published again with its `Nats-Msg-Id`, after the stream had forgotten that. A notice.",
        fix: "Raise `duplicate_window` above the longest time between retries.",
    },
    ConsumerRewound {
        id: "consumer-rewound",
        means: "A consumer started over: it was reset, or made anew out of sight. A notice.",
        fix: "If that was not meant, find what resets or deletes it.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Routing(event) = event else { return Claim::Pass };
    match &event.what {
        Found::StoredTwice([first, second]) => {
            report(cx, event, None, stored_twice(event, first, second))
        }
        Found::Consumer(cursor, ConsumerFinding::FannedOut) => {
            report(cx, event, Some(cursor), fanned_out(cursor))
        }
        Found::Consumer(later, ConsumerFinding::Repeated { earlier, sequence, how }) => {
            if let Some(finding) = repeated(cx, event, earlier, later, *sequence, *how) {
                report(cx, event, Some(later), finding);
            }
        }
        _ => return Claim::Pass,
    }
    Claim::Mine
}

fn stored_twice(event: &RoutingEvent, first: &StoredMessage, second: &StoredMessage) -> Finding {
    let apart = second.acked - first.acked;
    let summary = format!(
        "stream {} stored one message on {} twice, although both had the same Nats-Msg-Id: they were {} apart",
        event.stream.name,
        second.subject,
        spoken(apart),
    );
    let window = Duration::from_secs(2 * (apart.as_secs() + 1));
    let mut set = json!({"duplicate_window": nanos(window)});
    if event
        .info
        .as_ref()
        .and_then(|it| it.info.config.max_age.get())
        .is_some_and(|age| age < window)
    {
        set["max_age"] = nanos(window).into();
    }
    let edit = update_stream(event, set);
    Finding::info(Cause::StoredTwice, summary)
        .client(&second.writer)
        .fact("subject", &second.subject)
        .fact("sequence", second.sequence)
        .seen(first.acked, format!("it was stored as sequence {}", first.sequence))
        .seen(second.acked, format!("and again as sequence {}", second.sequence))
        .fix_by(format!("a stream remembers ids only for its duplicate_window, which max_age caps; raise it, as in {edit}"), edit)
}

fn fanned_out(cursor: &Cursor) -> Finding {
    let subject =
        cursor.config().and_then(|config| config.deliver_subject.as_deref()).unwrap_or_default();
    let summary = format!(
        "several subscribers of {subject} each get and ack every message of consumer {}",
        cursor.name
    );
    Finding::info(Cause::SeveralSubscribers, summary)
        .fact("deliver_subject", subject)
        .fix("if they should share the work, give the consumer a deliver_group and subscribe in that queue group, or use a pull consumer")
}

fn repeated(
    cx: &Context<'_>,
    event: &RoutingEvent,
    earlier: &Cursor,
    later: &Cursor,
    sequence: u64,
    how: Repetition,
) -> Option<Finding> {
    let (before, client) = (earlier.client()?, later.client()?);
    let (stream, old, new) = (&event.stream.name, &earlier.name, &later.name);
    let finding = match how {
        Repetition::Recreated => recreated(event, earlier, later),
        Repetition::Rewound => {
            let summary =
                format!("consumer {new} started over, and delivers messages that had been acked");
            Finding::info(Cause::ConsumerRewound, summary).and(|it| match (earlier.end, earlier.ended) {
                (Some(End::Reset), Some(at)) => it.seen(at, "it was reset"),
                _ => it.note("it was reset, or deleted and created again, out of sight"),
            })
            .fix("if that was not meant, find what resets or deletes it; `nats events --js-advisory` shows deletions")
        }
        Repetition::SharedDeliverSubject => {
            let subject =
                later.config().and_then(|it| it.deliver_subject.as_deref()).unwrap_or_default();
            let summary = format!(
                "consumers {old} and {new} both deliver to {subject}, so its subscribers get each message twice"
            );
            let edit = ConsumerEditor::new(&consumer_id(event, later), cx.account)
                .update(json!({"deliver_subject": format!("{subject}_{new}")}));
            Finding::error(Cause::SharedDeliverSubject, summary)
                .fact("deliver_subject", subject)
                .note("a subscriber's acks also settle the other consumer's messages")
                .fix_by(
                    format!("give each its own deliver subject, and subscribe anew: {edit}"),
                    edit,
                )
        }
        Repetition::Restarted => restarted(event, earlier, later),
        Repetition::Replicas => {
            let summary = format!(
                "two connections of {client} each have a consumer on {stream}, and both handle every message"
            );
            Finding::info(Cause::ConsumerPerReplica, summary)
                .note(format!("{} reads {old}, and {} reads {new}", before.address, client.address))
                .fix("if they should share the work, have them pull from one durable consumer, or join one deliver group")
        }
        Repetition::OneClient => {
            let summary = format!(
                "{client} got the same messages of {stream} from two consumers, {old} and {new}"
            );
            Finding::info(Cause::OverlappingConsumers, summary)
                .fix("if it should handle each once, subscribe once under a durable name, or make the filters disjoint")
        }
    };
    let finding = finding
        .client(client)
        .involving(before)
        .fact("client_name", &client.name)
        .fact("sequence", sequence)
        .fact("other_consumer", (old != new).then_some(old))
        .with(later.first_delivery.as_ref(), |it, first| {
            it.seen(
                first.at,
                format!("{new} began to deliver; sequence {sequence} is the first that came twice"),
            )
        });
    Some(finding)
}

fn recreated(event: &RoutingEvent, earlier: &Cursor, later: &Cursor) -> Finding {
    let (stream, name) = (&event.stream.name, &later.name);
    let summary = format!(
        "consumer {name} was created anew, and delivers the messages of {stream} that were acked under that name"
    );
    let finding = Finding::warning(Cause::DurableRecreated, summary)
        .with(earlier.last_ack, |it, at| {
            it.seen(at, format!("it had been acked up to sequence {}", earlier.highest_acked))
        });
    let threshold = earlier.config().and_then(|config| config.inactive_threshold.get());
    match (earlier.end, earlier.ended, threshold) {
        (Some(End::Deleted), Some(at), _) => finding
            .seen(at, "it was deleted, and its acks with it")
            .fix("do not delete it; some libraries do on unsubscribe or drain if they created it, so create it separately and bind to it"),
        (.., Some(threshold)) => finding
            .note(format!("its end was not seen; the server removes it after {} without a client", spoken(threshold)))
            .fix("make it durable, with no inactive_threshold or one above the longest outage"),
        _ => finding
            .note("its end was not seen: a client deleted it, or the server lost it")
            .fix("find what deletes it, with `nats events --js-advisory`; a consumer in memory does not outlive its server"),
    }
}

fn restarted(event: &RoutingEvent, earlier: &Cursor, later: &Cursor) -> Finding {
    let client = later.client().map(ToString::to_string).unwrap_or_default();
    let is_named = later.client().is_some_and(|client| client.name.is_some());
    let what = format!(
        "{client} came back and got the messages of {} that it had acked",
        event.stream.name
    );
    let finding = if later.is_durable() || earlier.is_durable() {
        let summary =
            format!("{what}: its consumer was {}, and is now {}", earlier.name, later.name);
        Finding::info(Cause::RenamedAfterRestart, summary)
            .fix("if it should resume, use the same durable name at every start")
    } else {
        Finding::warning(
            Cause::EphemeralAfterRestart,
            format!("{what}: its consumer has no durable name"),
        )
        .fix("give the consumer a durable name, so that it resumes where it left off")
        .fix("if it replays the stream on purpose, use an ordered consumer, which needs no acks")
    };
    finding
        .at_most(Confidence::Likely)
        .with(earlier.last_ack, |it, at| {
            it.seen(
                at,
                format!(
                    "{} was acked up to sequence {}, and then its client left",
                    earlier.name, earlier.highest_acked
                ),
            )
        })
        .when(!is_named, |it| {
            it.note("the two connections have no name, but the same library, user and host")
        })
}
