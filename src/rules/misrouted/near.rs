//! A subject and a filter that were probably meant to match.

use super::cause::Cause;
use super::wording::{about_pattern, subscribed};
use crate::rules::finding::Finding;
use crate::rules::near_miss::Miss;
use crate::track::interest::subscriber::Subscriber;
use crate::wire::subject::has_wildcard;

/// How a subscription misses a subject, if that may be a mistake. `is_heard` says that the subject
/// reaches somebody else, which makes it take more to think so.
pub fn slip(subscriber: &Subscriber, subject: &str, is_heard: bool) -> Option<Miss> {
    if !subscriber.is_applications() || subscriber.takes(subject) {
        return None;
    }
    let miss = Miss::of(&subscriber.subject, subject)?;
    let has_wildcard = has_wildcard(subscriber.subject.as_bytes());
    let is_suspect = match miss {
        Miss::TooShort | Miss::TooLong if has_wildcard => !is_heard,
        Miss::TooShort | Miss::TooLong | Miss::Prefix => !is_heard && subscriber.received == 0,
        _ => true,
    };
    is_suspect.then_some(miss)
}

pub fn finding(miss: Miss, subscriber: &Subscriber, subject: &str) -> Finding {
    let (client, filter) = (&subscriber.client, subscriber.filter());
    let summary = format!(
        "{client} subscribes to {filter}, which does not take {subject}: {}",
        miss.reason()
    );
    // Whichever side it is noticed from, a subscription is one object.
    let object = if miss == Miss::WildcardPublished { subject } else { &subscriber.subject };
    Finding::info(cause_of(miss), summary)
        .fact("subject", subject)
        .and(subscribed(subscriber))
        .and(about_pattern(object))
        .when(client.speaks_mqtt, |finding| {
            finding.note(format!(
                "to the server, that topic filter is the subject {}",
                subscriber.subject
            ))
        })
        .fix(fix(miss, subscriber, subject))
}

pub fn cause_of(miss: Miss) -> Cause {
    match miss {
        Miss::StarIsOneToken | Miss::TooShort | Miss::TooLong => Cause::WildcardTooNarrow,
        Miss::WildcardPublished => Cause::WildcardInPublish,
        _ => Cause::SubjectNearMiss,
    }
}

fn fix(miss: Miss, subscriber: &Subscriber, subject: &str) -> String {
    let filter = subscriber.subject.as_str();
    let advice = match miss {
        Miss::WildcardPublished => {
            "publish to each subject by name, or to one more that all of them subscribe to".into()
        }
        _ if subscriber.client.speaks_mqtt => {
            format!("subscribe to {}, or change the publisher", subject.replace('.', "/"))
        }
        Miss::StarIsOneToken => format!("subscribe to {}> instead", filter.trim_end_matches('*')),
        Miss::TooShort => {
            format!("subscribe to {subject} as well; a wildcard stands for at least one token")
        }
        Miss::TooLong if !has_wildcard(filter.as_bytes()) => {
            format!("subscribe to {filter}.> as well; a subject does not include those below it")
        }
        Miss::TooLong => format!("subscribe to {filter}.> as well"),
        _ => format!(
            "subscribe to a filter that takes {subject}, or correct the publisher's subject"
        ),
    };
    format!("if {} should get these, {advice}", subscriber.client)
}
