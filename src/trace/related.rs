//! What the operations on a trace's subjects have touched, for the diagnoses that name no subject.

use std::hash::Hash;

use ahash::RandomState;
use hashlink::LruCache;
use serde_json::Value;

use super::operation::Operation;
use crate::analyzer::{ConnectionId, Diagnosis};
use crate::time::Time;
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::jetstream::header;

const LATEST: usize = 16_384;

#[derive(Hash)]
enum Key<'a> {
    Connection(ConnectionId),
    Stream(&'a [u8]),
    Consumer(&'a [u8], &'a [u8]),
    /// A consumer that has also delivered other subjects.
    MixedConsumer(&'a [u8], &'a [u8]),
    Message(&'a [u8], u64),
    Batch(&'a str),
    Error(ConnectionId, Time),
}

pub struct Related {
    /// Hashes of keys. Those of single messages have their own room, or they would take it all.
    caches: [LruCache<u64, (), RandomState>; 2],
    hasher: RandomState,
}

impl Default for Related {
    fn default() -> Self {
        let caches = [(); 2].map(|()| LruCache::with_hasher(LATEST, RandomState::new()));
        Self { caches, hasher: RandomState::new() }
    }
}

impl Related {
    pub(super) fn note(&mut self, operation: &Operation, is_on_subject: bool) {
        let detail = |key| operation.details.get(key);
        let delivery = detail("reply").and_then(Value::as_str).and_then(ack_subject);
        if !is_on_subject {
            if let Some(AckSubject { route, .. }) = delivery {
                self.insert(Key::MixedConsumer(route.stream(), route.consumer()));
            }
            return;
        }
        let connection = operation.client.connection;
        self.insert(Key::Connection(connection));
        if let Some(AckSubject { route, numbers }) =
            delivery.or_else(|| ack_subject(operation.subject.as_deref()?))
        {
            self.insert(Key::Consumer(route.stream(), route.consumer()));
            self.insert(Key::Message(route.stream(), numbers.stream_sequence));
        }
        if let Some(stream) = &operation.stream {
            self.insert(Key::Stream(stream.as_bytes()));
        }
        if let Some((_, id)) = operation.headers.iter().find(|(name, _)| name == header::BATCH_ID) {
            self.insert(Key::Batch(id));
        }
        if operation.error.is_some() {
            self.insert(Key::Error(connection, operation.time));
        }
    }

    /// Goes by the narrowest thing that the diagnosis is about.
    pub(super) fn includes(&self, Diagnosis { time, finding, .. }: &Diagnosis) -> bool {
        let fact = |key| finding.text_fact(key);
        let connection = finding.client.as_ref().map(|client| client.connection);
        let names = (fact("stream").map(str::as_bytes), fact("consumer").map(str::as_bytes));
        if let Some(id) = fact("batch_id") {
            return self.has(Key::Batch(id));
        }
        // A refused ack or pull names the API's subject, and explains what becomes of the deliveries.
        if let (Some(stream), Some(consumer)) = names
            && finding.server_error.is_some()
            && fact("subject").is_none_or(|it| it.starts_with("$JS."))
            && self.has(Key::Consumer(stream, consumer))
        {
            return true;
        }
        match names {
            _ if ["subject", "channel", "topic", "key"].iter().any(|it| fact(it).is_some()) => {
                false
            }
            (Some(_), _) if finding.server_error.is_some() => {
                connection.is_some_and(|it| self.has(Key::Error(it, *time)))
            }
            (Some(stream), Some(consumer)) => {
                let sequence = finding.facts.get("sequence").and_then(Value::as_u64);
                match sequence.filter(|_| self.has(Key::MixedConsumer(stream, consumer))) {
                    Some(sequence) => self.has(Key::Message(stream, sequence)),
                    None => self.has(Key::Consumer(stream, consumer)),
                }
            }
            (Some(stream), None) => self.has(Key::Stream(stream)),
            (None, _) => connection.is_some_and(|it| self.has(Key::Connection(it))),
        }
    }

    fn insert(&mut self, key: Key<'_>) {
        self.caches[key.cache()].insert(self.hasher.hash_one(&key), ());
    }

    fn has(&self, key: Key<'_>) -> bool {
        self.caches[key.cache()].contains_key(&self.hasher.hash_one(&key))
    }
}

impl Key<'_> {
    fn cache(&self) -> usize {
        usize::from(matches!(self, Self::Message(..) | Self::Batch(_) | Self::Error(..)))
    }
}

fn ack_subject(subject: &str) -> Option<AckSubject<'_>> {
    AckSubject::parse(subject.as_bytes())
}
