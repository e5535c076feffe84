//! Finds the ways in which one application gets a message twice, other than by redelivery.

use std::cmp::Ordering;

use ahash::AHashMap;

use super::context::{Audit, Topic};
use crate::track::base::client::Client;
use crate::track::routing::cursor::{Cursor, End};
use crate::track::routing::event::{ConsumerFinding, Found, Repetition};
use crate::track::routing::stream::Stream;
use crate::wire::jetstream::info::DeliverPolicy;

/// Looks among the latest writes for a retry that came after the `duplicate_window`.
pub fn stored_twice(stream: &Stream, audit: &mut Audit) -> Option<()> {
    const MOST_COMPARED: usize = 256;
    if stream.is_bucket() || !Topic::Repetition.is_open(&stream.audited) {
        return None;
    }
    let mut seen = AHashMap::new();
    let mut latest = stream.contents.history.newest_first().take(MOST_COMPARED);
    let pair = latest
        .find_map(|write| Some([write, seen.insert((write.msg_id?, write.digest?), write)?]))?;
    Topic::Repetition.settle(&stream.audited);
    audit.found.push(Found::StoredTwice(pair.map(Clone::clone)));
    Some(())
}

pub fn check(stream: &Stream, later: &Cursor, audit: &mut Audit) {
    let (progress, compared_at) =
        (later.delivered + later.echoes + later.acked, &later.audited.compared_at);
    // Comparing at each doubling keeps this cheap for consumers that live long.
    let is_due = progress > compared_at.get() * if audit.is_last { 1 } else { 2 };
    if !is_due || stream.is_bucket() || !Topic::Repetition.is_open(&later.audited) {
        return;
    }
    compared_at.set(progress);
    let is_push = later.config().is_some_and(|config| config.is_push());
    if is_push && later.needs_acks() && later.echoes >= 2 && later.acked >= later.delivered + 2 {
        Topic::Repetition.settle(&later.audited);
        return audit.report(later, ConsumerFinding::FannedOut);
    }
    let earlier =
        stream.cursors().filter(|it| (it.first_seen, &it.name) < (later.first_seen, &later.name));
    let repeats =
        earlier.filter_map(|it| Some((it, common_sequence(it, later)?, relation(it, later)?)));
    if let Some((earlier, sequence, how)) = repeats.max_by_key(|(it, ..)| it.first_seen) {
        Topic::Repetition.settle(&later.audited);
        let earlier = Box::new(earlier.clone());
        audit.report(later, ConsumerFinding::Repeated { earlier, sequence, how });
    }
}

/// The first message that both delivered. If one of them came after the other, that had acked it.
fn common_sequence(earlier: &Cursor, later: &Cursor) -> Option<u64> {
    let (theirs, own) = (earlier.first_delivery.as_ref()?, later.first_delivery.as_ref()?);
    let has_delivered = |cursor: &Cursor, sequence, subject| {
        let takes = cursor.takes(sequence, subject).unwrap_or(earlier.name == later.name);
        sequence <= cursor.position && takes && cursor.unseen == 0
    };
    // A stream that was made anew has the same sequences, with later timestamps.
    let is_common = match own.sequence.cmp(&theirs.sequence) {
        Ordering::Equal => own.stored == theirs.stored,
        Ordering::Less => {
            own.stored <= theirs.stored && has_delivered(later, theirs.sequence, &theirs.subject)
        }
        Ordering::Greater => {
            Some(own.stored) < earlier.last_delivery
                && has_delivered(earlier, own.sequence, &own.subject)
        }
    };
    is_common.then_some(own.sequence.max(theirs.sequence)).filter(|sequence| {
        *sequence <= earlier.highest_acked || share_deliver_subject(earlier, later)
    })
}

fn share_deliver_subject(earlier: &Cursor, later: &Cursor) -> bool {
    let subject = |cursor: &Cursor| cursor.config()?.deliver_subject.clone();
    // A library replaces a broken ordered consumer with another on the same inbox.
    let is_kept = |cursor: &Cursor| cursor.is_durable() || cursor.needs_acks();
    earlier.name != later.name
        && earlier.ended.is_none_or(|ended| ended > later.first_seen)
        && is_kept(earlier)
        && subject(earlier).is_some_and(|it| Some(it) == subject(later))
}

fn relation(earlier: &Cursor, later: &Cursor) -> Option<Repetition> {
    if share_deliver_subject(earlier, later) {
        return Some(Repetition::SharedDeliverSubject);
    }
    // Whoever reads without acks, or from a chosen place, is replaying on purpose.
    let asks_for_all = later.config().is_none_or(|it| it.deliver_policy == DeliverPolicy::All);
    if !earlier.needs_acks() || !later.needs_acks() {
        return None;
    }
    if earlier.name == later.name {
        let is_another = earlier.end == Some(End::Deleted) || later.created.is_some();
        let is_rewound = earlier.end == Some(End::Reset) || !is_another;
        return if is_rewound {
            Some(Repetition::Rewound)
        } else {
            asks_for_all.then_some(Repetition::Recreated)
        };
    }
    let (before, after) = (earlier.busiest_reader()?, later.busiest_reader()?);
    if before.client.connection == after.client.connection {
        return asks_for_all.then_some(Repetition::OneClient);
    }
    if earlier.config()?.filters() != later.config()?.filters()
        || !are_alike(&before.client, &after.client)
    {
        return None;
    }
    if before.left().is_some_and(|left| left <= after.since) {
        return asks_for_all.then_some(Repetition::Restarted);
    }
    // Without a name, two durables are more likely two services.
    let is_one_service = after.client.name.is_some() || !later.is_durable();
    (is_one_service && later.acked > 0).then_some(Repetition::Replicas)
}

/// Whether two clients seem to be the same program.
fn are_alike(one: &Client, other: &Client) -> bool {
    match (&one.name, &other.name) {
        (None, None) => {
            one.library.is_some()
                && (&one.library, &one.user, one.address.ip())
                    == (&other.library, &other.user, other.address.ip())
        }
        (name, other) => name == other,
    }
}
