use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::facts::client_and_consumer;
use crate::catalog::{self, PullRefusal, StatusKind};
use crate::rules::catalogued::{self, Particulars, catalogue_advice};
use crate::rules::command::Command;
use crate::rules::consumer_editor::ConsumerEditor;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, ServerError, Severity};
use crate::rules::symptom::symptom;
use crate::rules::{Claim, Rule, causes, ordered};
use crate::time::{millis, nanos, spoken};
use crate::track::base::ids::ConsumerId;
use crate::track::deliveries::fault::{ConsumerFault, SentPull};
use crate::track::event::Event;
use crate::track::servers::symptom::Harm;
use crate::wire::jetstream::pull::PullRequest;

pub static RULE: Rule = Rule {
    id: "pull-rejected",
    about: "The server refused a pull",
    page: "A refused pull is answered with a status and no messages. Several libraries report that as a timeout, so \
it looks like an empty stream. A pull with `idle_heartbeat` that is over `max_waiting` gets no answer at all; it is \
reported when other pulls are served meanwhile. A client that deletes its own consumer is not reported.",
    causes: Cause::DOCS,
    check,
};

causes![
    MaxBatch {
        id: "max-batch",
        means: "It asks for more messages than `max_batch`.",
        fix: "Ask for fewer, or raise the limit."
    },
    MaxExpires {
        id: "max-expires",
        means: "It would wait longer than `max_expires`.",
        fix: "Wait less, or raise the limit."
    },
    MaxBytes {
        id: "max-bytes",
        means: "It asks for more bytes than `max_bytes`.",
        fix: "Ask for fewer, or raise the limit."
    },
    MaxWaiting {
        id: "max-waiting",
        means: "The consumer has `max_waiting` pulls open.",
        fix: "Keep one open pull per worker."
    },
    MessageExceedsMaxBytes {
        id: "message-exceeds-max-bytes",
        means: "The next message is larger than the pull's whole `max_bytes`.",
        fix: "Ask for more bytes than the largest message has."
    },
    PushConsumer {
        id: "push-consumer",
        means: "The consumer is a push consumer.",
        fix: "Subscribe to its deliver subject."
    },
    ConsumerDeleted {
        id: "consumer-deleted",
        means: "The consumer was deleted under the pull.",
        fix: "Create it again."
    },
    PullHeartbeatTooLarge {
        id: "pull-heartbeat-too-large",
        means: "`idle_heartbeat` is over half of `expires`.",
        fix: "Shorten the heartbeat."
    },
    PullMalformed {
        id: "pull-malformed",
        means: "The server could not read it.",
        fix: "Send whole numbers, with durations in nanoseconds."
    },
    PriorityGroupMissing {
        id: "priority-group-missing",
        means: "It names no priority group.",
        fix: "Name one of the consumer's."
    },
    PriorityGroupUnknown {
        id: "priority-group-unknown",
        means: "It names an unknown priority group.",
        fix: "Name one of the consumer's."
    },
    PriorityOutOfRange {
        id: "priority-out-of-range",
        means: "Its priority is not 0 to 9.",
        fix: "Use 0 to 9."
    },
    NotOverflowConsumer {
        id: "not-overflow-consumer",
        means: "It has overflow options, and the consumer another policy.",
        fix: "Drop them."
    },
    NotPinnedConsumer {
        id: "not-pinned-consumer",
        means: "It has a pin id, and the consumer another policy.",
        fix: "Drop the id."
    },
    RequiredApiLevel {
        id: "required-api-level",
        means: "It needs a newer server.",
        fix: "Upgrade the server."
    },
    Other {
        id: "other",
        means: "Any other failing status.",
        fix: "Read the status and the server's log."
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::ConsumerFault(event) = event else { return Claim::Pass };
    let id = &event.id;
    let max_waiting =
        || cx.account.configs.consumer(id)?.info.config.fields().get("max_waiting")?.as_u64();
    let finding = match &event.fault {
        ConsumerFault::PullRefused { pull, code, text } => {
            let context = Some("in reply to a pull; some libraries report it as a timeout".into());
            let error = ServerError {
                code: Some(*code),
                err_code: None,
                description: text.clone(),
                context,
            };
            let editor = ConsumerEditor::new(id, cx.account);
            refused(&editor, &pull.request, *code, text, max_waiting()).server_error(error)
        }
        ConsumerFault::PullDropped { pull } => {
            dropped(id, pull).fact("limit", max_waiting()).and(symptom(pull.at, Harm::SideEffect))
        }
        _ => return Claim::Pass,
    };
    cx.report(finding.and(client_and_consumer(event)));
    Claim::Mine
}

fn refused(
    editor: &ConsumerEditor,
    pull: &PullRequest,
    code: u16,
    text: &str,
    max_waiting: Option<u64>,
) -> Finding {
    let id = &editor.id;
    let what = format!("consumer {} refused a pull", id.name);
    let entry = catalog::status(code, text).map(|entry| (entry.kind, &entry.explanation));
    let Some((StatusKind::PullRefused(refusal), entry)) = entry else {
        return Finding::error(Cause::Other, format!("{what} with status {code} {text}")).fix(
            format!(
                "look for the reason in the server's log, and at {}",
                Command::on_consumer("consumer info", id)
            ),
        );
    };
    let limit = text.rsplit(' ').next().unwrap_or_default();
    let cause = cause_of(refusal);
    let specific = match cause {
        Cause::MaxBatch => {
            over_count(editor, cause, "max_batch", "messages", pull.batch.get(), limit)
        }
        Cause::MaxBytes => {
            over_count(editor, cause, "max_bytes", "bytes", pull.max_bytes.get(), limit)
        }
        Cause::MaxWaiting => max_waiting.map(|limit| {
            Finding::error(
                cause,
                format!("{what}: its max_waiting is {limit}, and that many are open"),
            )
            .fact("limit", limit)
            .and(catalogue_advice(entry, particulars(id)))
        }),
        Cause::MaxExpires => over_time(editor, pull.expires.get(), limit),
        Cause::MessageExceedsMaxBytes => pull.max_bytes.get().map(|bytes| never_fits(id, bytes)),
        Cause::ConsumerDeleted => ordered::successor(&id.name).map(|_| ordered_deleted(id)),
        Cause::PullHeartbeatTooLarge => beats_too_rarely(id, pull),
        _ => None,
    };
    specific.unwrap_or_else(|| {
        catalogued::finding(Severity::Error, cause, &what, entry, particulars(id))
    })
}

fn particulars(id: &ConsumerId) -> Particulars<'_> {
    Particulars { stream: Some(&id.stream), consumer: Some(&id.name), edit: None }
}

