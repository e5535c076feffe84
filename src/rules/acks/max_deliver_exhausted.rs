use super::facts::mark;
use super::observed_consumer::{ObservedConsumer, report};
use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, MarkKind};
use crate::rules::{Claim, Rule, causes};
use crate::time::spoken;
use crate::track::deliveries::event::{AckFinding, Exhausted};
use crate::track::event::Event;
use crate::track::routing::cursor::End;
use crate::track::routing::removals::RemovalCause;
use crate::wire::jetstream::info::Retention;

pub static RULE: Rule = Rule {
    id: "max-deliver-exhausted",
    about: "A message used up its deliveries, and the consumer has given up on it",
    page: "After `max_deliver` attempts the server stops delivering a message. The client is not told: there is only \
an advisory, which nobody hears unless they subscribe to it. The message stays in the stream for as long as the \
stream's limits allow. The consumer's configuration must have been seen or looked up, and an expiry is not \
reported if its ack could have passed unseen.",
    causes: Cause::DOCS,
    check,
};

causes![
    LastAttemptRefused {
        id: "last-attempt-refused",
        means: "The last allowed delivery was NAKed.",
        fix: "Get the message by its sequence, and watch the `MAX_DELIVERIES` advisory.",
    },
    LastAttemptExpired {
        id: "last-attempt-expired",
        means: "AckWait ran out on the last allowed delivery.",
        fix: "The same; and see `redelivery` for why it was not acked.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Consumer(event) = event else { return Claim::Pass };
    let AckFinding::Exhausted(found) = event.what else { return Claim::Pass };
    report(cx, &event.about, move |cx, consumer| {
        let id = consumer.jetstream_id()?;
        let stream = cx.account.streams.at(&id.stream, found.delivered);
        let cursor = stream.and_then(|stream| stream.cursor_at(&id.name, found.delivered));
        // A reset gives the attempts back, and a purge ends the wait for an ack.
        let is_moot = cursor.is_some_and(|cursor| cursor.end == Some(End::Reset))
            || stream
                .and_then(|stream| stream.removal(found.sequence, cx.at))
                .is_some_and(|it| matches!(it.cause, RemovalCause::Purge | RemovalCause::Delete));
        explain(cx, consumer, &found).filter(|_| !is_moot || found.refused.is_some())
    });
    Claim::Mine
}

fn explain(cx: &Context<'_>, consumer: &ObservedConsumer, found: &Exhausted) -> Option<Finding> {
    let (id, terms) = (consumer.jetstream_id()?, consumer.terms()?);
    let Exhausted { sequence, count, delivered, refused } = *found;
    let what =
        format!("{consumer} has given up on message {sequence}: delivery {count}, its last,");
    let last = format!("attempt {count} of {}", terms.max_deliver?);
    let mut marks = vec![mark(delivered, sequence, MarkKind::Delivered, last)];
    marks.extend(refused.map(|at| mark(at, sequence, MarkKind::Nak, "no copy will follow")));
    let finding = if refused.is_some() {
        Finding::error(Cause::LastAttemptRefused, format!("{what} was NAKed"))
    } else {
        let wait = spoken(terms.wait_after(count));
        Finding::error(Cause::LastAttemptExpired, format!("{what} was not acked within {wait}"))
            .at_most(Confidence::Likely)
            .note("a handler that is still working on it may yet finish, but if it fails there is no retry")
    };
    let stream = &id.stream.name;
    let get = Command::on_stream("stream get", &id.stream).operand(sequence);
    let finding = finding
        .fact("sequence", sequence)
        .fact("max_deliver", terms.max_deliver)
        .note("the client is not told")
        .fix(format!("recover the message while the stream still has it: {get}"))
        .fix(format!(
            "to catch every such message, subscribe to $JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.{stream}.{}, or store that subject in a stream",
            id.name
        ));
    let known = cx.account.configs.stream(&id.stream);
    let is_work_queue = known.is_some_and(|it| it.info.config.retention == Retention::WorkQueue);
    let finding = finding.when(is_work_queue, |finding| {
    let remove = Change::delete_message(&id.stream, sequence);
    finding.fact("retention", "workqueue")
        .note("a work queue removes a message only when it is acked or terminated, so this one stays")
        .fix_by(format!("terminate a message on its last attempt instead; remove this one with {remove}"), remove)
});
    Some(consumer.draw(finding, marks))
}
