//! Who is connected, who was lately, and how much each has sent.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ahash::AHashMap;
use parking_lot::Mutex;
use serde::Serialize;

use super::client::{Client, ConnectionId};
use super::counters::{Traffic, TrafficCounter};
use super::ending::Close;
use crate::time::Time;
use crate::wire::Side;

/// The most clients listed, and so the most that are remembered after they have gone.
const LISTED: usize = 500;

#[derive(Default)]
pub struct Roster(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// As many as there are connections.
    open: AHashMap<ConnectionId, Arc<Entry>>,
    gone: VecDeque<ClientStats>,
    forgotten: u64,
}

/// Open connections first, then by their latest traffic.
#[derive(Debug, Default, Serialize)]
pub struct Clients {
    pub listed: Vec<ClientStats>,
    /// How many more there are, or were.
    pub unlisted: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClientStats {
    #[serde(flatten)]
    pub client: Arc<Client>,
    pub first_seen: Time,
    pub last_seen: Time,
    /// Absent while it is open, and when a capture ends first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_by: Option<&'static str>,
    pub sent: Traffic,
    pub received: Traffic,
}

/// A connection's own end of its entry. Counting a read takes no lock.
pub struct ClientMeter {
    entry: Arc<Entry>,
    /// The entry's client. While it is shared, any change to a client gives it a new address.
    client: Arc<Client>,
}

struct Entry {
    client: Mutex<Arc<Client>>,
    first_seen: Time,
    last_seen: AtomicU64,
    sent: TrafficCounter,
    received: TrafficCounter,
}

impl Roster {
    pub fn enter(&self, now: Time, client: &Arc<Client>) -> ClientMeter {
        let meter = Arc::new(Entry {
            client: Mutex::new(Arc::clone(client)),
            first_seen: now,
            last_seen: AtomicU64::new(now.unix_nanos()),
            sent: TrafficCounter::default(),
            received: TrafficCounter::default(),
        });
        self.0.lock().open.insert(client.connection, Arc::clone(&meter));
        ClientMeter { entry: meter, client: Arc::clone(client) }
    }

    pub fn leave(&self, meter: &ClientMeter, close: Option<Close>) {
        let mut stats = meter.entry.read();
        stats.closed_by = close.map(|close| match close.by {
            Side::Client => "client",
            Side::Server => "server",
        });
        let mut entries = self.0.lock();
        entries.open.remove(&meter.client.connection);
        // Port checks would soon push every real client out.
        if stats.sent.bytes > 0 || stats.received.operations > 1 {
            entries.gone.push_back(stats);
        }
        if entries.gone.len() > LISTED {
            entries.gone.pop_front();
            entries.forgotten += 1;
        }
    }

    pub fn list(&self) -> Clients {
        let entries = self.0.lock();
        let open: Vec<_> = entries.open.values().cloned().collect();
        let mut clients = Vec::from(entries.gone.clone());
        let forgotten = entries.forgotten;
        drop(entries);

        clients.extend(open.iter().map(|meter| meter.read()));
        clients.sort_by_key(|it| (it.closed_by.is_some(), Reverse(it.last_seen)));
        let unlisted = forgotten + clients.len().saturating_sub(LISTED) as u64;
        clients.truncate(LISTED);
        Clients { listed: clients, unlisted }
    }
}

impl ClientMeter {
    #[inline]
    pub fn count(&mut self, now: Time, client: &Arc<Client>, from: Side, traffic: Traffic) {
        let count = match from {
            Side::Client => &self.entry.sent,
            Side::Server => &self.entry.received,
        };
        // There is one writer, so these need no locked instruction.
        count.bytes.store(count.bytes.load(Relaxed) + traffic.bytes, Relaxed);
        count.operations.store(count.operations.load(Relaxed) + traffic.operations, Relaxed);
        self.entry.last_seen.store(now.unix_nanos(), Relaxed);
        if !Arc::ptr_eq(&self.client, client) {
            self.client = Arc::clone(client);
            *self.entry.client.lock() = Arc::clone(client);
        }
    }
}

impl Entry {
    fn read(&self) -> ClientStats {
        let [sent, received] = [&self.sent, &self.received].map(TrafficCounter::load);
        ClientStats {
            client: Arc::clone(&self.client.lock()),
            first_seen: self.first_seen,
            last_seen: Time::from_unix_nanos(self.last_seen.load(Relaxed)),
            closed_by: None,
            sent,
            received,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::track::base::ending::Ending;

    const PING: Traffic = Traffic { bytes: 6, operations: 1 };
    const NOW: Time = Time::from_unix_nanos(1);
    const CLOSE: Close = Close { at: NOW, by: Side::Server, how: Ending::Fin };

    fn client(id: ConnectionId) -> Arc<Client> {
        let address = ([127, 0, 0, 1], 4222).into();
        Arc::new(Client::new(id, address, address))
    }

    #[test]
    fn a_client_is_listed_under_its_latest_name_with_its_traffic() {
        let (roster, mut client) = (Roster::default(), client(1));
        let mut meter = roster.enter(NOW, &client);
        meter.count(NOW, &client, Side::Client, PING);
        Arc::make_mut(&mut client).name = Some("checkout".into());
        meter.count(NOW, &client, Side::Client, PING);
        let listed = &roster.list().listed[0];
        assert_eq!(listed.client.name.as_deref(), Some("checkout"));
        assert_eq!((listed.sent.bytes, listed.sent.operations, listed.received.bytes), (12, 2, 0));

        roster.leave(&meter, Some(CLOSE));
        assert_eq!(roster.list().listed[0].closed_by, Some("server"));
    }

    #[test]
    fn churn_is_counted_and_does_not_hide_an_open_client() {
        let roster = Roster::default();
        let _open = roster.enter(Time::default(), &client(0));
        for client in (1..=2 * LISTED as u64).map(client) {
            let mut meter = roster.enter(NOW, &client);
            meter.count(NOW, &client, Side::Client, PING);
            roster.leave(&meter, Some(CLOSE));
        }
        let Clients { listed: clients, unlisted } = roster.list();
        assert_eq!((clients.len(), unlisted), (LISTED, LISTED as u64 + 1));
        assert_eq!(clients[0].client.connection, 0);
    }

    #[test]
    fn a_port_check_leaves_no_trace() {
        let (roster, client) = (Roster::default(), client(1));
        let mut meter = roster.enter(NOW, &client);
        meter.count(NOW, &client, Side::Server, Traffic { bytes: 400, operations: 1 });
        roster.leave(&meter, Some(CLOSE));
        assert!(roster.list().listed.is_empty());
    }
}
