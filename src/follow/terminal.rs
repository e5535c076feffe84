//! A story as people read it: one line for each party, in the order in which the message goes.

use std::collections::BTreeMap;

use anstyle::Style;
use indicatif::HumanBytes;

use super::story::{
    Encoded, Fate, Outcome, Publish, Recipient, Reply, Request, RequestOutcome, Story,
};
use crate::analyzer::Severity;
use crate::report::text::{
    BOLD, DIM, GOOD, LABEL, aligned, escape, paint, safe, safe_masked, shorten, style_of,
};
use crate::time::{Time, spoken};
use crate::wire::secret::masked;

/// Of more consumers or subscriptions with one outcome, the rest are only counted.
const MOST_ALIKE: usize = 5;
const WIDEST_PARTY: usize = 48;

/// Time, party, outcome and why.
type Row = [String; 4];

pub fn render(story: &Story) -> String {
    let mut rows = vec![story.published.as_ref().map_or_else(unpublished, published)];
    rows.extend(fates(&story.fates));
    if story.fates.is_empty() {
        let why = "no stream or subscription in view takes this subject";
        rows.push(row(None, "recipients", paint(style_of(Severity::Warning), "none seen"), why));
    }
    let near = story.near_misses.iter();
    rows.extend(
        near.map(|miss| row(None, &party(&miss.recipient), paint(LABEL, "near miss"), &miss.why)),
    );
    rows.extend(story.request.iter().flat_map(|request| replies(story, request)));

    let mut lines = vec![headline(story)];
    lines.extend(aligned(&rows).into_iter().map(|line| format!("  {line}")));
    if let Some(payload) = &story.payload {
        let (label, text) = match &payload.content {
            Encoded::Text(text) => ("payload:", escape(text)),
            Encoded::Base64(text) => ("payload, in base64:", text.clone()),
        };
        lines.push(format!(
            "  {} {text}{}",
            paint(LABEL, label),
            if payload.cut { "…" } else { "" }
        ));
    }
    lines.join("\n") + "\n\n"
}

fn headline(story: &Story) -> String {
    let details = [
        story.topic.as_ref().map(|topic| format!("MQTT topic {topic}")),
        (story.protocol == Some("stan")).then(|| "NATS Streaming".to_owned()),
        story.kv_operation.as_ref().map(|operation| format!("KV-Operation {operation}")),
        story.msg_id.as_ref().map(|id| format!("Nats-Msg-Id {id}")),
        Some(HumanBytes(story.size as u64).to_string()),
    ];
    let details = Vec::from_iter(details.into_iter().flatten()).join(", ");
    format!("{} ({})", paint(BOLD, safe_masked(&story.subject)), safe_masked(&details))
}

fn published(publish: &Publish) -> Row {
    let (outcome, why) = match (publish.denied, publish.confirmed) {
        (Some(_), _) => (
            paint(style_of(Severity::Error), "denied"),
            "its permissions do not allow this subject".into(),
        ),
        (_, Some(at)) => (
            "published".into(),
            format!("the server confirmed it after {}", spoken(at - publish.time)),
        ),
        _ => ("published".into(), String::new()),
    };
    row(Some(publish.time), &publish.client.to_string(), outcome, &why)
}

fn unpublished() -> Row {
    row(
        None,
        "publisher",
        paint(DIM, "unseen"),
        "it was published before the capture, or out of its view",
    )
}

fn fates(fates: &[Fate]) -> Vec<Row> {
    let kind = |fate: &Fate| (fate.recipient.kind(), fate.verdict.outcome);
    let mut rows = Vec::new();
    let mut counts = BTreeMap::new();
    for fate in fates {
        let Fate { recipient, verdict } = fate;
        let count = counts.entry(kind(fate)).or_insert(0);
        *count += 1;
        let style = style_for(verdict.outcome);
        if *count <= MOST_ALIKE {
            let confidence = if verdict.is_inferred { " (likely)" } else { "" };
            let outcome = paint(style, format_args!("{}{confidence}", verdict.outcome));
            let sequence = verdict.sequence.map(|sequence| match verdict.outcome {
                Outcome::Duplicate => format!("of sequence {sequence}"),
                _ => format!("as sequence {sequence}"),
            });
            let why =
                sequence.into_iter().chain(Some(verdict.why.clone()).filter(|it| !it.is_empty()));
            rows.push(row(
                verdict.time,
                &party(recipient),
                outcome,
                &Vec::from_iter(why).join("; "),
            ));
        } else if *count == MOST_ALIKE + 1 {
            let more = fates.iter().filter(|other| kind(other) == kind(fate)).count() - MOST_ALIKE;
            let party =
                format!("{more} more {}{}", recipient.kind(), if more == 1 { "" } else { "s" });
            rows.push(row(None, &party, paint(style, verdict.outcome), "--format json lists them"));
        }
    }
    rows
}

fn replies(story: &Story, request: &Request) -> Vec<Row> {
    let style = match request.outcome {
        RequestOutcome::Replied => GOOD,
        RequestOutcome::Unseen => DIM,
        _ => style_of(Severity::Error),
    };
    let outcome = || paint(style, request.outcome);
    if request.replies.is_empty() || request.outcome == RequestOutcome::NoResponders {
        let at = request.replies.first().and_then(|reply| reply.received);
        return vec![row(at, "request", outcome(), &request.why)];
    }
    let told = request.replies.iter().take(MOST_ALIKE).map(|reply| {
        let Reply { client, sent, received, size, status } = reply;
        let party = client.as_ref().map_or("a responder out of view".into(), ToString::to_string);
        let status = status.map(|code| format!("status {code}, ")).unwrap_or_default();
        let arrival = match (received, &story.published) {
            (Some(at), Some(publish)) => {
                format!("; it arrived after {}", spoken(*at - publish.time))
            }
            (None, Some(_)) if request.why.is_empty() => "; the caller did not get this one".into(),
            (None, Some(_)) => format!("; {}", request.why),
            (_, None) => String::new(),
        };
        row(
            sent.or(*received),
            &party,
            outcome(),
            &format!("{status}{}{arrival}", HumanBytes(*size as u64)),
        )
    });
    let more = request.replies.len().checked_sub(MOST_ALIKE).filter(|more| *more > 0);
    told.chain(more.map(|more| row(None, &format!("{more} more"), outcome(), ""))).collect()
}

fn party(recipient: &Recipient) -> String {
    match recipient {
        Recipient::Stream { stream } => format!("stream {stream}"),
        Recipient::Consumer { consumer, .. } => format!("consumer {consumer}"),
        Recipient::Subscription { client, subscription, queue } => {
            let filter = subscription.as_ref().map(|it| format!(" on {it}")).unwrap_or_default();
            let queue = queue.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
            format!("{client}{filter}{queue}")
        }
    }
}

fn style_for(outcome: Outcome) -> Style {
    use Outcome::*;
    match outcome {
        Stored | Acked | Delivered => GOOD,
        Refused | GivenUp | Removed | Denied => style_of(Severity::Error),
        FilteredOut | NoEcho | OtherMember | Unseen => DIM,
        _ => style_of(Severity::Warning),
    }
}

/// The party and the reason hold text from the wire.
fn row(time: Option<Time>, party: &str, outcome: String, why: &str) -> Row {
    let time = time.map(|time| paint(DIM, time.of_day())).unwrap_or_default();
    [time, safe(&shorten(&masked(party), WIDEST_PARTY)), outcome, safe_masked(why)]
}
