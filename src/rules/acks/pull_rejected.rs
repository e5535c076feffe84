use std::time::Duration;

use jiff::SignedDuration;

use super::cause;
use super::remedies::edit_command;
use crate::catalog;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, ServerError, Severity};
use crate::rules::{Claim, Rule, ordered};
use crate::time::{millis, spoken};
use crate::track::deliveries::jetstream::event::{Fault, SentPull};
use crate::track::event::Event;
use crate::track::ids::ConsumerId;
use crate::wire::jetstream::pull::PullRequest;

pub static RULE: Rule = Rule {
    id: "pull-rejected",
    about: "The server refused a pull",
    page: "A refused pull is answered with a status and no messages. Several libraries report that as a timeout, so \
it looks like an empty stream. A pull with `idle_heartbeat` that is over `max_waiting` gets no answer at all; it is \
reported when other pulls are served meanwhile. A client that deletes its own consumer is not reported.",
    causes: &[
        cause(
            "max-batch",
            "It asks for more messages than `max_batch`.",
            "Ask for fewer, or raise the limit.",
        ),
        cause(
            "max-expires",
            "It would wait longer than `max_expires`.",
            "Wait less, or raise the limit.",
        ),
        cause(
            "max-bytes",
            "It asks for more bytes than `max_bytes`.",
            "Ask for fewer, or raise the limit.",
        ),
        cause(
            "max-waiting",
            "The consumer has `max_waiting` pulls open.",
            "Keep one open pull per worker.",
        ),
        cause(
            "message-exceeds-max-bytes",
            "The next message is larger than the pull's whole `max_bytes`.",
            "Ask for more bytes than the largest message has.",
        ),
        cause(
            "push-consumer",
            "The consumer is a push consumer.",
            "Subscribe to its deliver subject.",
        ),
        cause("consumer-deleted", "The consumer was deleted under the pull.", "Create it again."),
        cause(
            "pull-heartbeat-too-large",
            "`idle_heartbeat` is over half of `expires`.",
            "Shorten the heartbeat.",
        ),
        cause(
            "pull-malformed",
            "The server could not read it.",
            "Send whole numbers, with durations in nanoseconds.",
        ),
        cause(
            "priority-group-missing",
            "It names no priority group.",
            "Name one of the consumer's.",
        ),
        cause(
            "priority-group-unknown",
            "It names an unknown priority group.",
            "Name one of the consumer's.",
        ),
        cause("priority-out-of-range", "Its priority is not 0 to 9.", "Use 0 to 9."),
        cause(
            "not-overflow-consumer",
            "It has overflow options, and the consumer another policy.",
            "Drop them.",
        ),
        cause(
            "not-pinned-consumer",
            "It has a pin id, and the consumer another policy.",
            "Drop the id.",
        ),
        cause("required-api-level", "It needs a newer server.", "Upgrade the server."),
        cause("other", "Any other failing status.", "Read the status and the server's log."),
    ],
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Supply(event) = event else { return Claim::Pass };
    let id = &event.id;
    let finding = match &event.fault {
        Fault::PullRefused { pull, code, text } => {
            let context = Some("in reply to a pull; some libraries report it as a timeout".into());
            let error = ServerError {
                code: Some(*code),
                err_code: None,
                description: text.clone(),
                context,
            };
            refused(id, &pull.request, *code, text).server_error(error)
        }
        Fault::PullDropped { pull } => dropped(id, pull),
        _ => return Claim::Pass,
    };
    cx.report(finding.naming(Some(&id.stream), Some(&id.name)).of_supply(event));
    Claim::Mine
}

fn refused(id: &ConsumerId, pull: &PullRequest, code: u16, text: &str) -> Finding {
    let what = format!("consumer {} refused a pull", id.name);
    let is_listed = |name: &str| RULE.causes.iter().any(|cause| cause.id == name);
    let entry = catalog::status(code, text).map(|entry| &entry.explanation);
    let Some(entry) = entry.filter(|entry| is_listed(&entry.name)) else {
        return Finding::error("other", format!("{what} with status {code} {text}"))
            .fix("look for the reason in the server's log, and at `nats consumer info <stream> <consumer>`");
    };
    let limit = text.rsplit(' ').next().unwrap_or_default();
    let specific = match entry.name.as_str() {
        "max-batch" => over_count(id, "max-batch", "messages", pull.batch.get(), limit),
        "max-bytes" => over_count(id, "max-bytes", "bytes", pull.max_bytes.get(), limit),
        "max-expires" => over_time(id, pull.expires.get(), limit),
        "message-exceeds-max-bytes" => pull.max_bytes.get().map(|bytes| never_fits(id, bytes)),
        "consumer-deleted" => ordered::successor(&id.name).map(|_| ordered_deleted(id)),
        "pull-heartbeat-too-large" => beats_too_rarely(id, pull),
        _ => None,
    };
    specific.unwrap_or_else(|| Finding::explained(Severity::Error, &what, entry))
}

fn over_count(
    id: &ConsumerId,
    cause: &'static str,
    unit: &str,
    requested: Option<u64>,
    limit: &str,
) -> Option<Finding> {
    let limit: u64 = limit.parse().ok()?;
    let requested = requested.filter(|requested| *requested > limit)?;
    let summary =
        format!("consumer {} refused a pull for {requested} {unit}; it allows {limit}", id.name);
    let command = edit_command(id, &cause.replace("max-", "--max-pull-"), &requested.to_string());
    Some(
        Finding::error(cause, summary)
            .fact("limit", limit)
            .fact("requested", requested)
            .fix(format!("ask for no more than {limit} {unit} per pull"))
            .fix(format!("or raise the limit: {command}")),
    )
}

fn over_time(id: &ConsumerId, requested: Option<Duration>, limit: &str) -> Option<Finding> {
    let limit = limit.parse::<SignedDuration>().ok()?.unsigned_abs();
    let requested = requested.filter(|requested| *requested > limit)?;
    let (asked, allowed) = (spoken(requested), spoken(limit));
    let summary =
        format!("consumer {} refused a pull that would wait {asked}; it allows {allowed}", id.name);
    let seconds = format!("{}s", requested.as_secs_f64().ceil());
    Some(
        Finding::error("max-expires", summary)
            .fact("limit_ms", millis(limit))
            .fact("requested_ms", millis(requested))
            .fix(format!("set the fetch timeout, or the pull's expiry, to {allowed} or less"))
            .fix(format!(
                "or raise the limit: {}",
                edit_command(id, "--max-pull-expire", &seconds)
            )),
    )
}

fn ordered_deleted(id: &ConsumerId) -> Finding {
    let summary = format!("consumer {} was deleted while a pull was waiting", id.name);
    Finding::new(Severity::Info, "consumer-deleted", summary)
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
    Some(Finding::error("pull-heartbeat-too-large", summary).fix(format!(
        "set the fetch timeout, or the pull's expiry, to more than {}, which is two heartbeats; or shorten the heartbeat",
        spoken(heartbeat.saturating_mul(2))
    )))
}

fn never_fits(id: &ConsumerId, max_bytes: u64) -> Finding {
    let summary = format!(
        "the next message of consumer {} is larger than the {max_bytes} bytes that a pull allows, so the pull got nothing",
        id.name
    );
    Finding::error("message-exceeds-max-bytes", summary)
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
    Finding::error("max-waiting", summary)
        .at_most(Confidence::Likely)
        .seen(pull.at, "the pull asked for heartbeats, and got none")
        .with(advice, |finding, entry| finding.advised(&entry.explanation))
}
