//! The map's streams and consumers, from the model of routing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::map::{ConsumerFlow, StreamFlow};
use crate::track::interest::flows::Party;
use crate::track::routing::cursor::Cursor;
use crate::track::routing::store::Streams;
use crate::track::routing::stream::Stream;
use crate::wire::secret::masked;
use crate::wire::subject::Name;

const MOST_CONSUMERS: usize = 20;

/// Streams of one name are shown as one, as the latest of them is configured.
pub fn describe(streams: &Streams) -> Vec<StreamFlow> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    streams.iter().for_each(|it| by_name.entry(&it.id.name).or_default().push(it));
    by_name.into_values().filter_map(|namesakes| describe_one(&namesakes)).collect()
}

fn describe_one(namesakes: &[&Stream]) -> Option<StreamFlow> {
    let latest = namesakes.last()?;
    let mut consumers = consumers(namesakes.iter().flat_map(|it| it.cursors()));
    let stored = namesakes.iter().map(|it| it.stored).sum();
    // A bucket is read by direct gets, which no consumer shows.
    let is_read = latest.is_bucket() || consumers.iter().any(|it| it.delivered > 0);
    consumers.sort_by_key(|it| Reverse((it.dead_end, it.delivered)));
    let unlisted_consumers = consumers.len().saturating_sub(MOST_CONSUMERS);
    consumers.truncate(MOST_CONSUMERS);
    Some(StreamFlow {
        name: latest.id.name.clone(),
        subjects: latest.config().map(|config| config.subjects.clone()),
        sources: sources(latest),
        stored,
        deleted: latest.deleted.is_some(),
        consumers,
        unlisted_consumers,
        dead_end: !is_read,
    })
}

fn sources(stream: &Stream) -> Vec<Name> {
    let has_any = stream.config().is_some_and(|it| it.mirror.is_some() || it.sources.is_some());
    let Some(known) = stream.info.as_ref().filter(|_| has_any) else { return Vec::new() };
    let fields = known.info.config.fields();
    let sources = fields.get("sources").and_then(|it| it.as_array()).into_iter().flatten();
    let all = sources.chain(fields.get("mirror"));
    all.filter_map(|source| Some(source.get("name")?.as_str()?.into())).collect()
}

fn consumers<'a>(cursors: impl Iterator<Item = &'a Cursor>) -> Vec<ConsumerFlow> {
    let mut alike = BTreeMap::<_, ConsumerFlow>::new();
    for cursor in cursors {
        let filters = cursor.config().map(|config| config.filters().to_vec());
        let key = match filters.is_some() && !cursor.is_durable() {
            true => (None, filters.clone(), cursor.client().map(|it| it.application())),
            false => (Some(&cursor.name), None, None),
        };
        let sum = alike.entry(key).or_insert_with(|| ConsumerFlow {
            name: cursor.name.clone(),
            instances: 0,
            filters: None,
            delivered: 0,
            acked: 0,
            readers: Vec::new(),
            dead_end: true,
        });
        sum.filters = filters.or(sum.filters.take());
        sum.instances += 1;
        sum.delivered += cursor.delivered;
        sum.acked += cursor.acked;
        sum.dead_end &= cursor.delivered == 0;
        for reader in &cursor.readers {
            Party::new(&reader.client, reader.deliveries).add_to(&mut sum.readers, |_| true);
        }
    }
    alike.into_values().collect()
}

/// Streams and consumers that had traffic, and whose configuration was not seen.
#[derive(Debug, Default, Serialize)]
pub struct Unconfigured {
    pub streams: Examples,
    pub consumers: Examples,
}

#[derive(Debug, Default, Serialize)]
pub struct Examples {
    pub count: u64,
    /// Of the first few.
    pub names: Vec<String>,
}

impl Unconfigured {
    pub fn add(&mut self, streams: &Streams) {
        for stream in streams.iter() {
            let read = || stream.cursors().filter(|it| it.delivered > 0);
            if stream.info.is_none() && (stream.stored > 0 || read().next().is_some()) {
                self.streams.add(&stream.id.name);
            }
            for cursor in read().filter(|it| it.info.is_none()) {
                self.consumers.add(&format!("{} > {}", stream.id.name, cursor.name));
            }
        }
    }
}

impl Examples {
    const MOST_NAMES: usize = 3;

    fn add(&mut self, name: &str) {
        self.count += 1;
        if self.names.len() < Self::MOST_NAMES {
            self.names.push(masked(name).into());
        }
    }
}
