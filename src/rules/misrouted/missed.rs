//! Why a subscription got nothing, or not everything.

use std::time::Duration;

use super::cause::Cause;
use super::near;
use super::unheard::subscription_ended;
use super::wording::{KEEP_IN_A_STREAM, about_pattern, messages, published, subscribed};
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::Finding;
use crate::rules::near_miss::MOST_CANDIDATES;
use crate::rules::symptom::symptom;
use crate::time::spoken;
use crate::track::interest::subscriber::{Ended, Subscriber};
use crate::track::interest::unheard::Publishes;
use crate::track::servers::symptom::Harm;

/// A subscription this long after a publish, or after a disconnect, has nothing to do with it.
const UNRELATED: Duration = Duration::from_secs(600);
/// A subscription has to wait this long before its silence means anything.
const SILENCE: Duration = Duration::from_secs(5);

pub fn review(subscriber: &Subscriber, is_last: bool, cx: &Context<'_>) -> Option<Finding> {
    if !subscriber.is_applications() || cx.account.is_isolated {
        return None;
    }
    let is_silent = subscriber.received == 0 && (is_last || cx.at - subscriber.since >= SILENCE);
    let while_silent = || {
        not_delivered(subscriber)
            .or_else(|| near_traffic(subscriber, cx))
            .or_else(|| only_in_stream(subscriber, cx))
    };
    let finding = away(subscriber, cx)
        .or_else(|| limit_reached(subscriber))
        .or_else(|| is_silent.then(while_silent)?)
        .or_else(|| too_late(subscriber, cx))?;
    Some(finding.client(&subscriber.client))
}

/// The same subscription of the same application, on the connection before this one.
fn predecessor<'a>(subscriber: &'a Subscriber, cx: &Context<'a>) -> Option<&'a Subscriber> {
    let alike = cx.account.interest.subscribers.with_filter(&subscriber.subject);
    (alike.take(MOST_CANDIDATES))
        .filter(|it| {
            it.is_like(subscriber) && it.since < subscriber.since && it.until() <= subscriber.since
        })
        .max_by_key(|it| it.until())
}

fn away(subscriber: &Subscriber, cx: &Context<'_>) -> Option<Finding> {
    let before = predecessor(subscriber, cx)?;
    let (end, missed) = (before.end?, before.missed.as_ref()?);
    let (client, gap) = (&subscriber.client, subscriber.since - end.at);
    if gap > UNRELATED || missed.first > subscriber.since {
        return None;
    }
    let (did, was) = match end.why {
        Ended::Disconnected => ("disconnected", "disconnected"),
        Ended::Denied => return None,
        _ => ("ended its subscription", "between two subscriptions"),
    };
    let summary = format!(
        "{client} missed {} on {} while it was {was} for {}",
        messages(missed),
        subscriber.filter(),
        spoken(gap)
    );
    Some(
        Finding::info(Cause::SubscriberAway, summary)
            .and(symptom(end.at, (end.why == Ended::Disconnected).then_some(Harm::SideEffect)))
            .involving(&missed.client)
            .when(client.name.is_none(), |finding| {
                finding
                    .at_most(Likely)
                    .note("it has no name, and is recognised by its address and library")
            })
            .seen(end.at, format!("{} {did}", before.client))
            .and(published(missed))
            .and(subscribed(subscriber))
            .and(about_pattern(&subscriber.subject))
            .when(end.why != Ended::Disconnected, |finding| {
                finding.fix(
                    "subscribe once and keep the subscription, rather than once for each message",
                )
            })
            .fix(KEEP_IN_A_STREAM),
    )
}

/// The publishes came in one burst, of which it took as many as it had asked for.
fn limit_reached(subscriber: &Subscriber) -> Option<Finding> {
    let due = subscriber.due.as_ref().filter(|due| due.count > subscriber.received)?;
    let is_cut_short = subscriber.is(Ended::AutoUnsubscribed) && subscriber.queue.is_none();
    is_cut_short.then(|| subscription_ended(due, subscriber))?
}

