//! Why publishes reached nobody.

use std::time::Duration;

use super::cause::Cause;
use super::near;
use super::wording::{KEEP_IN_A_STREAM, about_pattern, published, say_once, subscribed};
use crate::rules::context::Context;
use crate::rules::finding::Confidence::{Likely, Possible};
use crate::rules::finding::Finding;
use crate::rules::near_miss::{MOST_CANDIDATES, Miss, nearest};
use crate::time::{Time, spoken};
use crate::track::base::ids::Realm;
use crate::track::base::lookup::{Lookup, Question};
use crate::track::interest::subscriber::{Ended, Subscriber};
use crate::track::interest::unheard::Publishes;
use crate::track::interest::waiting::Waiting;
use crate::wire::subject::has_wildcard;

/// How long a subscriber is given to turn up, or to come back, which says more than its absence.
const PATIENCE: Duration = Duration::from_secs(10);

/// `None` also when the verdict is put off.
pub fn check(
    publishes: &Publishes,
    elsewhere: Option<&Waiting>,
    cx: &mut Context<'_>,
) -> Option<Finding> {
    if cx.account.is_isolated {
        return None;
    }
    // An MQTT port does not say which server it belongs to.
    let is_placed = |it: &&Waiting| {
        it.client.system == publishes.client.system
            || !(it.client.speaks_mqtt || publishes.client.speaks_mqtt)
    };
    let elsewhere = elsewhere.filter(is_placed);
    let at_once = no_echo(publishes, cx)
        .or_else(|| elsewhere.map(|waiting| out_of_reach(publishes, waiting)))
        .or_else(|| {
            near_subscription(publishes, cx).filter(|_| matching(publishes, cx).next().is_none())
        });
    if let Some(finding) = at_once {
        return Some(finding.client(&publishes.client));
    }
    let publishes = publishes.clone();
    cx.after(PATIENCE, move |cx| {
        let (client, questions) = (publishes.client.clone(), vec![Question::StreamList]);
        cx.look_up(&client, &Realm::OWN, questions, move |cx, lookup| {
            let so_far = cx.account.interest.unheard.get(&publishes.subject).unwrap_or(&publishes);
            if let Some(finding) = in_the_end(so_far, lookup, cx) {
                say_once(finding.client(&so_far.client), cx);
            }
        });
    });
    None
}

fn matching<'a>(
    publishes: &'a Publishes,
    cx: &Context<'a>,
) -> impl Iterator<Item = &'a Subscriber> + use<'a> {
    cx.account.interest.subscribers.matching(&publishes.subject).take(MOST_CANDIDATES)
}

fn in_the_end(publishes: &Publishes, lookup: &Lookup, cx: &Context<'_>) -> Option<Finding> {
    let Publishes { subject, first, .. } = publishes;
    let is_stored = cx.account.configs.stream_taking(&Realm::OWN, subject.as_bytes()).is_some()
        || cx.account.interest.flows.of(subject).is_some_and(|flow| flow.stream.is_some());
    // A subscription that came later has its own finding, and so has one that was denied.
    if is_stored
        || matching(publishes, cx)
            .any(|it| it.since > *first || it.end.is_none() || it.is(Ended::Denied))
    {
        return None;
    }
    match matching(publishes, cx).max_by_key(|it| it.until()) {
        Some(gone) => subscription_ended(publishes, gone),
        None => near_subscription(publishes, cx)
            .or_else(|| near_stream(publishes, cx))
            .or_else(|| Some(nobody_listened(publishes, lookup))),
    }
}

fn no_echo(publishes: &Publishes, cx: &Context<'_>) -> Option<Finding> {
    let Publishes { client, subject, first, last, .. } = publishes;
    let own =
        matching(publishes, cx).find(|it| it.is_deaf_to(client) && it.was_open(*first, *last))?;
    let summary =
        format!("{client} does not get its own messages on {subject}, and nobody else was seen to");
    Some(
        Finding::info(Cause::NoEcho, summary)
            .and(subscribed(own))
            .and(published(publishes))
            .and(about_pattern(&own.subject))
            .note("its CONNECT turned `echo` off")
            .fix(
                "if it should get them, drop the no-echo option, or publish on a second connection",
            ),
    )
}

fn out_of_reach(publishes: &Publishes, waiting: &Waiting) -> Finding {
    let (publisher, subject, subscriber) = (&publishes.client, &publishes.subject, &waiting.client);
    let finding = match (publisher.shown_account(), subscriber.shown_account()) {
        _ if publisher.system != subscriber.system => {
            let (here, there) = (publisher.server_address, subscriber.server_address);
            Finding::info(Cause::OtherServer, format!("{publisher} publishes {subject} to server {here}, and {subscriber} waits for it on {there}"))
                .at_most(Likely)
                .note("nothing shows the two servers to be connected")
                .fix("if it should get them, give both clients the same URL, or join the servers by routes or a leaf node link")
        }
        (Some(here), Some(there)) => {
            Finding::info(Cause::OtherAccount, format!("{publisher} publishes {subject} in account {here}, and {subscriber} waits for it in account {there}"))
                .fix(format!("if it should get them, log both in to one account, or export the subject from {here} and import it into {there}"))
        }
        _ => {
            Finding::info(Cause::OtherAccount, format!("{publisher} publishes {subject}, and {subscriber} waits for it under another login"))
                .at_most(Likely)
                .note("the server names no accounts, but would have delivered within one")
                .fix("if it should get them, put both users in one account, or add both an export and an import")
        }
    };
    finding
        .witnessed_by(subscriber)
        .fact("publisher_account", &publisher.account)
        .fact("subscriber_account", &subscriber.account)
        .fact("publisher_account_name", &publisher.account_name)
        .fact("subscriber_account_name", &subscriber.account_name)
        .fact("subscription", &waiting.subject)
        .fact("subscriber", &subscriber.name)
        .seen(
            waiting.since,
            format!("{subscriber} subscribed to {}, and has received nothing", waiting.subject),
        )
        .and(published(publishes))
        .and(about_pattern(&waiting.subject))
}

