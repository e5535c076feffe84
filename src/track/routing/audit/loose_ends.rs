//! Finds what is certain, may be meant, and would explain why messages do not arrive or do not go.

use super::context::{Audit, IDLE, SETTING_UP, Topic, tally};
use crate::track::base::coverage::Direction;
use crate::track::base::ids::Realm;
use crate::track::configs::Source;
use crate::track::routing::cursor::{Cursor, Reader};
use crate::track::routing::event::{ConsumerFinding, Found, Idleness, Waiting};
use crate::track::routing::stream::Stream;
use crate::wire::jetstream::info::{DeliverPolicy, Retention};

/// Fewer deliveries than this go to one worker by chance.
const MONOPOLY: u64 = 10;
/// Each is compared with every consumer.
const MOST_UNCLAIMED: usize = 32;

pub fn check(stream: &Stream, cursor: &Cursor, audit: &mut Audit) {
    // The short ack subject does not say that a delivery is from another domain's consumer.
    if stream.is_bucket() || stream.id.realm != Realm::OWN {
        return;
    }
    type Check = fn(&Stream, &Cursor, &mut Audit) -> Option<ConsumerFinding>;
    let checks: [(Topic, Check); 4] = [
        (Topic::Idleness, idle),
        (Topic::Start, late_start),
        (Topic::Growth, acked_and_kept),
        (Topic::Monopoly, monopolised),
    ];
    for (topic, check) in checks.into_iter().filter(|(topic, _)| topic.is_open(&cursor.audited)) {
        if let Some(finding) = check(stream, cursor, audit) {
            topic.settle(&cursor.audited);
            audit.report(cursor, finding);
        }
    }
}

/// What the stream holds for a consumer beyond its position.
fn waiting(stream: &Stream, cursor: &Cursor) -> Option<Waiting> {
    let contents = &stream.contents;
    let ahead = stream.fates().writes(contents.first.max(cursor.position + 1)..u64::MAX);
    let seen = tally(ahead.filter(|(write, subject)| {
        contents.holds(write.sequence) && cursor.takes(write.sequence, subject) == Some(true)
    }));
    let pending =
        if contents.removals.highest_unacked > cursor.position { 0 } else { cursor.pending };
    let Waiting { count, example } = seen.unwrap_or(Waiting { count: 0, example: None });
    Some(Waiting { count: count.max(pending), example }).filter(|it| it.count > 0)
}

fn idle(stream: &Stream, cursor: &Cursor, audit: &mut Audit) -> Option<ConsumerFinding> {
    let now = audit.now;
    let is_watched = |reader: &Reader| {
        reader.left().is_none()
            && reader.client.coverage.covers(Direction::Both, cursor.confirmed..=now)
    };
    let idleness = match cursor.paused_until {
        Some(until) if until > now && !cursor.readers.is_empty() => Idleness::Paused { until },
        _ if !cursor.is_wholly_seen() || cursor.is_paused(now) => return None,
        _ if cursor.readers.is_empty() => {
            cursor.created.filter(|_| !cursor.has_delivered())?;
            Idleness::Unread
        }
        _ => {
            let since = cursor.readers.iter().filter_map(|reader| reader.last_pull).max()?;
            let last_active = since.max(cursor.confirmed).max(cursor.last_ack?);
            let is_done = cursor.acked >= cursor.delivered && cursor.readers.iter().all(is_watched);
            (is_done && audit.has_come(last_active + IDLE))
                .then_some(Idleness::StoppedPulling { since })?
        }
    };
    if stream.contents.last <= cursor.position {
        return None;
    }
    let waiting = waiting(stream, cursor)?;
    let stored = waiting.example.as_ref().map_or(cursor.confirmed, |(.., stored)| *stored);
    let has_lasted = match idleness {
        Idleness::Paused { .. } => true,
        Idleness::Unread => audit.has_lasted(stored.max(cursor.first_seen), IDLE),
        Idleness::StoppedPulling { .. } => audit.has_come(stored + IDLE),
    };
    has_lasted.then_some(ConsumerFinding::Idle(idleness, waiting))
}

