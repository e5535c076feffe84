use super::facts::{about_consumer, example, messages, report};
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::routing::event::ConsumerFinding;
use crate::wire::jetstream::info::DeliverPolicy;

pub static RULE: Rule = Rule {
    id: "messages-skipped",
    about: "A consumer starts after messages that its filter takes",
    page: "A deliver policy is applied once, when the consumer is created, and cannot be changed. These are notices. \
They are given if the consumer has got nothing after 2 s, or if it skips messages that no other consumer was seen to read.",
    causes: Cause::DOCS,
    check,
};

causes![
    BeforeStart {
        id: "before-start",
        means: "Its deliver policy passes over what was published before it was created.",
        fix: "Create it before publishing, or with the deliver policy `all`.",
    },
    StartBeyondEnd {
        id: "start-beyond-end",
        means: "Its `opt_start_seq` is beyond the stream's last sequence.",
        fix: "Use a sequence of this stream. One that is created again counts from 1.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Some((event, cursor, found)) = about_consumer(event) else { return Claim::Pass };
    let Some(config) = cursor.config() else { return Claim::Pass };
    let (stream, name) = (&event.stream.name, &cursor.name);
    let finding = match found {
        ConsumerFinding::StartedAfter(skipped) => {
            let policy = match (config.deliver_policy, &config.opt_start_time) {
                (DeliverPolicy::ByStartTime, Some(time)) => format!("it starts at {time}"),
                (DeliverPolicy::New, _) => "its deliver policy is new".into(),
                _ => "its deliver policy takes only the last".into(),
            };
            let summary = format!(
                "consumer {name} skips {} that {stream} already held: {policy}",
                messages(skipped.count)
            );
            Finding::info(Cause::BeforeStart, summary)
                .and(example(skipped))
                .fix("if it should get them, create a consumer with the deliver policy all, or create this one before publishing")
        }
        ConsumerFinding::StartsBeyond { last } => {
            let start = config.opt_start_seq;
            let summary = format!(
                "consumer {name} starts at sequence {start}, and {stream} has only reached {last}"
            );
            Finding::info(Cause::StartBeyondEnd, summary)
                .fact("opt_start_seq", start)
                .fix("start from a sequence of this stream; one that was saved before the stream was created again no longer applies")
        }
        _ => return Claim::Pass,
    };
    let finding = finding.with(cursor.created, |it, at| it.seen(at, "the consumer was created"));
    report(cx, event, Some(cursor), finding);
    Claim::Mine
}
