//! One connection's requests, as far as they decide what their replies hold.

use ahash::RandomState;
use hashlink::LruCache;

use crate::wire::class::System;
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::jetstream::api::{ApiSubject, Operation};

const MOST_OPEN: usize = 65_536;
const MOST_SYSTEM: usize = 256;
const MOST_ANSWERED: usize = 16;
const MOST_PREFIXES: usize = 64;

#[derive(Clone, Copy)]
pub struct Request {
    /// If its subject has the shape of an API call: the operation, and a hash of the prefix.
    api: Option<(Operation, u64)>,
    /// Its answer will give a configuration.
    pub is_question: bool,
}

/// Subjects are kept as keyed hashes, so that their length costs nothing.
pub struct Requests {
    open: LruCache<u64, Request>,
    /// A service and a stream may both answer one publish.
    answered: LruCache<u64, Request>,
    /// Every server may answer these. They are kept apart so that no other traffic pushes them
    /// out: to forget one would let a secret through.
    system: LruCache<u64, System>,
    /// The prefixes under which JetStream itself has answered.
    prefixes: LruCache<u64, ()>,
    /// The prefix of the latest pull from each consumer, while that prefix is in doubt.
    pulls: LruCache<u64, u64>,
    keys: RandomState,
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            open: LruCache::new(MOST_OPEN),
            answered: LruCache::new(MOST_ANSWERED),
            system: LruCache::new(MOST_SYSTEM),
            prefixes: LruCache::new(MOST_PREFIXES),
            pulls: LruCache::new(MOST_PREFIXES),
            keys: RandomState::new(),
        }
    }
}

impl Request {
    pub fn operation(self) -> Option<Operation> {
        self.api.map(|(operation, _)| operation)
    }
}

impl Requests {
    pub fn open(&mut self, inbox: &[u8], api: Option<ApiSubject<'_>>, is_question: bool) {
        let api = api.map(|api| (api.operation, self.keys.hash_one(api.prefix)));
        self.open.insert(self.keys.hash_one(inbox), Request { api, is_question });
    }

    pub fn peek(&self, inbox: &[u8]) -> Option<Request> {
        self.open.peek(&self.keys.hash_one(inbox)).copied()
    }

    /// The request that a message on this subject answers.
    pub fn close(&mut self, inbox: &[u8]) -> Option<Request> {
        if self.open.is_empty() && self.answered.is_empty() {
            return None;
        }
        let key = self.keys.hash_one(inbox);
        let Some(request) = self.open.remove(&key) else { return self.answered.get(&key).copied() };
        self.answered.insert(key, Request { is_question: false, ..request });
        Some(request)
    }

    pub fn open_system(&mut self, inbox: &[u8], system: System) {
        self.system.insert(self.keys.hash_one(inbox), system);
    }

    pub fn system_reply(&self, subject: &[u8]) -> Option<System> {
        let awaited = (!self.system.is_empty()).then_some(&self.system)?;
        awaited.peek(&self.keys.hash_one(subject)).copied()
    }

    /// Under a prefix that an account import chose, an application's subject can look the same.
    pub fn is_jetstream(&self, api: &ApiSubject<'_>) -> bool {
        api.is_reserved() || self.prefixes.peek(&self.keys.hash_one(api.prefix)).is_some()
    }

    /// JetStream has answered this request.
    pub fn confirm(&mut self, request: Request) {
        if let Some((_, prefix)) = request.api {
            self.prefixes.insert(prefix, ());
        }
    }

    pub fn pulled(&mut self, api: &ApiSubject<'_>) {
        if let (Some(stream), Some(consumer), false) =
            (api.stream, api.consumer, self.is_jetstream(api))
        {
            self.pulls
                .insert(self.keys.hash_one((stream, consumer)), self.keys.hash_one(api.prefix));
        }
    }

    /// A consumer's delivery is JetStream's answer to a pull.
    pub fn delivered(&mut self, ack_subject: &[u8]) {
        if !self.pulls.is_empty()
            && let Some(AckSubject { route, .. }) = AckSubject::parse(ack_subject)
            && let Some(prefix) =
                self.pulls.remove(&self.keys.hash_one((route.stream(), route.consumer())))
        {
            self.prefixes.insert(prefix, ());
        }
    }

    /// Roughly how much memory its open requests hold.
    pub fn weight(&self) -> usize {
        const ENTRY: usize = 64;
        self.open.len() * ENTRY
    }

    /// Replies to the open requests will be taken for the application's.
    pub fn forget_open(&mut self) {
        self.open = LruCache::new(MOST_OPEN);
    }
}
