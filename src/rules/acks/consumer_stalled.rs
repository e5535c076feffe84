use serde_json::json;

use super::facts::client_and_consumer;
use super::observed_consumer::{ObservedConsumer, report};

use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::time::{Time, spoken};
use crate::track::deliveries::event::{AckFinding, ConsumerStall};
use crate::track::deliveries::fault::{ConsumerFault, ConsumerFaultEvent};
use crate::track::event::Event;

pub static RULE: Rule = Rule {
    id: "consumer-stalled",
    about: "A consumer delivers nothing, although messages wait",
    page: "`max_ack_pending` counts every unsettled message of a consumer, over all its clients. Once it is reached, \
pulls end in an ordinary timeout, exactly as if the stream were empty. This is reported when the window has been \
full for 3 s without any ack, NAK or `+WPI`. A full window that keeps moving is healthy, and workers that hold one \
message each and do not pull meanwhile are given half of AckWait. The consumer's \
configuration must be seen or looked up, and all of its deliveries seen.

A push consumer with flow control stops until its request is answered. That is reported after 3 s without a delivery \
or an ack, or 30 s for a client that has answered before. A service import passes one reply to each request unless its \
export says otherwise, which is reported after two pulls in a row that got one message and no status.",
    causes: Cause::DOCS,
    check,
};

causes![
    UnackedFillWindow {
        id: "unacked-fill-window",
        means: "Clients keep pulling while they hold all the messages that they may.",
        fix: "Ack sooner, or raise `max_ack_pending`, which works on a running consumer.",
    },
    DelayedNaksFillWindow {
        id: "delayed-naks-fill-window",
        means: "Every slot is held by a message that was NAKed with a delay.",
        fix: "Raise `max_ack_pending`, or republish long retries and ack the original.",
    },
    FlowControlUnanswered {
        id: "flow-control-unanswered",
        means: "The client has not answered a flow control request.",
        fix: "Answer it with an empty message, or use a pull consumer.",
    },
    ImportAllowsOneReply {
        id: "import-allows-one-reply",
        means: "The JetStream API is imported as a service with one reply, so each pull gets one message.",
        fix: "Set `response_type: stream` on the export.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    if let Event::ConsumerFault(event) = event {
        return held_up(event, cx);
    }
    let Event::Consumer(event) = event else { return Claim::Pass };
    let AckFinding::Stalled(stall) = event.what else { return Claim::Pass };
    report(cx, &event.about, move |cx, consumer| {
        // A message that leaves the stream gives up its place in the window.
        let stream = cx.account.streams.at(&consumer.jetstream_id()?.stream, cx.at);
        let removal = stream.and_then(|stream| stream.removal(stall.sequence, cx.at));
        let finding = explain(cx.at, consumer, &stall).filter(|_| removal.is_none())?;
        Some(finding.when(stream.is_none_or(|stream| stream.info.is_none()), |finding| {
    finding.at_most(Confidence::Possible).note("the stream's configuration was not seen; if its limits have removed those messages, their slots are free")
}))
    });
    Claim::Mine
}

fn held_up(event: &ConsumerFaultEvent, cx: &mut Context<'_>) -> Claim {
    let ConsumerFaultEvent { client, id, fault } = event;
    let finding = match *fault {
        ConsumerFault::FlowControlUnanswered { asked } => {
            let summary = format!(
                "consumer {} has stopped, because {client} has left its flow control request unanswered for {}",
                id.name,
                spoken(cx.at - asked)
            );
            Finding::warning(Cause::FlowControlUnanswered, summary)
                .seen(asked, "the server asked for flow control, with status 100")
                .note("libraries answer when the handler has got that far, so a blocked handler looks the same")
                .fix("publish an empty message to the reply subject of each status 100, and to the subject in a heartbeat's Nats-Consumer-Stalled")
                .fix("or read through a pull consumer, which needs no flow control")
        }
        ConsumerFault::OneReplyImported { sent, batch, waiting } => {
            let prefix = id.stream.realm.prefix();
            let summary = format!(
                "each pull from consumer {} gets one message of {batch}, because the import of {prefix} passes only one reply",
                id.name
            );
            Finding::warning(Cause::ImportAllowsOneReply, summary)
                .fact("num_pending", waiting)
                .seen(sent, "a second pull in a row got one message, and no status when it expired")
                .note("the rest of a batch counts as delivered, and comes again only after AckWait")
                .fix("in the account that has the stream, set `response_type: stream` on the export of the JetStream API")
        }
        // With the answer, the next empty pull is judged like any other.
        ConsumerFault::StuckUnconfigured => {
            cx.with_consumer(client, id.clone(), |_, _| {});
            return Claim::Mine;
        }
        _ => return Claim::Pass,
    };
    cx.report(finding.at_most(Confidence::Likely).and(client_and_consumer(event)));
    Claim::Mine
}

fn explain(now: Time, consumer: &ObservedConsumer, stall: &ConsumerStall) -> Option<Finding> {
    let ConsumerStall { sequence, since, unsettled, delayed, waiting, pulls } = *stall;
    let what = format!(
        "{consumer} has delivered nothing for {} with {} waiting: its max_ack_pending of {unsettled} is used up by",
        spoken(now - since),
        counted(waiting, "message"),
    );
    let finding = if delayed == unsettled {
        Finding::warning(Cause::DelayedNaksFillWindow, format!("{what} delayed NAKs"))
            .note("a message that is NAKed with a delay keeps its slot until it is settled")
            .fix("for long delays, publish the message to a retry stream and ack the original")
    } else {
        Finding::warning(Cause::UnackedFillWindow, format!("{what} unacked messages"))
            .note(format!("{} since then brought nothing, which looks like an empty stream", counted(pulls, "pull")))
            .when(delayed > 0, |finding| finding.note(format!("delayed NAKs hold {delayed} of the slots")))
            .fix(format!("ack what is in hand before pulling more; a batch of more than {unsettled} can never fill"))
    };
    let editor = consumer.editor.as_ref()?;
    let room =
        editor.ceiling("max_ack_pending").map(|it| it.value).filter(|ceiling| *ceiling > unsettled);
    let larger = unsettled.saturating_mul(10).min(room.unwrap_or(u64::MAX));
    let edit = editor.update(json!({"max_ack_pending": larger}));
    Some(
        finding
            .fact("sequence", sequence)
            .fact("num_pending", waiting)
            .seen(
                since,
                format!("the last delivery or answer; the oldest unsettled message is {sequence}"),
            )
            .fix_by(
                format!("or, unless messages must be handled in order, raise the limit: {edit}"),
                edit,
            ),
    )
}
