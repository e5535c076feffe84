use std::time::Duration;

use serde_json::json;

use super::facts::{OUT_OF_SIGHT, messages, report, update_stream};
use crate::prose::counted;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Detail, Finding, Severity};
use crate::rules::{Claim, Rule, causes};
use crate::time::{millis, nanos, spoken};
use crate::track::base::lookup::Question;
use crate::track::event::Event;
use crate::track::routing::cursor::Cursor;
use crate::track::routing::event::{ConsumerFinding, Found, NoConsumer, RoutingEvent, Witness};
use crate::track::routing::fate::Loss;
use crate::track::routing::removals::RemovalCause;
use crate::track::routing::stream::Dropped;
use crate::wire::jetstream::info::{Discard, Retention};

pub static RULE: Rule = Rule {
    id: "message-discarded",
    about: "A stream acknowledged a message, and removed it before it was read",
    page: "A publish ack says that a message was stored, not that it will stay. Limits and expiry take no notice of \
consumers, and nobody is told. A loss is an error where a consumer that acks was seen to jump over the messages, and a \
warning where its client was connected and got nothing. It is a notice where somebody chose it, as with a purge, a TTL \
or a latest-value stream, or where a reader out of sight cannot be ruled out. Buckets are left out. The stream's \
configuration must have been seen, looked up or given with `--known`; without it, only `cause-unknown` can be found.",
    causes: Cause::DOCS,
    check,
};

