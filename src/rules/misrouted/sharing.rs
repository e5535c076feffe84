//! Subscriptions that get the same messages, or share them, against what was probably meant.

use std::ptr;

use super::cause::Cause;
use super::wording::{about_pattern, messages, subscribed, subscription_line};
use crate::rules::context::{Context, SETTLING};
use crate::rules::finding::Finding;
use crate::track::interest::subscriber::{Listing, Subscriber};

/// How many other subscriptions are compared with one.
const MOST_PEERS: usize = 64;
/// By chance, a member gets none of this many messages for each member once in 500 million times.
const FAIR_SHARE: u64 = 20;

pub fn review(subscriber: &Subscriber, cx: &Context<'_>) -> Option<Finding> {
    let finding = discovery_in_queue_group(subscriber).or_else(|| {
        is_comparable(subscriber).then_some(())?;
        let peers = peers(subscriber, cx);
        let pair = |with: fn(&Subscriber, &Subscriber) -> Option<Finding>| {
            let finding =
                |peer: &&Subscriber| Some(with(subscriber, peer)?.involving(&peer.client));
            peers.iter().filter(|it| it.received > 0 && subscriber.received > 0).find_map(finding)
        };
        pair(overlapping)
            .or_else(|| pair(queue_group_shared))
            .or_else(|| pair(replicas))
            .or_else(|| idle_member(subscriber, &peers))
    })?;
    Some(finding.client(&subscriber.client))
}

/// The others that took a subject which this one received or was due, at the time when it did.
fn peers<'a>(subscriber: &'a Subscriber, cx: &Context<'a>) -> Vec<&'a Subscriber> {
    let received = subscriber.receipts.as_ref().map(|it| (&it.subject, it.first, it.last));
    let due = subscriber.due.as_ref().map(|it| (&it.subject, it.first, it.last));
    let Some((subject, from, to)) = received.or(due) else { return Vec::new() };
    let matching = cx.account.interest.subscribers.matching(subject).take(MOST_PEERS);
    // In a hand-over, the old subscription and the new overlap for a moment.
    let coexists = |it: &Subscriber| {
        it.since.max(subscriber.since) + SETTLING
            < it.end
                .into_iter()
                .chain(subscriber.end)
                .map(|end| end.at)
                .min()
                .unwrap_or(crate::time::Time::MAX)
    };
    matching
        .filter(|it| {
            !ptr::eq(*it, subscriber) && is_comparable(it) && it.was_open(from, to) && coexists(it)
        })
        .collect()
}

/// All here turns on queue groups, so those must be known.
fn is_comparable(subscriber: &Subscriber) -> bool {
    subscriber.is_applications() && subscriber.listing != Some(Listing::SubjectOnly)
}

fn share_a_group(one: &Subscriber, other: &Subscriber) -> bool {
    one.queue.is_some() && one.queue == other.queue
}

/// Whether each received something in a period in which the other did.
fn received_together(one: &Subscriber, other: &Subscriber) -> bool {
    let periods = one.receipts.as_ref().zip(other.receipts.as_ref());
    periods.is_some_and(|(a, b)| a.first <= b.last + SETTLING && b.first <= a.last + SETTLING)
}

/// The older first, so that a pair reads the same from either side.
fn in_order<'a>(one: &'a Subscriber, other: &'a Subscriber) -> (&'a Subscriber, &'a Subscriber) {
    let key = |it: &'a Subscriber| (it.since, it.client.connection, &it.sid);
    if key(one) <= key(other) { (one, other) } else { (other, one) }
}

fn overlapping(one: &Subscriber, other: &Subscriber) -> Option<Finding> {
    let (client, subject) = (&one.client, &one.receipts.as_ref()?.subject);
    if client.connection != other.client.connection
        || client.speaks_mqtt
        || share_a_group(one, other)
        || !received_together(one, other)
    {
        return None;
    }
    let (older, newer) = in_order(one, other);
    let (how, fix) = match older.subject == newer.subject {
        true => (
            "it has subscribed to it more than once".into(),
            "subscribe once, and not in a reconnect handler or a loop: libraries restore subscriptions by themselves",
        ),
        false => (
            format!("both {} and {} take it", older.subject, newer.subject),
            "make the subjects disjoint, or put both subscriptions in one queue group",
        ),
    };
    Some(
        Finding::info(
            Cause::OverlappingSubscriptions,
            format!("{client} gets each message on {subject} twice or more: {how}"),
        )
        .fact("subject", subject)
        .fact("other_subscription", &older.subject)
        .and(subscription_line(older))
        .and(subscribed(newer))
        .about(format!(
            "{} {}",
            stem(&client.application()),
            older.subject.split('.').next().unwrap_or_default()
        ))
        .fix(format!("unless two handlers are meant, {fix}")),
    )
}

