use std::time::Duration;

use super::facts::mark;
use super::observed_consumer::{ObservedConsumer, report};
use super::remedies::pool;
use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, MarkKind};
use crate::rules::{Claim, Rule, causes};
use crate::time::{millis, spoken};
use crate::track::deliveries::event::{AckFinding, LateAck};
use crate::track::deliveries::model::fit;
use crate::track::event::Event;

pub static RULE: Rule = Rule {
    id: "ack-deadline-near",
    about: "An ack used up most of AckWait, though no copy has been seen yet",
    page: "An ack at 80% of AckWait or later, counted from the delivery or the last `+WPI`, is one slow moment away \
from a redelivery. It may even be past the deadline: a pull consumer redelivers only into an open pull, and a late \
ack cancels the copy, so a lone worker can miss every deadline unnoticed until a second one joins. The consumer's \
configuration must have been seen or looked up.",
    causes: Cause::DOCS,
    check,
};

causes![
    SlowHandler {
        id: "slow-handler",
        means: "The handler took most of AckWait.",
        fix: "Send `+WPI` every third of AckWait, or set AckWait to twice the slowest run.",
    },
    QueuedInClient {
        id: "queued-in-client",
        means: "The message spent most of that time behind others in the client.",
        fix: "Pull smaller batches, or lower `max_ack_pending` or MaxInflight.",
    },
    AckBeforeWork {
        id: "ack-before-work",
        means: "The message spent that time waiting for a handler that acks first and works afterwards.",
        fix: "Ack last, and take no more messages than there are free handlers.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Consumer(event) = event else { return Claim::Pass };
    let AckFinding::NearDeadline(near) = event.what else { return Claim::Pass };
    report(cx, &event.about, move |cx, consumer| {
        let wait = consumer.terms().filter(|terms| terms.needs_acks())?.wait_after(near.count);
        let percent = (near.acked - near.since).as_nanos() * 100 / wait.as_nanos().max(1);
        let is_near = percent >= cx.thresholds.ack_deadline_percent.into();
        is_near.then(|| explain(consumer, &near, wait, percent))
    });
    Claim::Mine
}

fn explain(consumer: &ObservedConsumer, near: &LateAck, wait: Duration, percent: u128) -> Finding {
    let (sequence, took) = (near.sequence, near.acked - near.since);
    let (start, since) = match near.is_since_progress {
        true => (MarkKind::InProgress, "its last +WPI"),
        false => (MarkKind::Delivered, "its delivery"),
    };
    let what = format!(
        "message {sequence} of {consumer} was acked {} after {since}, at {percent}% of its {} AckWait",
        spoken(took),
        spoken(wait),
    );
    let marks = vec![
        mark(near.since, sequence, start, format!("the server starts to wait {}", spoken(wait))),
        mark(near.acked, sequence, MarkKind::Ack, format!("{percent}% of that")),
    ];
    let confidence = if near.is_clear { Confidence::Likely } else { Confidence::Possible };
    let finding =
        cause(consumer, near, wait, what).at_most(confidence).and(pool(&near.explanation));
    let finding = finding.fact("sequence", sequence).fact("ack_time_ms", millis(took)).when(
        took > wait && consumer.about.is_pull,
        |finding| {
            finding.note("past AckWait, any other worker with a pull open is sent a copy; only a lone worker is spared")
        },
    );
    consumer.draw(finding, marks)
}

fn cause(consumer: &ObservedConsumer, near: &LateAck, wait: Duration, what: String) -> Finding {
    let fit = &near.explanation;
    match fit.cause {
        fit::Cause::Queued => {
            let summary = format!(
                "{what}, mostly spent behind {} in the client",
                counted(fit.ahead, "other message")
            );
            let finding = Finding::warning(Cause::QueuedInClient, summary);
            consumer.smaller_batch(finding, fit.pace(), fit.ahead + 1 + near.holding, wait)
        }
        fit::Cause::AckBeforeWork => {
            let summary =
                format!("{what}, spent waiting for a handler that acks before it does its work");
            let finding = Finding::warning(Cause::AckBeforeWork, summary)
                .note("a slow message after quick ones can look the same")
                .fix("ack when the work is done, and take no more messages than there are free handlers");
            consumer.more_time(finding, fit.longest.max(fit.waited), wait)
        }
        _ => {
            let finding = Finding::warning(Cause::SlowHandler, what).when(
                fit.slowest != near.sequence,
                |finding| {
                    finding.note(format!(
                        "it waited while the handler took {} over message {}",
                        spoken(fit.longest),
                        fit.slowest
                    ))
                },
            );
            consumer.more_time(finding, near.acked - near.since, wait)
        }
    }
}
