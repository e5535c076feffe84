//! Which subscriptions got a message, and why the others did not.

use std::fmt;
use std::time::Duration;

use super::inquiry::{Inquiry, RACE};
use super::story::{Fate, Outcome, Recipient, Verdict};
use crate::analyzer::Client;

use crate::track::base::coverage::Direction;
use crate::track::interest::subscriber::{End, Ended, Subscriber};
use crate::track::stories::passing::TRANSIT;
use crate::track::stories::record::Receipt;
use crate::wire::Side;

/// How long a server lets a reader hold it up, by default, with a margin.
const WRITE_DEADLINE: Duration = Duration::from_secs(15);
/// From a SUB until every server of a cluster knows of it.
const SUBSCRIBING: Duration = Duration::from_millis(10);

/// How a subscriber's account stands to the message's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Same,
    Other,
    /// The server names no accounts, and nothing has shown the two to be one.
    Unknown,
}

struct Candidate<'a> {
    subscriber: &'a Subscriber,
    standing: Standing,
    receipt: Option<&'a Receipt>,
}

/// Those who got it come first.
pub fn fates(inquiry: &Inquiry<'_>) -> Vec<Fate> {
    let Inquiry { record, accounts, home, .. } = *inquiry;
    let mut matching = Vec::new();
    for (id, account) in accounts {
        let subscribers = account.interest.subscribers.matching(&record.content.subject);
        matching.extend(subscribers.map(|it| (it, *id == home)));
    }
    matching.sort_by_key(|(it, _)| (it.since, it.client.connection));

    let mut unclaimed: Vec<_> = record.receipts.iter().collect();
    let candidates = matching.iter().filter_map(|(subscriber, is_home)| {
        let receipt = record.receipts.iter().find(|receipt| is_for(receipt, subscriber));
        unclaimed.retain(|receipt| !is_for(receipt, subscriber));
        let standing =
            standing(inquiry, &subscriber.client, *is_home).or(receipt.map(|_| Standing::Other))?;
        // Its subject is only a guess from what it got.
        (receipt.is_some() || !subscriber.is_inferred).then_some(Candidate {
            subscriber,
            standing,
            receipt,
        })
    });
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by_key(|it| it.receipt.is_none());

    let unlisted = unclaimed.into_iter().map(|receipt| {
        let (subscription, queue) = (receipt.filter.clone(), receipt.queue.clone());
        delivered(inquiry, receipt).of(Recipient::Subscription {
            client: receipt.client.clone(),
            subscription,
            queue,
        })
    });
    let listed = candidates.iter().map(|candidate| {
        let verdict = match candidate.receipt {
            Some(receipt) => delivered(inquiry, receipt),
            None => missed(inquiry, candidate, &candidates),
        };
        verdict.of(recipient(candidate.subscriber))
    });
    unlisted.chain(listed).collect()
}

pub fn recipient(subscriber: &Subscriber) -> Recipient {
    Recipient::Subscription {
        client: subscriber.client.clone(),
        subscription: (!subscriber.is_inferred).then(|| subscriber.filter().into()),
        queue: subscriber.queue.clone(),
    }
}

fn is_for(receipt: &Receipt, subscriber: &Subscriber) -> bool {
    let was_open = subscriber.since <= receipt.at
        && subscriber.end.is_none_or(|end| receipt.at <= end.at + RACE);
    receipt.client.connection == subscriber.client.connection
        && if receipt.sid.is_empty() {
            was_open
        } else {
            receipt.sid == subscriber.sid && subscriber.since <= receipt.at
        }
}

/// `None` for a client of an unrelated server.
fn standing(inquiry: &Inquiry<'_>, subscriber: &Client, is_home: bool) -> Option<Standing> {
    if is_home {
        return Some(Standing::Same);
    }
    let witness = inquiry.record.witness()?;
    match (&witness.account, &subscriber.account) {
        _ if witness.system != subscriber.system => None,
        (Some(own), Some(other)) if own != other => Some(Standing::Other),
        _ => Some(Standing::Unknown),
    }
}

fn delivered(inquiry: &Inquiry<'_>, receipt: &Receipt) -> Verdict {
    let details = fmt::from_fn(|f| {
        let renamed = receipt.renamed.as_ref().map(|subject| format!("as {subject}"));
        let copies = (receipt.deliveries > 1).then(|| format!("{} times", receipt.deliveries));
        let acked = receipt.acked.map(|at| format!("acked at {}", at.of_day()));
        f.write_str(&Vec::from_iter([renamed, copies, acked].into_iter().flatten()).join(", "))
    });
    let verdict = inquiry.verdict(Outcome::Delivered, format_args!("{details}"));
    let deliveries = Some(receipt.deliveries).filter(|count| *count > 1);
    Verdict { deliveries, ..verdict }.at(receipt.at).inferred_if(receipt.is_inferred)
}

