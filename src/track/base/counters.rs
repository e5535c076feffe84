//! How much was seen, how much is held, and how much was let go.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;

use crate::memory::{Lease, Limit, Memory};
use crate::wire::Side;

/// The keys of [`Totals::skipped`].
pub const SKIPPED_KINDS: [&str; 7] = [
    "ack_subject",
    "api_reply",
    "connect",
    "fast_ingest_error",
    "info",
    "oversized_config",
    "stan_message",
];

#[derive(Default)]
pub struct Counters {
    /// Updated on every read, so they take no lock.
    from_clients: TrafficCounter,
    from_servers: TrafficCounter,
    rest: Mutex<Totals>,
    pub memory: Memory,
}

#[derive(Default)]
pub(super) struct TrafficCounter {
    pub bytes: AtomicU64,
    pub operations: AtomicU64,
}

impl TrafficCounter {
    pub fn load(&self) -> Traffic {
        Traffic { bytes: self.bytes.load(Relaxed), operations: self.operations.load(Relaxed) }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    pub connections: u64,
    pub open_connections: u64,
    /// Connections on which at least one NATS or MQTT operation was read.
    pub understood_connections: u64,
    /// Connections that were encrypted end to end.
    pub tls_connections: u64,
    /// Connections whose analysis was given up for any other reason.
    pub unanalysed_connections: u64,
    /// Those of them that broke the protocol or an analysis limit, unlike a link or another protocol.
    #[serde(skip)]
    pub broken_connections: u64,
    /// Bugs of natsleuth's own, each of which cost a connection's analysis or a finding.
    #[serde(skip)]
    pub panics: u64,
    /// Connections that were first seen midway.
    pub joined_midway: u64,
    pub gaps: u64,
    pub from_clients: Traffic,
    pub from_servers: Traffic,
    /// Entries that a full table let go, by table.
    pub evicted: BTreeMap<&'static str, u64>,
    /// Things that could not be decoded, by kind.
    pub skipped: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Traffic {
    pub bytes: u64,
    pub operations: u64,
}

impl Counters {
    pub fn new(memory: Memory) -> Self {
        Self { memory, ..Self::default() }
    }

    pub fn read(&self, from: Side, traffic: Traffic) {
        let flow = match from {
            Side::Client => &self.from_clients,
            Side::Server => &self.from_servers,
        };
        flow.bytes.fetch_add(traffic.bytes, Relaxed);
        flow.operations.fetch_add(traffic.operations, Relaxed);
    }

    pub fn update(&self, change: impl FnOnce(&mut Totals)) {
        change(&mut self.rest.lock());
    }

    pub fn lease(&self, limit: &'static Limit) -> Lease {
        self.memory.lease(limit)
    }

    pub fn evicted(&self, limit: &Limit) {
        self.update(|totals| *totals.evicted.entry(limit.name).or_default() += 1);
    }

    pub fn skipped(&self, kind: &'static str) {
        debug_assert!(SKIPPED_KINDS.contains(&kind));
        self.update(|totals| *totals.skipped.entry(kind).or_default() += 1);
    }

    /// Forgets all that was counted, but for the connections that are still open.
    pub fn start_afresh(&self) {
        for TrafficCounter { bytes, operations } in [&self.from_clients, &self.from_servers] {
            bytes.store(0, Relaxed);
            operations.store(0, Relaxed);
        }
        self.update(|totals| {
            let open = totals.open_connections;
            *totals = Totals {
                connections: open,
                open_connections: open,
                understood_connections: totals.understood_connections.min(open),
                ..Totals::default()
            };
        });
    }

    pub fn totals(&self) -> Totals {
        Totals {
            from_clients: self.from_clients.load(),
            from_servers: self.from_servers.load(),
            ..self.rest.lock().clone()
        }
    }
}
