//! Finds the messages that left a stream unread.

use super::context::{Audit, SETTING_UP, Topic};
use crate::track::base::coverage::Direction;
use crate::track::routing::cursor::{Cursor, Reader};
use crate::track::routing::event::{ConsumerFinding, Found, NoConsumer, Witness};
use crate::track::routing::fate::Loss;
use crate::track::routing::removals::{Removal, RemovalCause};
use crate::track::routing::stream::Stream;
use crate::wire::jetstream::info::DeliverPolicy;

/// Reports what consumers were seen to jump over.
pub fn jumped(stream: &mut Stream, audit: &mut Audit) {
    for (name, loss) in std::mem::take(&mut stream.skipped) {
        if let Some(cursor) = stream.cursors().filter(|cursor| cursor.name == name).last() {
            audit.report(cursor, ConsumerFinding::Lost(loss, Witness::Jump));
        }
    }
}

/// Reports what was dropped for want of a consumer, once it is clear whether there was one.
pub fn dropped(stream: &mut Stream, audit: &mut Audit) {
    let Some(dropped) = stream.dropped.take() else { return };
    let (sequence, at) = (dropped.loss.sequences.start, dropped.loss.removal.at);
    let may_have_got_it = |cursor: &Cursor| {
        let takes = dropped.loss.subject.as_ref().and_then(|it| cursor.takes(sequence, it));
        let was_there = cursor.created.is_none() && cursor.ended.is_none_or(|ended| ended >= at);
        // The replies to its create and to the publish may have been seen out of order.
        let got_it = cursor.first_delivery.as_ref().is_some_and(|it| it.sequence <= sequence);
        takes != Some(false) && (was_there || got_it)
    };
    if stream.has_unseen_consumers
        || stream.cursors().any(may_have_got_it)
        || !Topic::Dropped.is_open(&stream.audited)
    {
        return;
    }
    if let Some(proof) = no_consumer(stream, &dropped.loss) {
        Topic::Dropped.settle(&stream.audited);
        return audit.found.push(Found::Dropped { dropped, proof: Some(proof) });
    }
    if Topic::Description.settle(&stream.audited) && !audit.is_last {
        audit.found.push(Found::Undescribed { client: dropped.client.clone(), consumer: None });
    }
    if (audit.is_last || audit.has_lasted(at, SETTING_UP))
        && Topic::UnprovenDrop.settle(&stream.audited)
    {
        audit.found.push(Found::Dropped { dropped: dropped.clone(), proof: None });
    }
    stream.dropped = Some(dropped);
}

fn no_consumer(stream: &Stream, loss: &Loss) -> Option<NoConsumer> {
    // An ephemeral consumer may have gone, and left its place in the count to an unknown one.
    let counted = stream.info.as_ref().filter(|known| {
        known.seen >= loss.removal.at
            && (known.info.state.consumer_count == 0 || stream.live().all(Cursor::is_durable))
    });
    let counted = counted.map(|it| NoConsumer::Counted(it.seen, it.info.state.consumer_count));
    counted.or_else(|| {
        let wanted_it = |cursor: &&Cursor| {
            cursor.created >= Some(loss.removal.at)
                && cursor.start <= Some(loss.sequences.start)
                && loss
                    .subject
                    .as_ref()
                    .is_none_or(|it| cursor.takes(loss.sequences.start, it) == Some(true))
        };
        let cursor = stream.cursors().find(wanted_it)?;
        Some(NoConsumer::FoundNothing(cursor.created?, cursor.name.clone()))
    })
}

pub fn check(stream: &Stream, cursor: &Cursor, audit: &mut Audit) {
    if !stream.is_bucket() {
        before_creation(stream, cursor, audit);
        while_idle(stream, cursor, audit);
    }
}

/// A consumer that asks for everything comes too late for messages that nobody has read.
fn before_creation(stream: &Stream, cursor: &Cursor, audit: &mut Audit) -> Option<()> {
    let created = cursor.created.filter(|_| cursor.start == Some(1))?;
    if !Topic::LossBeforeCreation.settle(&cursor.audited) || stream.has_unseen_consumers {
        return None;
    }
    let earlier = stream.cursors().filter(|other| other.first_seen < cursor.first_seen);
    let read_through =
        earlier.filter(|other| other.delivered > 0).map(|other| other.position).max();
    let recent = stream.contents.history.within(read_through.unwrap_or(0) + 1..u64::MAX).next()?;
    let counts = |removal: &Removal| {
        use RemovalCause::{ConsumerDeleted, MaxAge, MaxBytes, MaxMsgs, Ttl};
        removal.at < created
            && matches!(removal.cause, MaxMsgs(_) | MaxBytes(_) | MaxAge(_) | Ttl | ConsumerDeleted)
    };
    let loss = stream.fates().loss(cursor, recent.sequence..u64::MAX, counts)?;
    audit.report(cursor, ConsumerFinding::Lost(loss, Witness::Creation));
    Some(())
}

/// A consumer that delivers nothing shows no jump, so what it misses is inferred.
fn while_idle(stream: &Stream, cursor: &Cursor, audit: &mut Audit) -> Option<()> {
    let is_in_use = cursor.set.is_some() || !cursor.readers.is_empty();
    let is_snapshot = cursor.config()?.deliver_policy == DeliverPolicy::LastPerSubject;
    if !(is_in_use && cursor.is_wholly_seen() && Topic::LossWhileIdle.is_open(&cursor.audited))
        || is_snapshot
        || stream.id.realm.domain().is_some()
    {
        return None;
    }
    let judged = cursor.position.max(cursor.audited.losses_through.get());
    if let Some(due) = stream.contents.next_expiry(judged, stream.config()?) {
        audit.has_come(due);
    }
    let highest = stream.contents.removals.highest_unacked;
    // The next delivery would prove it, and tell how many.
    if highest <= judged || !audit.has_lasted(cursor.confirmed, SETTING_UP) {
        return None;
    }
    let now = audit.now;
    let counts = |removal: &Removal| {
        use RemovalCause::{Acked, ConsumerDeleted, NoInterest, StreamDeleted, Unknown};
        (cursor.first_seen..=now).contains(&removal.at)
            && removal.is_certain
            && !matches!(
                removal.cause,
                Acked | ConsumerDeleted | NoInterest | StreamDeleted | Unknown
            )
    };
    let Some(loss) = stream.fates().loss(cursor, judged + 1..highest + 1, counts) else {
        // Nothing of this was the consumer's, and the range can only grow.
        cursor.audited.losses_through.set(judged.max(highest.min(stream.contents.first - 1)));
        return None;
    };
    // A delivery of it may still be on its way.
    if !audit.is_last && !audit.has_lasted(loss.removal.at, SETTING_UP) {
        return None;
    }
    let saw_it_go = |reader: &Reader| {
        reader.deliveries > 0 && reader.left().is_none_or(|left| left > loss.removal.at)
    };
    let is_covered = |reader: &Reader| {
        reader.client.coverage.covers(Direction::FromServer, cursor.confirmed..=now)
    };
    if !cursor.readers.iter().all(is_covered) {
        return None;
    }
    let witness =
        if cursor.readers.iter().any(saw_it_go) { Witness::Reader } else { Witness::Nobody };
    Topic::LossWhileIdle.settle(&cursor.audited);
    audit.report(cursor, ConsumerFinding::Lost(loss, witness));
    Some(())
}
