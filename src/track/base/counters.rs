//! How much was seen, how much is held, and how much was let go.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;

use super::budget::Budget;
use crate::wire::Side;

#[derive(Default)]
pub struct Counters {
    /// Updated on every read, so they take no lock.
    from_clients: Flow,
    from_servers: Flow,
    rest: Mutex<Totals>,
    /// By the name of the tables that share it.
    budgets: Mutex<BTreeMap<&'static str, Budget>>,
}

#[derive(Default)]
struct Flow {
    bytes: AtomicU64,
    operations: AtomicU64,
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

    pub fn budget(&self, table: &'static str, bytes: usize) -> Budget {
        self.budgets.lock().entry(table).or_insert_with(|| Budget::new(bytes)).clone()
    }

    pub fn is_any_budget_spent(&self) -> bool {
        self.budgets.lock().values().any(Budget::is_spent)
    }

    pub fn evicted(&self, table: &'static str) {
        self.update(|totals| *totals.evicted.entry(table).or_default() += 1);
    }

    pub fn skipped(&self, kind: &'static str) {
        self.update(|totals| *totals.skipped.entry(kind).or_default() += 1);
    }

    pub fn totals(&self) -> Totals {
        let load = |flow: &Flow| Traffic {
            bytes: flow.bytes.load(Relaxed),
            operations: flow.operations.load(Relaxed),
        };
        Totals {
            from_clients: load(&self.from_clients),
            from_servers: load(&self.from_servers),
            ..self.rest.lock().clone()
        }
    }
}
