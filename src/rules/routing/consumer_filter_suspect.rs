use std::time::Duration;

use super::facts::{about_consumer, consumer_id, example, messages, report};
use crate::prose::sampled;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, Severity};
use crate::rules::near_miss::Miss;
use crate::rules::{Claim, Rule, causes};
use crate::time::spoken;
use crate::track::event::Event;
use crate::track::latency::pattern::pattern;
use crate::track::routing::cursor::{Cursor, FormerFilters};
use crate::track::routing::event::{ConsumerFinding, FilterFault, RoutingEvent, Waiting};
use crate::wire::jetstream::info::Retention;
use crate::wire::jetstream::kv::bucket_of;
use crate::wire::subject::{Name, matches};

pub static RULE: Rule = Rule {
    id: "consumer-filter-suspect",
    about: "A consumer's filter, or a watch's key pattern, leaves out what it was probably meant to take",
    page: "Since 2.10 the server accepts any filter, and a consumer that matches nothing looks like an empty stream. A \
consumer also never goes back: what it has passed over stays behind when its filter changes. Filters are compared with \
the stream's subjects as its transform leaves them, unless it has a mirror or sources, and with the subjects of the \
latest publishes that were seen.",
    causes: Cause::DOCS,
    check,
};

causes![
    MatchesNoStreamSubject {
        id: "matches-no-stream-subject",
        means: "The filter overlaps none of the subjects that the stream stores.",
        fix: "Delete the consumer and create it with the right filter. An edit does not bring what it has passed.",
    },
    WildcardInsideToken {
        id: "wildcard-inside-token",
        means: "A `*` or `>` is only part of a token, so it stands for itself.",
        fix: "Make the wildcard a whole token, between dots.",
    },
    MatchesNoMessage {
        id: "matches-no-message",
        means: "The stream has messages, and the filter takes none of them. A notice.",
        fix: "Compare the filter with the stream's subjects.",
    },
    WidenedAfterSkip {
        id: "widened-after-skip",
        means: "An update added a subject whose messages the consumer had already passed.",
        fix: "Read them with a second consumer; on a work queue, delete this one and create it again.",
    },
    ReplacedWhileInUse {
        id: "replaced-while-in-use",
        means: "A create under an existing name replaced the filter of a client that still reads.",
        fix: "Use one durable name for each filter, or one consumer with both filters.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Some((event, cursor, ConsumerFinding::Filter(fault))) = about_consumer(event) else {
        return Claim::Pass;
    };
    let finding = match fault {
        FilterFault::Disjoint { filter, stored, is_before_transform } => {
            Some(disjoint(event, cursor, filter, stored, *is_before_transform))
        }
        FilterFault::WildcardInToken { filter } => Some(wildcard_in_token(cursor, filter)),
        FilterFault::MatchesNothing { subjects, messages } => {
            matches_nothing(event, cursor, subjects, *messages)
        }
        FilterFault::Widened { former, filter, skipped } => {
            Some(widened(event, cursor, former, filter, skipped))
        }
        FilterFault::Replaced { former, filter, by_same_client } => {
            replaced(cursor, former, filter, *by_same_client)
        }
    };
    finding.into_iter().for_each(|finding| report(cx, event, Some(cursor), finding));
    Claim::Mine
}

/// A bucket's user knows of a watch and its keys, not of a consumer and its filter.
fn filter_of(cursor: &Cursor, filter: &str) -> String {
    match bucket_of(filter) {
        Some(bucket) => format!("the key pattern {} on bucket {bucket}", key_or_subject(filter)),
        None => format!("the filter {filter} of consumer {}", cursor.name),
    }
}

fn key_or_subject(subject: &str) -> &str {
    bucket_of(subject).and_then(|_| subject.splitn(3, '.').nth(2)).unwrap_or(subject)
}

fn disjoint(
    event: &RoutingEvent,
    cursor: &Cursor,
    filter: &Name,
    stored: &[Name],
    is_before_transform: bool,
) -> Finding {
    let summary = format!(
        "the filter {filter} of consumer {} can match nothing: stream {} stores only {}",
        cursor.name,
        event.stream.name,
        sampled(stored),
    );
    // Its other filters work, and this one may be for a subject that the stream had or will have.
    let is_fed = cursor.has_delivered() || cursor.pending > 0;
    let miss = stored.iter().filter_map(|subject| Miss::of(subject, filter)).min();
    let remove = Command::on_consumer("consumer rm", &consumer_id(event, cursor));
    let severity = if is_fed { Severity::Info } else { Severity::Warning };
    Finding::new(severity, Cause::MatchesNoStreamSubject, summary)
        .fact("filter", filter)
        .with(cursor.set.as_ref(), |it, set| it.seen(set.at, format!("the server accepted it from {}", set.by)))
        .with(miss, |it, miss| it.note(miss.reason()))
        .when(is_before_transform, |it| {
            it.note("the stream's subject_transform rewrites subjects before any filter sees them")
        })
        .fix(match cursor.is_durable() {
            true => format!("delete it with {remove}, and create it with a filter within those subjects; an edit would not bring the messages that it has passed"),
            false => "subscribe with a filter within those subjects".into(),
        })
}

