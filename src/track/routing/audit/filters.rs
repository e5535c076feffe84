//! Finds the filters that cannot take what their consumer is meant to get.

use super::context::{Audit, SETTING_UP, Topic, tally};
use crate::track::routing::cursor::{Cursor, Reader, any_takes};
use crate::track::routing::event::{ConsumerFinding, FilterFault};
use crate::track::routing::stream::Stream;
use crate::wire::jetstream::info::{DeliverPolicy, StreamSettings};
use crate::wire::subject::{Name, includes, overlap};

const MOST_EXAMPLES: usize = 64;
/// Beyond this, comparing each filter with each of the stream's subjects takes too long.
const MOST_PAIRS: usize = 4096;

pub fn check(stream: &Stream, cursor: &Cursor, audit: &mut Audit) {
    // One that was merely listed is somebody else's business.
    if cursor.set.is_none() && cursor.readers.is_empty() {
        return;
    }
    let faults = [
        disjoint(stream, cursor).or_else(|| fruitless(stream, cursor, audit)),
        widened(stream, cursor),
        replaced(cursor),
    ];
    faults.into_iter().flatten().for_each(|it| audit.report(cursor, ConsumerFinding::Filter(it)));
}

fn disjoint(stream: &Stream, cursor: &Cursor) -> Option<FilterFault> {
    let (config, filters) = (stream.config()?, cursor.config()?.filters());
    if !Topic::DisjointFilter.settle(&cursor.audited)
        || config.is_fed_by_streams()
        || config.subjects.is_empty()
        || filters.len() * config.subjects.len() > MOST_PAIRS
    {
        return None;
    }
    // A stream keeps the messages on subjects that an update has taken from it.
    if filters.len() == 1 && (cursor.has_delivered() || cursor.pending > 0) {
        return None;
    }
    let stored = stored_subjects(config);
    let meets = |subjects: &[Name], filter: &Name| {
        subjects.iter().any(|subject| overlap(subject.as_bytes(), filter.as_bytes()))
    };
    let filter = filters.iter().find(|filter| !meets(&stored, filter))?.clone();
    Topic::FruitlessFilter.settle(&cursor.audited);
    Some(FilterFault::Disjoint {
        is_before_transform: meets(&config.subjects, &filter),
        filter,
        stored,
    })
}

/// Filters that between them match all that a stream stores.
fn stored_subjects(config: &StreamSettings) -> Vec<Name> {
    let Some(transform) = &config.subject_transform else { return config.subjects.clone() };
    let is_rewritten = |subject: &Name| includes(transform.source().as_bytes(), subject.as_bytes());
    let unchanged = config.subjects.iter().filter(|subject| !is_rewritten(subject)).cloned();
    unchanged.chain([transform.destination()]).collect()
}

/// The filter could match, but has matched nothing.
fn fruitless(stream: &Stream, cursor: &Cursor, audit: &mut Audit) -> Option<FilterFault> {
    let (config, contents) = (cursor.config()?, &stream.contents);
    if !Topic::FruitlessFilter.is_open(&cursor.audited)
        || cursor.has_delivered()
        || cursor.pending > 0
    {
        return None;
    }
    let has_wildcard_inside = |filter: &&Name| {
        filter.split('.').any(|token| token.len() > 1 && token.contains(['*', '>']))
    };
    if let Some(filter) = config.filters().iter().find(has_wildcard_inside) {
        Topic::FruitlessFilter.settle(&cursor.audited);
        return Some(FilterFault::WildcardInToken { filter: filter.clone() });
    }
    // A listing of a bucket's keys is over at once.
    let has_listed = stream.is_bucket() && audit.is_last;
    if contents.last == 0
        || config.filters().is_empty()
        || !(has_listed || audit.has_lasted(cursor.first_seen, SETTING_UP))
    {
        return None;
    }
    Topic::FruitlessFilter.settle(&cursor.audited);
    let mut subjects = Vec::new();
    for (_, subject) in stream.fates().last_writes(1..u64::MAX) {
        if any_takes(config.filters(), &subject) {
            return None;
        }
        if subjects.len() < MOST_EXAMPLES && !subjects.contains(&subject) {
            subjects.push(subject);
        }
    }
    let described = stream.info.as_ref().map_or(0, |known| known.info.state.messages);
    let has_looked = config.deliver_policy == DeliverPolicy::All && described > 0;
    let messages = described.max(stream.stored);
    (has_looked || !subjects.is_empty())
        .then_some(FilterFault::MatchesNothing { subjects, messages })
}

fn widened(stream: &Stream, cursor: &Cursor) -> Option<FilterFault> {
    let (former, filters) = (cursor.former_filters.last()?, cursor.config()?.filters());
    Topic::WidenedFilter.settle(&cursor.audited).then_some(())?;
    let passed = stream.fates().last_writes(cursor.start.unwrap_or(1)..former.through + 1);
    let skipped = tally(passed.filter(|(write, subject)| {
        stream.contents.holds(write.sequence)
            && any_takes(filters, subject)
            && cursor.takes(write.sequence, subject) == Some(false)
    }))?;
    let (_, subject, _) = skipped.example.as_ref()?;
    let added = filters.iter().find(|filter| any_takes(std::slice::from_ref(filter), subject));
    let filter = added.unwrap_or(subject).clone();
    Some(FilterFault::Widened { former: former.clone(), filter, skipped })
}

fn replaced(cursor: &Cursor) -> Option<FilterFault> {
    let (former, filters) = (cursor.former_filters.last()?, cursor.config()?.filters());
    let (earlier, later) = (former.set.as_ref()?, cursor.set.as_ref()?);
    if filters.is_empty() || !Topic::ReplacedFilter.is_open(&cursor.audited) {
        return None;
    }
    let is_kept = |old: &&Name| filters.iter().any(|new| includes(new.as_bytes(), old.as_bytes()));
    let filter =
        former.info.config.filters().iter().take(MOST_EXAMPLES).find(|old| !is_kept(old))?;
    let reads_on = |reader: &Reader| {
        let is_push = cursor.config().is_some_and(|config| config.is_push());
        let is_reading = reader.last_pull.map_or(is_push, |pulled| pulled > former.until);
        reader.client.connection == earlier.by.connection && is_reading
    };
    let has_left = earlier.by.coverage.close().is_some_and(|close| close.at < former.until);
    if has_left || !cursor.readers.iter().any(reads_on) {
        return None;
    }
    Topic::ReplacedFilter.settle(&cursor.audited);
    let by_same_client = earlier.by.connection == later.by.connection;
    Some(FilterFault::Replaced { former: former.clone(), filter: filter.clone(), by_same_client })
}