/// Its deliver policy passes over messages that nobody was seen to read.
fn late_start(stream: &Stream, cursor: &Cursor, audit: &mut Audit) -> Option<ConsumerFinding> {
    let (created, config) = (cursor.created?, cursor.config()?);
    let (start, contents) = (cursor.start.filter(|start| *start > 1)?, &stream.contents);
    if !audit.has_lasted(created, SETTING_UP) {
        return None;
    }
    Topic::Start.settle(&cursor.audited);
    let is_chosen = !matches!(config.deliver_policy, DeliverPolicy::New | DeliverPolicy::Last);
    let is_read =
        stream.cursors().any(|other| other.first_seen < cursor.first_seen && other.delivered > 0);
    if cursor.has_delivered() && (is_chosen || is_read) {
        return None;
    }
    if config.deliver_policy == DeliverPolicy::ByStartSequence {
        let is_current = stream.stored > 0 || stream.info.is_some();
        let is_beyond = is_current && start > contents.last + 1;
        return is_beyond.then_some(ConsumerFinding::StartsBeyond { last: contents.last });
    }
    let before = stream.fates().last_writes(contents.first..start);
    let seen = tally(before.filter(|(write, subject)| {
        contents.holds(write.sequence) && cursor.takes(write.sequence, subject) == Some(true)
    }));
    let count = stream.info.as_ref().map_or(0, |known| known.info.state.messages).min(start - 1);
    let is_starved = !cursor.has_delivered() && count > 0 && stream.fates().is_unfiltered(cursor);
    let skipped = seen.or(is_starved.then_some(Waiting { count, example: None }))?;
    Some(ConsumerFinding::StartedAfter(skipped))
}

/// A client looked at the stream after its acks, as one does who expects it to be empty.
fn acked_and_kept(stream: &Stream, cursor: &Cursor, _: &mut Audit) -> Option<ConsumerFinding> {
    let known = stream.info.as_ref().filter(|known| matches!(known.source, Source::Reply(_)))?;
    let (config, state) = (&known.info.config, &known.info.state);
    let is_kept = config.keeps_everything() && state.messages > 0;
    let is_done = cursor.needs_acks()
        && cursor.last_ack? < known.seen
        && cursor.highest_acked == state.last_seq;
    let was_read = known.changed != Some(known.seen);
    (is_kept && is_done && was_read && Topic::Growth.settle(&stream.audited))
        .then_some(ConsumerFinding::AckedAndKept { messages: state.messages })
}

fn monopolised(_: &Stream, cursor: &Cursor, audit: &mut Audit) -> Option<ConsumerFinding> {
    let winner = cursor.busiest_reader()?;
    let last_ack = cursor.last_ack.or(cursor.last_delivery)?;
    let starves = |reader: &Reader| {
        reader.deliveries == 0
            && reader.since < last_ack
            && reader.left().is_none_or(|left| left > last_ack)
            && reader.client.coverage.covers(Direction::FromServer, reader.since..=last_ack)
    };
    let others =
        || cursor.readers.iter().filter(|it| it.client.connection != winner.client.connection);
    let since = others().map(|reader| reader.since).max()?;
    let is_monopoly = winner.deliveries >= MONOPOLY && cursor.unseen == 0 && others().all(starves);
    (is_monopoly && audit.has_lasted(since, IDLE))
        .then(|| ConsumerFinding::Monopolised { by: winner.client.clone() })
}

/// A work queue keeps each message until a consumer acks it, so one without a consumer stays for good.
pub fn unclaimed(stream: &Stream, audit: &mut Audit) -> Option<()> {
    let is_queue = stream.config()?.retention == Retention::WorkQueue;
    if !is_queue || stream.has_unseen_consumers || !Topic::Idleness.is_open(&stream.audited) {
        return None;
    }
    let contents = &stream.contents;
    let oldest = contents.history.within(contents.first..u64::MAX).next()?;
    if !audit.has_lasted(oldest.acked, IDLE) {
        return None;
    }
    let held = stream.fates().writes(contents.first..u64::MAX).take(MOST_UNCLAIMED);
    let Waiting { count, example } = tally(held.filter(|(write, subject)| {
        contents.holds(write.sequence)
            && stream.cursors().all(|it| it.takes(u64::MAX, subject) == Some(false))
    }))?;
    let (sequence, subject, since) = example?;
    let writer = contents.history.at(sequence)?.writer.clone();
    Topic::Idleness.settle(&stream.audited);
    audit.found.push(Found::Unclaimed { writer, subject, count, since });
    Some(())
}
