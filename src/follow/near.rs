//! Streams and subscriptions that a message only just missed.

use super::inquiry::Inquiry;
use super::story::{Fate, NearMiss, Outcome, Recipient};
use super::streams::is_made_after;
use super::subscriptions::recipient;
use crate::rules::near_miss::{MOST_CANDIDATES, Miss};
use crate::track::base::ids::Realm;

const MOST: usize = 3;

pub fn misses(inquiry: &Inquiry<'_>, fates: &[Fate]) -> Vec<NearMiss> {
    let (record, subject) = (inquiry.record, inquiry.record.content.subject.as_str());
    let Some(account) = inquiry.account() else { return Vec::new() };
    let has = |outcome| fates.iter().any(|fate| fate.verdict.outcome == outcome);
    let has_arrived = has(Outcome::Stored) || has(Outcome::Delivered);
    let mut misses = Vec::new();

    // Beside a message that has arrived, a subscription with other traffic has no want of it.
    let subscribers = account.interest.subscribers.all().take(MOST_CANDIDATES);
    let wanting =
        subscribers.filter(|it| it.is_applications() && (!has_arrived || it.received == 0));
    for subscriber in wanting.filter(|it| it.was_open(record.at, record.at) && !it.takes(subject)) {
        if let Some(miss) = Miss::of(&subscriber.subject, subject) {
            misses.push((
                Some(miss),
                NearMiss { recipient: recipient(subscriber), why: miss.reason().into() },
            ));
        }
    }

    let has_stream = fates.iter().any(|fate| matches!(fate.recipient, Recipient::Stream { .. }));
    for known in
        account.configs.streams_in(&Realm::OWN).take(if has_stream { 0 } else { MOST_CANDIDATES })
    {
        let config = &known.info.config;
        let nearest =
            config.subjects.iter().filter_map(|it| Some((Miss::of(it, subject)?, it))).min();
        let (miss, why) = match nearest {
            _ if config.takes(subject.as_bytes()) && is_made_after(known, record.at) => {
                (None, "it takes this subject, but was made after the publish".into())
            }
            _ if config.takes(subject.as_bytes()) => continue,
            Some((miss, filter)) => (Some(miss), format!("it takes {filter}; {}", miss.reason())),
            None => continue,
        };
        misses.push((
            miss,
            NearMiss { recipient: Recipient::Stream { stream: config.name.clone() }, why },
        ));
    }
    misses.sort_by_key(|(miss, _)| *miss);
    misses.into_iter().take(MOST).map(|(_, miss)| miss).collect()
}