fn cause_of(refusal: PullRefusal) -> Cause {
    match refusal {
        PullRefusal::MaxBatch => Cause::MaxBatch,
        PullRefusal::MaxExpires => Cause::MaxExpires,
        PullRefusal::MaxBytes => Cause::MaxBytes,
        PullRefusal::MaxWaiting => Cause::MaxWaiting,
        PullRefusal::MessageExceedsMaxBytes => Cause::MessageExceedsMaxBytes,
        PullRefusal::PushConsumer => Cause::PushConsumer,
        PullRefusal::ConsumerDeleted => Cause::ConsumerDeleted,
        PullRefusal::HeartbeatTooLarge => Cause::PullHeartbeatTooLarge,
        PullRefusal::Malformed => Cause::PullMalformed,
        PullRefusal::PriorityGroupMissing => Cause::PriorityGroupMissing,
        PullRefusal::PriorityGroupUnknown => Cause::PriorityGroupUnknown,
        PullRefusal::PriorityOutOfRange => Cause::PriorityOutOfRange,
        PullRefusal::NotOverflowConsumer => Cause::NotOverflowConsumer,
        PullRefusal::NotPinnedConsumer => Cause::NotPinnedConsumer,
        PullRefusal::RequiredApiLevel => Cause::RequiredApiLevel,
    }
}

