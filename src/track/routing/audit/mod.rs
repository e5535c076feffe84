//! Looks a stream and its consumers over, for messages that went astray without an error.

mod context;
mod filters;
mod loose_ends;
mod losses;
mod repeats;

pub use self::context::Audit;
use self::context::Topic;
use super::cursor::{Cursor, End};
use super::event::{Found, RoutingEvent};
use super::stream::Stream;
use crate::time::Time;

/// Returns when the stream needs another audit, if nothing happens before.
pub fn run(stream: &mut Stream, mut audit: Audit, found: &mut Vec<RoutingEvent>) -> Option<Time> {
    stream.catch_up(audit.now);
    let expired = stream.live().filter_map(|it| Some((it.name.clone(), expiry(it, &mut audit)?)));
    for (name, at) in expired.collect::<Vec<_>>() {
        stream.end(at, &name, End::Vanished);
    }
    losses::jumped(stream, &mut audit);
    losses::dropped(stream, &mut audit);
    undescribed(stream, &mut audit);
    loose_ends::unclaimed(stream, &mut audit);
    repeats::stored_twice(stream, &mut audit);
    for cursor in stream.cursors().filter(|it| Topic::Everything.is_open(&it.audited)) {
        cursor.audited.is_unfiltered.set(stream.fates().is_unfiltered(cursor));
        audit.as_of(cursor.ended, |audit| {
            filters::check(stream, cursor, audit);
            losses::check(stream, cursor, audit);
            repeats::check(stream, cursor, audit);
            loose_ends::check(stream, cursor, audit);
        });
        if cursor.ended.is_some() {
            Topic::Everything.settle(&cursor.audited);
        }
    }
    let about = |what| RoutingEvent { stream: stream.id.clone(), info: stream.info.clone(), what };
    found.extend(audit.found.into_iter().map(about));
    audit.next
}

/// When an ephemeral consumer was removed because all its clients had left.
fn expiry(cursor: &Cursor, audit: &mut Audit) -> Option<Time> {
    let threshold =
        cursor.config().filter(|it| it.durable_name.is_none())?.inactive_threshold.get()?;
    let left: Option<Vec<_>> = cursor.readers.iter().map(|reader| reader.left()).collect();
    let due = left?.into_iter().max().filter(|_| cursor.is_wholly_seen())? + threshold;
    audit.has_come(due).then_some(due)
}

/// Asks once for each configuration that the traffic has not shown.
fn undescribed(stream: &Stream, audit: &mut Audit) {
    if audit.is_last || stream.is_bucket() {
        return;
    }
    let writer = stream.contents.history.newest_first().next().map(|write| &write.writer);
    let client = writer.or_else(|| stream.live().find_map(Cursor::client));
    if let Some(client) = client.filter(|_| stream.info.is_none())
        && Topic::Description.settle(&stream.audited)
    {
        audit.found.push(Found::Undescribed { client: client.clone(), consumer: None });
    }
    for cursor in stream.live().filter(|cursor| cursor.info.is_none()) {
        if let Some(client) = cursor.client().filter(|_| Topic::Description.settle(&cursor.audited))
        {
            let (client, consumer) = (client.clone(), Some(cursor.name.clone()));
            audit.found.push(Found::Undescribed { client, consumer });
        }
    }
}
