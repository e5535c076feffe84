//! Which servers cannot be reached, and since when.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::counters::Counters;
use super::dial::{Attempt, DialOutcome, FailedDial};
use super::table::Table;
use crate::memory::limits;
use crate::time::Time;

/// Dials to one server that have all failed, with one outcome.
pub struct Outage {
    pub since: Time,
    /// The first of them.
    pub attempt: Attempt,
    pub outcome: DialOutcome,
    /// Whether it had been reached before.
    pub has_worked: bool,
    dials: AtomicU64,
    ended: OnceLock<Time>,
}

impl Outage {
    pub fn dials(&self) -> u64 {
        self.dials.load(Relaxed)
    }

    pub fn ended(&self) -> Option<Time> {
        self.ended.get().copied()
    }

    /// Clients that were turned away are served by whichever upstream is back, and its name may
    /// lead to a new address by then.
    fn is_ended_by(&self, reached: SocketAddr) -> bool {
        match self.attempt.address {
            Some(address) if self.outcome != DialOutcome::TurnedAway => address == reached,
            _ => self.attempt.port == reached.port(),
        }
    }
}

pub struct Reachability(Mutex<State>);

struct State {
    outages: Table<(String, DialOutcome), Arc<Outage>>,
    /// The addresses that have spoken NATS or MQTT.
    servers: Table<SocketAddr, ()>,
    ports: Table<u16, ()>,
}

impl Default for Reachability {
    fn default() -> Self {
        Self(Mutex::new(State {
            outages: Table::new(&limits::UNREACHABLE_SERVERS),
            servers: Table::new(&limits::SERVERS),
            ports: Table::new(&limits::SERVERS),
        }))
    }
}

impl Reachability {
    /// Returns the outages that begin with this dial.
    pub fn failed(&self, now: Time, dial: &FailedDial, counters: &Counters) -> Vec<Arc<Outage>> {
        let State { outages, servers, ports } = &mut *self.0.lock();
        let mut begun = Vec::new();
        for attempt in &dial.attempts {
            // A capture also shows the dials of programs that have nothing to do with NATS.
            let is_known = attempt.address.is_some_and(|it| servers.get(&it).is_some());
            if dial.outcome == DialOutcome::Unknown && !is_known {
                continue;
            }
            let key = (attempt.target(), dial.outcome);
            if let Some(outage) = outages.touch(now, &key) {
                outage.dials.fetch_add(1, Relaxed);
                continue;
            }
            let outage = Arc::new(Outage {
                since: now,
                attempt: attempt.clone(),
                outcome: dial.outcome,
                has_worked: match dial.outcome {
                    DialOutcome::TurnedAway => ports.get(&attempt.port).is_some(),
                    _ => is_known,
                },
                dials: AtomicU64::new(1),
                ended: OnceLock::new(),
            });
            outages.insert_holding(now, key, Arc::clone(&outage), size_of::<Outage>(), counters);
            begun.push(outage);
        }
        begun
    }

    /// A server has sent its first bytes on a connection. Returns the outages that this ends.
    pub fn reached(&self, now: Time, server: SocketAddr, counters: &Counters) -> Vec<Arc<Outage>> {
        let State { outages, ports, .. } = &mut *self.0.lock();
        ports.touch_or_insert(now, &server.port(), counters, || ());
        let over = outages.iter().filter(|(_, outage)| outage.is_ended_by(server));
        let keys: Vec<_> = over.map(|(key, _)| key.clone()).collect();
        let ended = keys.iter().filter_map(|key| outages.remove(key));
        ended.inspect(|outage| _ = outage.ended.set(now)).collect()
    }

    /// An operation was read on a connection to this address.
    pub fn recognised(&self, now: Time, server: SocketAddr, counters: &Counters) {
        self.0.lock().servers.touch_or_insert(now, &server, counters, || ());
    }
}