fn near_subscription(publishes: &Publishes, cx: &Context<'_>) -> Option<Finding> {
    let latest = cx.account.interest.subscribers.all().take(MOST_CANDIDATES);
    let open = latest.filter(|it| it.was_open(publishes.first, publishes.last));
    let slips = open.filter_map(|it| Some((near::slip(it, &publishes.subject, false)?, it)));
    let (miss, subscriber) = slips.min_by_key(|(miss, it)| (it.received > 0, *miss))?;
    Some(
        near::finding(miss, subscriber, &publishes.subject)
            .involving(&subscriber.client)
            .and(published(publishes))
            .note("no subscriber was seen to get them"),
    )
}

fn near_stream(publishes: &Publishes, cx: &Context<'_>) -> Option<Finding> {
    let subject = &publishes.subject;
    let streams = cx.account.configs.streams_in(&Realm::OWN).map(|known| &known.info.config);
    let filters =
        streams.flat_map(|it| it.subjects.iter().map(|filter| (filter.as_str(), &it.name)));
    let (miss, filter, stream) = nearest(subject, filters)?;
    let summary = format!(
        "stream {stream} takes {filter} and not {subject}, which reaches nobody: {}",
        miss.reason()
    );
    Some(
        Finding::info(near::cause_of(miss), summary)
            .fact("stream", stream)
            .fact("nearest_subject", filter)
            .and(published(publishes))
            .and(about_pattern(subject))
            .fix(format!(
                "if {stream} should keep these, correct the subject or add it to the stream's"
            ))
            .fix("publish with the JetStream API, which reports a message that no stream takes"),
    )
}

pub fn subscription_ended(publishes: &Publishes, gone: &Subscriber) -> Option<Finding> {
    let (client, end) = (&gone.client, gone.end?);
    let (ended_by, did, fix) = match end.why {
        Ended::Unsubscribed => (
            "unsubscribe",
            "unsubscribed".into(),
            "keep the subscription: some libraries end it when its handle is dropped, or its loop or context ends",
        ),
        Ended::AutoUnsubscribed => (
            "max-messages",
            format!("reached its limit of {}", gone.received),
            "subscribe without a maximum number of messages",
        ),
        Ended::Disconnected => (
            "disconnect",
            "disconnected".into(),
            "keep the process and its connection alive: subscribing does not block",
        ),
        Ended::Denied => return None,
    };
    let lifetime = match gone.since {
        Time::MIN => String::new(),
        since => format!(", {} after subscribing", spoken(end.at - since)),
    };
    let summary = format!("messages on {} went on after {client} {did}", publishes.subject);
    Some(
        Finding::info(Cause::SubscriptionEnded, summary)
            .involving(client)
            .fact("ended_by", ended_by)
            .and(subscribed(gone))
            .seen(end.at, format!("it {did}{lifetime}"))
            .and(published(publishes))
            .and(about_pattern(&gone.subject))
            .fix(format!("if {client} should get them, {fix}"))
            .when(end.why == Ended::Disconnected, |finding| finding.fix(KEEP_IN_A_STREAM)),
    )
}

fn nobody_listened(publishes: &Publishes, lookup: &Lookup) -> Finding {
    let Publishes { client, subject, .. } = publishes;
    if has_wildcard(subject.as_bytes()) {
        let summary = format!(
            "{client} publishes to {subject}, which reaches nobody: {}",
            Miss::WildcardPublished.reason()
        );
        return Finding::info(Cause::WildcardInPublish, summary)
            .and(published(publishes))
            .and(about_pattern(subject))
            .fix("publish to each subject by name");
    }
    let may_have_streams = client.server.jetstream || client.server.version.is_none();
    let unseen = match may_have_streams && lookup.missing.is_some() {
        true => {
            "a subscriber on a connection that was not seen may have got them, or a stream whose configuration was not"
        }
        false => "a subscriber on a connection that was not seen may have got them",
    };
    // A publisher that nobody is seen to hear usually has many subjects.
    let root = subject.split('.').next().unwrap_or_default();
    Finding::info(Cause::NobodyListened, format!("nobody was seen to receive what {client} publishes to {subject}"))
        .and(published(publishes))
        .and(about_pattern(root))
        .note(unseen)
        .fix("if somebody should, compare its subject, account and server with the publisher's, and start it first")
}

pub fn space_in_subject(publishes: &Publishes, reply: &str) -> Option<Finding> {
    const SAYS_SO: [&str; 6] = ["repl", "resp", "result", "inbox", "answer", "callback"];
    if SAYS_SO.iter().any(|word| reply.to_lowercase().contains(word)) {
        return None;
    }
    let Publishes { client, subject, .. } = publishes;
    let summary = format!(
        "{client} seems to publish to \"{subject} {reply}\", which the server reads as subject {subject} and reply subject {reply}"
    );
    Some(Finding::info(Cause::SpaceInSubject, summary)
        .at_most(Possible)
        .client(client)
        .and(published(publishes))
        .fact("reply", reply)
        .and(about_pattern(subject))
        .note(format!("{reply} is no inbox, and nobody was seen to subscribe or publish to it"))
        .fix("replace white space in the subject's tokens; if this is a request, subscribe to its reply subject first"))
}
