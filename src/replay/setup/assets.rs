//! The streams and consumers that a capture shows, over time.

use std::time::Duration;

use ahash::AHashMap;

use super::asset::{Asset, End, Origin};
use super::consumer::Consumer;
use super::stream::Stream;
use super::task::{AccountId, BEFOREHAND};
use crate::time::Time;

#[derive(Default)]
pub struct Assets {
    pub streams: Vec<Stream>,
    pub consumers: Vec<Consumer>,
    /// The latest of each name. `None` for one that was found missing and has never been seen.
    latest_streams: AHashMap<(AccountId, String), Option<usize>>,
    latest_consumers: AHashMap<(usize, String), Option<usize>>,
}

/// Which stream or consumer the traffic speaks of, and when.
#[derive(Clone, Copy)]
pub struct Mention<'a> {
    pub account: AccountId,
    pub stream: &'a str,
    /// Empty where only a stream is meant.
    pub consumer: &'a str,
    pub at: Time,
}

impl Assets {
    /// The stream, which is presupposed unless it is known to exist.
    pub fn stream(&mut self, mention: Mention<'_>) -> &mut Stream {
        let index = self.stream_index(mention);
        &mut self.streams[index]
    }

    pub fn has_stream(&self, mention: Mention<'_>) -> bool {
        self.latest_stream(mention).flatten().is_some_and(|it| self.streams[it].asset.end.is_none())
    }

    /// Whether the traffic has shown the stream to exist, or not to.
    pub fn has_heard_of(&self, mention: Mention<'_>) -> bool {
        self.latest_stream(mention).is_some()
    }

    fn latest_stream(&self, mention: Mention<'_>) -> Option<Option<usize>> {
        self.latest_streams.get(&(mention.account, mention.stream.into())).copied()
    }

    pub fn stream_index(&mut self, mention: Mention<'_>) -> usize {
        let index = match self.latest_stream(mention) {
            Some(Some(index)) if self.streams[index].asset.end.is_none() => index,
            Some(_) => self.add_stream(mention, Origin::Presupposed(mention.at)),
            None => self.add_stream(mention, Origin::Presupposed(BEFOREHAND)),
        };
        self.streams[index].asset.last_used = mention.at;
        index
    }

    pub fn add_stream(&mut self, mention: Mention<'_>, origin: Origin) -> usize {
        let Mention { account, stream, at, .. } = mention;
        self.latest_streams.insert((account, stream.into()), Some(self.streams.len()));
        self.streams.push(Stream::new(Asset::new(account, stream, origin, at)));
        self.streams.len() - 1
    }

    pub fn end_stream(&mut self, mention: Mention<'_>, end: End) {
        let key = (mention.account, mention.stream.into());
        if let Some(index) = *self.latest_streams.entry(key).or_default() {
            self.streams[index].asset.end.get_or_insert(end);
        }
    }

    /// The consumer, which is presupposed unless it is known to exist. So is its stream.
    pub fn consumer(&mut self, mention: Mention<'_>) -> &mut Consumer {
        let index = match self.latest_consumer(mention) {
            Some(Some(index)) if self.consumers[index].asset.end.is_none() => index,
            Some(_) => self.add_consumer(mention, Origin::Presupposed(mention.at)),
            None => self.add_consumer(mention, Origin::Presupposed(BEFOREHAND)),
        };
        self.consumers[index].asset.last_used = mention.at;
        &mut self.consumers[index]
    }

    pub fn has_consumer(&self, mention: Mention<'_>) -> bool {
        let latest = self.latest_consumer(mention).flatten().filter(|_| self.has_stream(mention));
        latest.is_some_and(|index| self.consumers[index].asset.end.is_none())
    }

    fn latest_consumer(&self, mention: Mention<'_>) -> Option<Option<usize>> {
        let stream = self.latest_stream(mention).flatten().filter(|_| self.has_stream(mention))?;
        self.latest_consumers.get(&(stream, mention.consumer.into())).copied()
    }

    pub fn add_consumer(&mut self, mention: Mention<'_>, origin: Origin) -> usize {
        let Mention { account, consumer, at, .. } = mention;
        let stream = self.stream_index(mention);
        self.latest_consumers.insert((stream, consumer.into()), Some(self.consumers.len()));
        self.consumers.push(Consumer::new(Asset::new(account, consumer, origin, at), stream));
        self.consumers.len() - 1
    }

    pub fn end_consumer(&mut self, mention: Mention<'_>, end: End) {
        let Some(stream) = self.latest_stream(mention).flatten() else { return };
        let key = (stream, mention.consumer.into());
        if let Some(index) = *self.latest_consumers.entry(key).or_default() {
            self.consumers[index].asset.end.get_or_insert(end);
        }
    }

    /// Whether the consumer or its stream ended no longer ago than `within`.
    pub fn has_ended(&self, mention: Mention<'_>, within: Duration) -> bool {
        let stream = self.latest_stream(mention).flatten().map(|it| &self.streams[it].asset);
        let consumer = self.latest_consumer(mention).flatten().map(|it| &self.consumers[it].asset);
        let mut ends = stream.into_iter().chain(consumer).filter_map(|asset| asset.end);
        ends.any(|(End::Deleted(at) | End::Vanished(at))| mention.at - at < within)
    }
}
