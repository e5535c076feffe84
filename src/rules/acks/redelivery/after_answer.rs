//! Copies of messages that the client had answered, or whose past was not seen.

use serde_json::json;

use super::cause::Cause;
use crate::rules::acks::facts::mark;
use crate::rules::acks::observed_consumer::ObservedConsumer;
use crate::rules::action::Safety;
use crate::rules::finding::{Finding, MarkKind};
use crate::rules::symptom::symptom;
use crate::time::spoken;
use crate::track::deliveries::event::{Completion, NakLoop, PreviousDelivery, UnexpectedCopy};
use crate::track::servers::symptom::Harm;

pub fn acked_or_unseen(consumer: &ObservedConsumer, copy: &UnexpectedCopy) -> Finding {
    let UnexpectedCopy { sequence, count, .. } = *copy;
    let finding = match copy.past {
        PreviousDelivery::Acked(ack) => acked(consumer, copy, ack),
        PreviousDelivery::Unseen => Finding::info(
            Cause::Undecided,
            format!("message {sequence} of {consumer} arrived as delivery {count}, and what became of the one before was not seen"),
        )
        .note("it may have been asked for with a NAK; further copies like this one are only counted")
        .fix("to learn the cause, let all of the consumer's clients pass through natsleuth, from before the first delivery"),
    };
    finding.fact("sequence", sequence).fact("deliveries", count)
}

fn acked(consumer: &ObservedConsumer, copy: &UnexpectedCopy, ack: Option<Completion>) -> Finding {
    let UnexpectedCopy { sequence, count, at, .. } = *copy;
    let summary =
        format!("message {sequence} of {consumer} was delivered again although it had been acked");
    let finding = Finding::warning(Cause::Undecided, summary)
        .and(symptom(ack.map_or(at, |ack| ack.at), Harm::SideEffect))
        .note("either the ack and the copy crossed on the way, or the server lost the ack, as it can in a restart or a change of leader")
        .fix("if acks come close to AckWait, raise it or take fewer messages at a time")
        .fix(if consumer.is_stan() {
            "make the handler safe to run twice, and go on acking duplicates"
        } else {
            "make the handler safe to run twice; an ack with a reply subject (AckSync, double_ack) is confirmed by the server"
        });
    let ack = ack.map(|ack| {
        mark(ack.at, sequence, MarkKind::Ack, format!("{} after the delivery", spoken(ack.took)))
    });
    let copy = mark(at, sequence, MarkKind::Copy, format!("delivery {count}"));
    consumer.draw(finding, ack.into_iter().chain([copy]).collect())
}

pub fn nak_loop(consumer: &ObservedConsumer, found: &NakLoop) -> Finding {
    let NakLoop { sequence, naks, count, delivered, refused } = *found;
    let summary = format!(
        "message {sequence} of {consumer} was NAKed {naks} times without a delay, and each NAK brings it straight back"
    );
    let terms = consumer.terms();
    let is_endless = terms.is_some_and(|terms| terms.max_deliver.is_none());
    let finding = Finding::warning(Cause::NakLoop, summary)
        .fact("sequence", sequence)
        .fact("naks", naks)
        .fact("max_deliver", terms.and_then(|terms| terms.max_deliver))
        .when(terms.is_some_and(|terms| !terms.backoff.is_empty()), |finding| {
            finding.note("the consumer's backoff list applies when AckWait runs out, and not to a NAK")
        })
        .fix("NAK with a delay that grows with the delivery count")
        .fix("terminate (+TERM) a message that can never succeed; the consumer then drops it for good")
        .with(consumer.editor.as_ref().filter(|_| is_endless), |finding, editor| {
            // A 2.9 server wants more attempts than there are backoff steps.
            let attempts = terms.map_or(0, |terms| terms.backoff.len() + 1).max(10);
            let edit = editor.update(json!({"max_deliver": attempts})).costing(Safety::LosesData);
            finding.fix_by(format!("limit the attempts, after which the consumer drops the message: {edit}"), edit)
        });
    let marks = vec![
        mark(delivered, sequence, MarkKind::Copy, format!("delivery {count}")),
        mark(refused, sequence, MarkKind::Nak, format!("number {naks} without a delay")),
    ];
    consumer.draw(finding, marks)
}