causes![
    NoInterest {
        id: "no-interest",
        means: "A stream with interest retention had no consumer for the subject. A scheduled message is dropped in the same way.",
        fix: "Create the consumer before publishing. For schedules, use another retention.",
    },
    InterestEnded {
        id: "interest-ended",
        means: "The only consumer that wanted them was deleted, or expired, on a stream with interest retention.",
        fix: "Use a durable consumer, and do not delete it.",
    },
    PerSubjectLimit {
        id: "per-subject-limit",
        means: "`max_msgs_per_subject` pushed them out, which `discard: new` alone does not prevent.",
        fix: "Set `discard_new_per_subject`, or raise the limit.",
    },
    LimitBeforeRead {
        id: "limit-before-read",
        means: "`max_msgs` or `max_bytes` pushed them out.",
        fix: "Raise the limit, read faster, or set `discard: new` so that publishers are refused.",
    },
    ExpiredUnread {
        id: "expired-unread",
        means: "They outlived `max_age`, or their own `Nats-TTL`.",
        fix: "Raise it above the longest time that a consumer can be behind.",
    },
    RemovedOnRequest {
        id: "removed-on-request",
        means: "A purge, a delete or a rollup removed them.",
        fix: "If that was not meant, purge only up to the consumer's ack floor.",
    },
    CauseUnknown {
        id: "cause-unknown",
        means: "Messages that waited for a consumer were gone at its next delivery.",
        fix: "Look at the stream's limits.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Routing(event) = event else { return Claim::Pass };
    match &event.what {
        Found::Undescribed { client, consumer } => {
            let stream = event.stream.name.clone();
            let question = match consumer.clone() {
                Some(consumer) => Question::ConsumerInfo { stream, consumer },
                None => Question::StreamInfo { stream },
            };
            // The answer goes into the model, whose next audit has the use of it.
            cx.look_up(client, &event.stream.realm, vec![question], |_, _| {});
        }
        Found::Dropped { dropped, proof } => {
            report(cx, event, None, unwanted(event, dropped, proof.as_ref()))
        }
        Found::Consumer(cursor, ConsumerFinding::Lost(loss, witness)) => {
            if let Some(finding) = unread(event, cursor, loss, *witness) {
                report(cx, event, Some(cursor), finding);
            }
        }
        _ => return Claim::Pass,
    }
    Claim::Mine
}

fn unwanted(event: &RoutingEvent, dropped: &Dropped, proof: Option<&NoConsumer>) -> Finding {
    let Dropped { loss, client } = dropped;
    let (stream, count) = (&event.stream.name, messages(loss.count));
    let subject = loss.subject.as_deref().unwrap_or("their subjects");
    let finding = match loss.removal.cause {
        RemovalCause::MaxPerSubject(most) => {
            let summary = format!(
                "stream {stream} pushed out {count} unread, from {subject}: discard new does not apply to its max_msgs_per_subject of {most}"
            );
            Finding::warning(Cause::PerSubjectLimit, summary).and(remedy(event, loss.removal.cause))
        }
        _ => {
            let summary = format!(
                "stream {stream} dropped {count} on arrival: it has interest retention, and had no consumer for {subject}"
            );
            Finding::error(Cause::NoInterest, summary)
                .fix(format!("create a durable consumer for {subject} before anything is published"))
                .fix("to keep messages for a consumer that comes later, or for a schedule, the stream needs another retention")
        }
    };
    let finding = finding.client(client).and(lost(loss)).when(loss.subject.is_none(), |it| {
        it.at_most(Confidence::Likely)
            .note("they were published out of sight, or without asking for an ack")
    });
    match proof {
        Some(NoConsumer::Counted(at, 0)) => finding.seen(*at, "the stream had no consumer"),
        Some(NoConsumer::Counted(at, count)) => finding.seen(
            *at,
            format!("the stream had {}, and none had taken it", counted(*count, "consumer")),
        ),
        Some(NoConsumer::FoundNothing(at, consumer)) => {
            Finding { severity: Severity::Warning, ..finding }
                .at_most(Confidence::Likely)
                .seen(*at, format!("consumer {consumer} was created for it, too late"))
        }
        None => Finding { severity: Severity::Info, ..finding }.at_most(Confidence::Possible).note(
            "a consumer that was created out of sight may have taken them; --lookup would tell",
        ),
    }
}

fn unread(event: &RoutingEvent, cursor: &Cursor, loss: &Loss, witness: Witness) -> Option<Finding> {
    let config = event.info.as_ref().map(|known| &known.info.config);
    let refuses =
        config.is_some_and(|it| it.discard == Discard::New || it.retention != Retention::Limits);
    let (cause, how, is_meant) = match loss.removal.cause {
        RemovalCause::MaxMsgs(most) => {
            (Cause::LimitBeforeRead, format!("pushed out by its max_msgs of {most}"), false)
        }
        RemovalCause::MaxBytes(most) => {
            (Cause::LimitBeforeRead, format!("pushed out by its max_bytes of {most}"), false)
        }
        RemovalCause::MaxPerSubject(most) => (
            Cause::PerSubjectLimit,
            format!("pushed out by its max_msgs_per_subject of {most}"),
            !refuses,
        ),
        RemovalCause::MaxAge(age) => {
            (Cause::ExpiredUnread, format!("expired at its max_age of {}", spoken(age)), false)
        }
        RemovalCause::Ttl => (Cause::ExpiredUnread, "expired by Nats-TTL".into(), true),
        RemovalCause::ConsumerDeleted => (
            Cause::InterestEnded,
            "dropped when the last consumer with interest in them went".into(),
            false,
        ),
        RemovalCause::Purge => (Cause::RemovedOnRequest, "purged".into(), true),
        RemovalCause::Delete => (Cause::RemovedOnRequest, "deleted".into(), true),
        RemovalCause::Rollup => (Cause::RemovedOnRequest, "replaced by a rollup".into(), true),
        RemovalCause::Unknown => {
            (Cause::CauseUnknown, "for a reason that was not seen".into(), true)
        }
        RemovalCause::NoInterest | RemovalCause::Acked | RemovalCause::StreamDeleted => {
            return None;
        }
    };
    let severity = match witness {
        _ if is_meant || !cursor.needs_acks() => Severity::Info,
        Witness::Jump if cursor.is_durable() && loss.removal.is_certain => Severity::Error,
        Witness::Jump | Witness::Reader => Severity::Warning,
        Witness::Creation if cause == Cause::InterestEnded => Severity::Warning,
        Witness::Creation | Witness::Nobody => Severity::Info,
    };
    let before = if witness == Witness::Creation { "was created" } else { "had read that far" };
    let summary = format!(
        "{} left stream {} before consumer {} {before}: {how}",
        messages(loss.count),
        event.stream.name,
        cursor.name,
    );
    let finding = Finding::new(severity, cause, summary)
        .when(!loss.removal.is_certain, |it| it.at_most(Confidence::Likely))
        .and(lost(loss));
    let finding = match witness {
        Witness::Jump => {
            finding.note("the consumer moved past them without a delivery to any client")
        }
        Witness::Creation => finding
            .at_most(Confidence::Likely)
            .with(cursor.created, |it, at| it.seen(at, "the consumer was created, to deliver all"))
            .note("no earlier consumer was seen to read them"),
        Witness::Reader => finding.at_most(Confidence::Likely).seen(
            cursor.confirmed,
            format!(
                "the consumer had reached sequence {}, and its client has got nothing since",
                cursor.position
            ),
        ),
        Witness::Nobody => finding
            .at_most(Confidence::Possible)
            .note(format!("nobody was seen reading from the consumer then; {OUT_OF_SIGHT}")),
    };
    Some(finding.and(remedy(event, loss.removal.cause)))
}

fn lost(loss: &Loss) -> impl Detail {
    move |finding| {
        let (first, last) = (loss.sequences.start, loss.sequences.end - 1);
        let by =
            loss.removal.by_sequence.map(|by| format!(" by sequence {by}")).unwrap_or_default();
        let finding = finding
            .fact("subject", &loss.subject)
            .fact("messages", loss.count)
            .fact("sequence", first);
        finding
            .with(loss.subject.as_ref(), |it, subject| {
                it.seen(loss.removal.at, format!("sequence {first}, on {subject}, was removed{by}"))
            })
            .when(last > first, |it| it.note(format!("they are among sequences {first} to {last}")))
    }
}

fn remedy(event: &RoutingEvent, cause: RemovalCause) -> impl Detail {
    move |finding| {
        let raise = |finding: Finding, field: &str, most: u64| {
            let edit = update_stream(event, json!({field: most.saturating_mul(10)}));
            finding
                .fact(field, most)
                .fix_by(format!("raise the limit above the longest backlog, as in {edit}"), edit)
        };
        match cause {
            RemovalCause::MaxMsgs(most) => raise(finding, "max_msgs", most).and(refuse_when_full(event)),
            RemovalCause::MaxBytes(most) => raise(finding, "max_bytes", most).and(refuse_when_full(event)),
            RemovalCause::MaxPerSubject(most) => {
                let edit = update_stream(event, json!({"discard": "new", "discard_new_per_subject": true}));
                raise(finding, "max_msgs_per_subject", most)
                    .fix_by(format!("or set discard_new_per_subject, so that publishers are refused instead: {edit}"), edit)
            }
            RemovalCause::MaxAge(age) => {
                let longer = Duration::from_secs(age.as_secs().saturating_mul(10).max(60));
                let edit = update_stream(event, json!({"max_age": nanos(longer)}));
                finding.fact("max_age_ms", millis(age))
                    .fix_by(format!("raise max_age above the longest time that a consumer is behind or away, as in {edit}"), edit)
            }
            RemovalCause::Ttl => finding.fix("if they had to be read, publish them with a longer Nats-TTL"),
            RemovalCause::ConsumerDeleted => finding.fix(
                "keep a durable consumer in place: some libraries delete one that they created on unsubscribe or drain, so create it separately and bind to it",
            ),
            RemovalCause::Unknown => finding
                .fix(format!("look for a limit or a max_age: {}", Command::on_stream("stream info", &event.stream))),
            _ => finding.fix("if they had to be read, remove messages only up to the consumer's ack floor"),
        }
    }
}

/// With limits retention nothing makes room, so refusing would stop the stream for good.
fn refuse_when_full(event: &RoutingEvent) -> impl Detail {
    let drains =
        event.info.as_ref().is_some_and(|it| it.info.config.retention != Retention::Limits);
    move |finding| match drains {
        true => {
            let edit = update_stream(event, json!({"discard": "new"}));
            finding.fix_by(format!("or have publishers refused while it is full: {edit}"), edit)
        }
        false => finding.fix("or read faster, with more workers or larger batches"),
    }
}