fn missed(inquiry: &Inquiry<'_>, candidate: &Candidate<'_>, all: &[Candidate<'_>]) -> Verdict {
    let (record, subscriber) = (inquiry.record, candidate.subscriber);
    if let Some(at) = record.denied {
        return inquiry
            .verdict(Outcome::Denied, format_args!("the publisher may not publish to it"))
            .at(at);
    }
    if let Some(End { at, why: Ended::Denied }) = subscriber.end
        && subscriber.received == 0
    {
        return inquiry
            .verdict(Outcome::Denied, format_args!("it may not subscribe to that"))
            .at(at);
    }
    let is_covered = inquiry.covers(&subscriber.client, Direction::FromServer, record.at);
    let is_sure_of_account =
        record.publisher.as_ref().is_some_and(|it| it.shares_login_with(&subscriber.client));
    let absent = absence(inquiry, subscriber);
    match (candidate.standing, absent) {
        (Standing::Other, _) => {
            let names = [record.witness(), Some(&*subscriber.client)];
            let [own, other] =
                names.map(|it| it.and_then(|it| it.shown_account()).unwrap_or_default());
            let why = format_args!("it is in account {other}, and the message in {own}");
            // An import may have brought it, in a part of the capture that is missing.
            inquiry.verdict(Outcome::OtherAccount, why).inferred_if(!is_covered)
        }
        _ if record.publisher.is_none() && record.receipts.is_empty() => {
            inquiry.unseen(format_args!("the publish was not seen"))
        }
        (Standing::Unknown, None)
            if is_covered && subscriber.queue.is_none() && inquiry.now - record.at > RACE =>
        {
            let why = format_args!("it was subscribed and got nothing, and its login is another");
            inquiry.verdict(Outcome::OtherAccount, why).inferred_if(true)
        }
        (Standing::Unknown, _) => {
            inquiry.unseen(format_args!("its account is not known; see --one-account"))
        }
        (Standing::Same, Some(verdict)) => {
            verdict.inferred_if(!is_sure_of_account && !inquiry.book.accounts.premises.one_account)
        }
        (Standing::Same, None) => passed_over(inquiry, subscriber, all, is_covered),
    }
}

/// If it was not subscribed at the time of the publish.
fn absence(inquiry: &Inquiry<'_>, subscriber: &Subscriber) -> Option<Verdict> {
    let published = inquiry.record.at;
    match subscriber.end {
        _ if subscriber.since > published => Some(not_yet(inquiry, subscriber)),
        Some(end) if end.at <= published => Some(ended(inquiry, end)),
        _ => None,
    }
}

fn not_yet(inquiry: &Inquiry<'_>, subscriber: &Subscriber) -> Verdict {
    let when = inquiry.relative(subscriber.since);
    inquiry
        .verdict(Outcome::NotYetSubscribed, format_args!("it subscribed {when}"))
        .at(subscriber.since)
}

fn ended(inquiry: &Inquiry<'_>, End { at, why }: End) -> Verdict {
    let (outcome, what) = match why {
        Ended::Unsubscribed => (Outcome::Unsubscribed, "it unsubscribed"),
        Ended::AutoUnsubscribed => {
            (Outcome::Unsubscribed, "it had the last message that it asked for")
        }
        Ended::Disconnected => (Outcome::Disconnected, "its connection closed"),
        Ended::Denied => (Outcome::Denied, "its permission was withdrawn"),
    };
    inquiry.verdict(outcome, format_args!("{what} {}", inquiry.relative(at))).at(at)
}

/// It was subscribed, in the message's account.
fn passed_over(
    inquiry: &Inquiry<'_>,
    subscriber: &Subscriber,
    all: &[Candidate<'_>],
    is_covered: bool,
) -> Verdict {
    let (record, client) = (inquiry.record, &subscriber.client);
    if record.publisher.as_ref().is_some_and(|it| subscriber.is_deaf_to(it)) {
        return inquiry.verdict(
            Outcome::NoEcho,
            format_args!("it is the publisher, and connected with echo off"),
        );
    }
    let mut members = all
        .iter()
        .filter(|it| it.standing == Standing::Same && it.subscriber.queue == subscriber.queue);
    if subscriber.queue.is_some()
        && let Some(receipt) = members.find_map(|member| member.receipt)
    {
        let verdict =
            inquiry.verdict(Outcome::OtherMember, format_args!("{} got it", receipt.client));
        return verdict.at(receipt.at).inferred_if(receipt.is_inferred);
    }
    if !is_covered {
        return inquiry.unseen(format_args!("the capture lacks some of what it was sent"));
    }
    // What waits in the server for a slow reader is lost when the server drops that.
    let was_dropped = || {
        client
            .coverage
            .close()
            .is_some_and(|close| close.by == Side::Server && close.at - record.at < WRITE_DEADLINE)
    };
    let has_run_out =
        |end: &End| end.why == Ended::AutoUnsubscribed && end.at - record.at < TRANSIT;
    let is_close = |end: &End| {
        end.at - record.at < RACE
            || has_run_out(end)
            || (end.why == Ended::Disconnected && was_dropped())
    };
    match subscriber.end.filter(is_close) {
        _ if subscriber.queue.is_some() && inquiry.now - record.at > RACE => {
            inquiry.verdict(Outcome::OtherMember, format_args!("no member in view got it")).inferred_if(true)
        }
        Some(end) => ended(inquiry, end).inferred_if(true),
        None if inquiry.now - record.at < RACE => inquiry.unseen(format_args!("the capture ends right after the publish")),
        None if record.at - subscriber.since < SUBSCRIBING => not_yet(inquiry, subscriber).inferred_if(true),
        None => inquiry.unseen(format_args!(
            "it was subscribed and did not get it; a permission or a subject mapping can do that silently"
        )),
    }
}