fn wildcard_in_token(cursor: &Cursor, filter: &Name) -> Finding {
    let summary = format!(
        "{} has matched nothing: a wildcard inside a token is an ordinary character",
        filter_of(cursor, filter)
    );
    Finding::warning(Cause::WildcardInsideToken, summary)
        .fact("filter", filter)
        .fact("bucket", bucket_of(filter))
        .fix("make the part that varies a token of its own, as in user.* for user.1, or take all and select in the client")
}

fn matches_nothing(
    event: &RoutingEvent,
    cursor: &Cursor,
    subjects: &[Name],
    count: u64,
) -> Option<Finding> {
    let filters = cursor.config()?.filters();
    let pairs =
        filters.iter().take(16).flat_map(|filter| subjects.iter().map(move |it| (filter, it)));
    let nearest = pairs.filter_map(|(filter, it)| Some((Miss::of(filter, it)?, filter, it))).min();
    let filter = nearest.map_or(filters.first(), |(_, filter, _)| Some(filter))?;
    let what = filter_of(cursor, filter);
    let finding = match nearest {
        Some((miss, _, subject)) => {
            let summary =
                format!("{what} has matched nothing, and just misses {}", key_or_subject(subject));
            Finding::info(Cause::MatchesNoMessage, summary)
                .fact("subject", subject)
                .note(miss.reason())
        }
        // A watch on a key that is yet to be written is the usual way to wait for it.
        None if bucket_of(filter).is_some() || event.stream.name.starts_with("OBJ_") => {
            return None;
        }
        None if filters.iter().take(16).any(|it| is_quiet_partition(it, subjects)) => return None,
        None => {
            let summary = format!(
                "{what} has matched none of the {} in {}",
                messages(count),
                event.stream.name
            );
            Finding::info(Cause::MatchesNoMessage, summary).when(!subjects.is_empty(), |it| {
                it.note(format!("the latest publishes went to {}", sampled(subjects)))
            })
        }
    };
    let list = Command::on_stream("stream subjects", &event.stream);
    let fix = format!("if it should have matched, compare it with what the stream holds: {list}");
    Some(finding.fact("filter", filter).fact("bucket", bucket_of(filter)).fix(fix))
}

/// Whether a filter differs from what is published only in an id, as with a consumer for each tenant.
fn is_quiet_partition(filter: &str, subjects: &[Name]) -> bool {
    let siblings = pattern(filter.as_bytes());
    !filter.starts_with('$')
        && subjects.iter().any(|it| matches(siblings.as_bytes(), it.as_bytes()))
}

fn widened(
    event: &RoutingEvent,
    cursor: &Cursor,
    former: &FormerFilters,
    filter: &Name,
    skipped: &Waiting,
) -> Finding {
    let summary = format!(
        "consumer {} now takes {filter}, but will never deliver the {} that it had already passed",
        cursor.name,
        messages(skipped.count),
    );
    let is_queue =
        event.info.as_ref().is_some_and(|it| it.info.config.retention == Retention::WorkQueue);
    let remove = Command::on_consumer("consumer rm", &consumer_id(event, cursor));
    Finding::warning(Cause::WidenedAfterSkip, summary)
        .and(example(skipped))
        .fact("subject", filter)
        .seen(former.until, format!(
            "its filter was changed from {}, when it had reached sequence {}",
            sampled(former.info.config.filters()),
            former.through,
        ))
        .fix(match is_queue {
            true => format!("delete it with {remove} and create it again; a work queue has only what is still to be done"),
            false => format!("read the old messages with a second consumer on {filter}; creating this one again would repeat all that it has acked"),
        })
}

fn replaced(
    cursor: &Cursor,
    former: &FormerFilters,
    filter: &Name,
    by_same_client: bool,
) -> Option<Finding> {
    /// Within this, two creates from one client are two parts of it starting up.
    const STARTING: Duration = Duration::from_secs(5);
    let (earlier, later, filters) =
        (former.set.as_ref()?, cursor.set.as_ref()?, cursor.config()?.filters());
    let was_used = cursor.first_delivery.as_ref().is_some_and(|first| first.at < former.until);
    let may_be_meant = by_same_client && (was_used || later.at - earlier.at > STARTING);
    let summary = format!(
        "consumer {} no longer takes {filter}: a second create under its name replaced that filter with {}",
        cursor.name,
        sampled(filters),
    );
    let severity = if may_be_meant { Severity::Info } else { Severity::Warning };
    let finding = Finding::new(severity, Cause::ReplacedWhileInUse, summary)
        .client(&earlier.by)
        .involving(&later.by)
        .when(by_same_client, |it| it.at_most(Confidence::Likely))
        .fact("filter", filters.join(","))
        .fact("previous_filter", filter)
        .seen(earlier.at, format!("{} created it for {filter}, and still reads from it", earlier.by))
        .seen(later.at, format!("{} created it again {} later, which updates it", later.by, spoken(later.at - earlier.at)))
        .fix("give each filter a durable name of its own, or list both in one consumer's filter_subjects");
    Some(finding)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_without_traffic_is_no_suspect() {
        let published = ["orders.364.paid".into()];
        for (filter, is_quiet) in [
            ("orders.1.>", true),
            ("orders.1.paid", true),
            ("orders.1.sent", false),
            ("orders.eu.>", false),
        ] {
            assert_eq!(is_quiet_partition(filter, &published), is_quiet, "{filter}");
        }
    }
}