fn over_count(
    editor: &ConsumerEditor,
    cause: Cause,
    field: &str,
    unit: &str,
    requested: Option<u64>,
    limit: &str,
) -> Option<Finding> {
    let limit: u64 = limit.parse().ok()?;
    let requested = requested.filter(|requested| *requested > limit)?;
    let summary = format!(
        "consumer {} refused a pull for {requested} {unit}; it allows {limit}",
        editor.id.name
    );
    let edit = editor.update(json!({field: requested}));
    let may_be_capped = cause == Cause::MaxBatch && editor.ceiling(field).is_none();
    let cap =
        if may_be_capped { ", up to the server's max_request_batch if it has one" } else { "" };
    Some(
        Finding::error(cause, summary)
            .fact("limit", limit)
            .fact("requested", requested)
            .fix(format!("ask for no more than {limit} {unit} per pull"))
            .fix_by(format!("or raise the limit{cap}: {edit}"), edit),
    )
}

fn over_time(editor: &ConsumerEditor, requested: Option<Duration>, limit: &str) -> Option<Finding> {
    let limit = limit.parse::<SignedDuration>().ok()?.unsigned_abs();
    let requested = requested.filter(|requested| *requested > limit)?;
    let (asked, allowed) = (spoken(requested), spoken(limit));
    let summary = format!(
        "consumer {} refused a pull that would wait {asked}; it allows {allowed}",
        editor.id.name
    );
    let seconds = requested.as_secs().saturating_add((requested.subsec_nanos() > 0).into());
    let edit = editor.update(json!({"max_expires": nanos(Duration::from_secs(seconds))}));
    Some(
        Finding::error(Cause::MaxExpires, summary)
            .fact("limit_ms", millis(limit))
            .fact("requested_ms", millis(requested))
            .fix(format!("set the fetch timeout, or the pull's expiry, to {allowed} or less"))
            .fix_by(format!("or raise the limit: {edit}"), edit),
    )
}

fn ordered_deleted(id: &ConsumerId) -> Finding {
    let summary = format!("consumer {} was deleted while a pull was waiting", id.name);
    Finding::new(Severity::Info, Cause::ConsumerDeleted, summary)
        .note("by its name it is an ordered consumer, which its library replaces without loss for as long as the stream exists")
}

fn beats_too_rarely(id: &ConsumerId, pull: &PullRequest) -> Option<Finding> {
    let heartbeat = pull.idle_heartbeat.get()?;
    let expiry = pull
        .expires
        .get()
        .map_or("no expiry".into(), |expires| format!("an expiry of only {}", spoken(expires)));
    let summary = format!(
        "consumer {} refused a pull with a heartbeat of {} and {expiry}",
        id.name,
        spoken(heartbeat)
    );
    Some(Finding::error(Cause::PullHeartbeatTooLarge, summary).fix(format!(
        "set the fetch timeout, or the pull's expiry, to more than {}, which is two heartbeats; or shorten the heartbeat",
        spoken(heartbeat.saturating_mul(2))
    )))
}

fn never_fits(id: &ConsumerId, max_bytes: u64) -> Finding {
    let summary = format!(
        "the next message of consumer {} is larger than the {max_bytes} bytes that a pull allows, so the pull got nothing",
        id.name
    );
    Finding::error(Cause::MessageExceedsMaxBytes, summary)
        .fact("requested", max_bytes)
        .note("the server does not skip it, so no pull of this size will get past it")
        .fix("set max_bytes above the largest message, counting its subject, ack subject and headers; or pull by count alone")
}

fn dropped(id: &ConsumerId, pull: &SentPull) -> Finding {
    let summary = format!(
        "consumer {} ignored a pull while it served others, as it does when max_waiting pulls are open",
        id.name
    );
    let advice = catalog::status(409, "Exceeded MaxWaiting");
    Finding::error(Cause::MaxWaiting, summary)
        .at_most(Confidence::Likely)
        .seen(pull.at, "the pull asked for heartbeats, and got none")
        .with(advice, |finding, entry| {
            finding.and(catalogue_advice(&entry.explanation, particulars(id)))
        })
}