fn replicas(one: &Subscriber, other: &Subscriber) -> Option<Finding> {
    let application = stem(one.client.name.as_ref()?);
    if one.client.connection == other.client.connection
        || one.client.speaks_mqtt
        || one.subject != other.subject
        || application != stem(other.client.name.as_ref()?)
        || share_a_group(one, other)
        || !received_together(one, other)
    {
        return None;
    }
    let (older, newer) = in_order(one, other);
    let why = match (&older.queue, &newer.queue) {
        (None, None) => "they are in no queue group".into(),
        (Some(a), Some(b)) => format!("their queue groups differ, {a} and {b}"),
        _ => "only one of them is in a queue group".into(),
    };
    let summary = format!(
        "several instances of {application} each get the same messages on {}: {why}",
        one.subject
    );
    Some(
        Finding::info(Cause::ReplicasWithoutQueueGroup, summary)
            .fact("subject", &one.receipts.as_ref()?.subject)
            .fact("client_name", &one.client.name)
            .and(subscription_line(older))
            .and(subscribed(newer))
            .about(application)
            .fix("if each message is to be handled once, subscribe in a queue group with the same name in every instance"),
    )
}

fn queue_group_shared(one: &Subscriber, other: &Subscriber) -> Option<Finding> {
    let (older, newer) = in_order(one, other);
    let (a, b) = (older.client.name.as_ref()?, newer.client.name.as_ref()?);
    let (queue, subject) = (one.queue.as_ref()?, &one.receipts.as_ref()?.subject);
    let summary = format!(
        "{a} and {b} are both in queue group {queue}, so each gets only a part of {subject}"
    );
    (share_a_group(one, other) && stem(a) != stem(b)).then(|| {
        Finding::info(Cause::QueueGroupShared, summary)
            .fact("subject", subject)
            .and(subscription_line(older))
            .and(subscribed(newer))
            .about(queue.as_str())
            .fix("if they are different applications and each needs every message, give each its own queue group")
    })
}

fn idle_member(idle: &Subscriber, peers: &[&Subscriber]) -> Option<Finding> {
    let (due, queue) = (idle.due.as_ref()?, idle.queue.as_ref()?);
    let members = || peers.iter().filter(|it| share_a_group(idle, it));
    let busiest = members().max_by_key(|it| it.received)?;
    // Members that were not seen show in how small a share the busiest got.
    let is_beyond_chance =
        due.count >= FAIR_SHARE * (members().count() as u64 + 1) && busiest.received >= FAIR_SHARE;
    let summary = format!(
        "{} got none of {} that went to its queue group {queue}",
        idle.client,
        messages(due)
    );
    (idle.received == 0 && is_beyond_chance && idle.would_show(due.last)).then(|| {
        Finding::info(Cause::QueueMemberIdle, summary)
            .involving(&busiest.client)
            .fact("subject", &due.subject)
            .and(subscribed(idle))
            .and(subscription_line(busiest))
            .and(about_pattern(&idle.subject))
            .note("a server chooses among members at random, but prefers those of its own cluster to any behind a leaf node link or a gateway")
            .fix("connect all members to the publisher's cluster, and check that their permissions allow the subject")
    })
}

fn discovery_in_queue_group(subscriber: &Subscriber) -> Option<Finding> {
    let Subscriber { client, subject, queue, since, .. } = subscriber;
    // With a service's id as a fourth token, there is only one to answer anyway.
    let ["$SRV", "PING" | "INFO" | "STATS", ref name @ ..] = Vec::from_iter(subject.split('.'))[..]
    else {
        return None;
    };
    let queue = queue.as_ref().filter(|_| name.len() <= 1)?;
    let summary = format!(
        "{client} subscribes to {subject} in queue group {queue}, so discovery finds only one service of that group"
    );
    Some(
        Finding::warning(Cause::DiscoveryInQueueGroup, summary)
            .fact("subject", subject)
            .fact("queue", queue)
            .about(queue.as_str())
            .seen(*since, format!("{client} subscribed to {subject} in queue group {queue}"))
            .fix("subscribe to the $SRV subjects without a queue group, and keep it for the endpoints"),
    )
}

/// A client's name without what tells instances apart: `worker-2`, `workerB`, `api-7d9f8-xkcdq`.
fn stem(name: &str) -> &str {
    let is_separator = |c: char| !c.is_alphanumeric();
    let mut end = 0;
    for word in name.split_inclusive(is_separator) {
        let letters = word.trim_end_matches(is_separator);
        if end > 0 && (letters.len() == 1 || letters.contains(|c: char| c.is_ascii_digit())) {
            break;
        }
        end += word.len();
    }
    let stem = name[..end].trim_end_matches(|c: char| !c.is_alphabetic());
    let unlettered = stem.strip_suffix(|c: char| c.is_ascii_uppercase());
    let stem = unlettered.filter(|it| it.ends_with(char::is_lowercase)).unwrap_or(stem);
    if stem.is_empty() { name } else { stem }
}

#[cfg(test)]
mod tests {
    #[test]
    fn instances_have_one_stem() {
        for name in
            ["order-api", "order-api-2", "order-api_b", "order-apiB", "order-api-7d9f8-xkcdq"]
        {
            assert_eq!(super::stem(name), "order-api");
        }
        assert_eq!(super::stem("worker12"), "worker");
    }
}