fn too_late(subscriber: &Subscriber, cx: &Context<'_>) -> Option<Finding> {
    let Subscriber { client, since, received, .. } = subscriber;
    let is_just_before = |it: &&Publishes| {
        it.first < *since
            && *since - it.last < UNRELATED
            && subscriber.takes(&it.subject)
            && !subscriber.is_deaf_to(&it.client)
    };
    // A subscriber to everything is a listener, and expects nothing in particular.
    let unheard = cx
        .account
        .interest
        .unheard
        .all()
        .take(MOST_CANDIDATES)
        .filter(|_| subscriber.subject != ">");
    let raced = subscriber.raced.as_ref().filter(|it| {
        *received == 0 && subscriber.queue.is_none() && subscriber.would_show(it.last)
    });
    let (early, when) = match (unheard.filter(is_just_before).min_by_key(|it| it.first), raced) {
        (Some(early), _) => (early, format!("{} after", spoken(*since - early.first))),
        (None, Some(raced)) => (raced, "at the moment when".into()),
        (None, None) => return None,
    };
    let (filter, publisher) = (subscriber.filter(), &early.client);
    let summary = format!(
        "{client} subscribed to {filter} {when} {publisher} began to publish, and missed {}",
        messages(early)
    );
    Some(
        Finding::info(Cause::SubscribedTooLate, summary)
            .involving(publisher)
            .and(published(early))
            .and(subscribed(subscriber))
            .and(about_pattern(&subscriber.subject))
            .fix("if it should get them, subscribe and then flush, before anything publishes: until then a SUB may sit in the library's buffer")
            .fix(KEEP_IN_A_STREAM),
    )
}

fn not_delivered(subscriber: &Subscriber) -> Option<Finding> {
    let due = subscriber
        .due
        .as_ref()
        .filter(|it| subscriber.queue.is_none() && subscriber.would_show(it.last))?;
    let (client, publisher) = (&subscriber.client, &due.client);
    let summary = format!(
        "{client} subscribes to {}, and was sent none of {} that matched",
        subscriber.filter(),
        messages(due)
    );
    let (here, there) = (publisher.server_address, client.server_address);
    Some(
        Finding::info(Cause::NotDelivered, summary)
            .involving(publisher)
            .and(subscribed(subscriber))
            .and(published(due))
            .and(about_pattern(&subscriber.subject))
            .when(publisher.server.server_id != client.server.server_id, |finding| {
                finding.fix(format!("check the routes between the publisher's server at {here} and the subscriber's at {there}"))
            })
            .fix(format!("look in the server's configuration for a mapping of {}, or a `deny` for it in the subscriber's permissions; neither raises an error", due.subject)),
    )
}

fn near_traffic(subscriber: &Subscriber, cx: &Context<'_>) -> Option<Finding> {
    let flows = cx.account.interest.flows.around(&subscriber.subject, MOST_CANDIDATES);
    let slips = flows.filter_map(|flow| {
        let (subject, at) = flow.latest.as_ref().filter(|(_, at)| *at >= subscriber.since)?;
        let is_heard = flow.receivers.messages > 0 || flow.stream.is_some();
        Some((near::slip(subscriber, subject, is_heard)?, subject, *at, flow))
    });
    let (miss, subject, at, flow) = slips.min_by_key(|(miss, ..)| *miss)?;
    let publisher =
        flow.publishers.listed.first().map_or("a client that was not seen", |it| &it.client);
    subscriber.would_show(subscriber.since).then(|| {
        near::finding(miss, subscriber, subject)
            .seen(at, format!("{publisher} published to {subject}"))
    })
}

/// A plain subscription to a stream's subject gets nothing of what the stream holds.
fn only_in_stream(subscriber: &Subscriber, cx: &Context<'_>) -> Option<Finding> {
    let mut flows = cx.account.interest.flows.around(&subscriber.subject, MOST_CANDIDATES);
    let (stream, subject, at) = flows.find_map(|flow| {
        let (subject, at) = flow.latest.as_ref()?;
        let is_just_before = *at < subscriber.since && subscriber.since - *at < UNRELATED;
        (is_just_before && subscriber.takes(subject)).then_some((
            flow.stream.as_ref()?,
            subject,
            *at,
        ))
    })?;
    let (client, filter) = (&subscriber.client, subscriber.filter());
    let summary = format!(
        "{client} subscribed to {filter} after the messages went into stream {stream}, which a plain subscription does not read"
    );
    (filter != ">" && !client.speaks_mqtt).then(|| {
        Finding::info(Cause::SubscribedTooLate, summary)
            .fact("subject", subject)
            .fact("stream", stream)
            .seen(at, format!("the last message on {subject} was published"))
            .and(subscribed(subscriber))
            .and(about_pattern(&subscriber.subject))
            .fix(format!("if it should get them, read {stream} with a JetStream consumer"))
    })
}
