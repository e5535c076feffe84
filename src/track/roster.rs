//! Who is connected, who was lately, and how much each has sent.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ahash::AHashMap;
use parking_lot::Mutex;
use serde::Serialize;

use super::client::{Client, ConnectionId};
use super::counters::Traffic;
use super::ending::Close;
use crate::time::Time;
use crate::wire::Side;

/// The most clients listed, and so the most that are remembered after they have gone.
const LISTED: usize = 500;

#[derive(Default)]
pub struct Roster(Mutex<Seats>);

#[derive(Default)]
struct Seats {
    /// As many as there are connections.
    taken: AHashMap<ConnectionId, Arc<Meter>>,
    gone: VecDeque<Attendance>,
    forgotten: u64,
}

/// Open connections first, then by their latest traffic.
#[derive(Debug, Default, Serialize)]
pub struct Clients {
    pub listed: Vec<Attendance>,
    /// How many more there are, or were.
    pub unlisted: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Attendance {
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
pub struct Seat {
    meter: Arc<Meter>,
    /// The meter's client. While it is shared, any change to a client gives it a new address.
    client: Arc<Client>,
}

struct Meter {
    client: Mutex<Arc<Client>>,
    first_seen: Time,
    last_seen: AtomicU64,
    sent: Count,
    received: Count,
}

#[derive(Default)]
struct Count {
    bytes: AtomicU64,
    operations: AtomicU64,
}

impl Roster {
    pub fn enter(&self, now: Time, client: &Arc<Client>) -> Seat {
        let meter = Arc::new(Meter {
            client: Mutex::new(Arc::clone(client)),
            first_seen: now,
            last_seen: AtomicU64::new(now.unix_nanos()),
            sent: Count::default(),
            received: Count::default(),
        });
        self.0.lock().taken.insert(client.connection, Arc::clone(&meter));
        Seat { meter, client: Arc::clone(client) }
    }

    pub fn leave(&self, seat: &Seat, close: Option<Close>) {
        let mut attendance = seat.meter.read();
        attendance.closed_by = close.map(|close| match close.by {
            Side::Client => "client",
            Side::Server => "server",
        });
        let mut seats = self.0.lock();
        seats.taken.remove(&seat.client.connection);
        // Port checks would soon push every real client out.
        if attendance.sent.bytes > 0 || attendance.received.operations > 1 {
            seats.gone.push_back(attendance);
        }
        if seats.gone.len() > LISTED {
            seats.gone.pop_front();
            seats.forgotten += 1;
        }
    }

    pub fn list(&self) -> Clients {
        let seats = self.0.lock();
        let taken: Vec<_> = seats.taken.values().cloned().collect();
        let mut clients = Vec::from(seats.gone.clone());
        let forgotten = seats.forgotten;
        drop(seats);

        clients.extend(taken.iter().map(|meter| meter.read()));
        clients.sort_by_key(|it| (it.closed_by.is_some(), Reverse(it.last_seen)));
        let unlisted = forgotten + clients.len().saturating_sub(LISTED) as u64;
        clients.truncate(LISTED);
        Clients { listed: clients, unlisted }
    }
}

impl Seat {
    #[inline]
    pub fn count(&mut self, now: Time, client: &Arc<Client>, from: Side, traffic: Traffic) {
        let count = match from {
            Side::Client => &self.meter.sent,
            Side::Server => &self.meter.received,
        };
        // There is one writer, so these need no locked instruction.
        count.bytes.store(count.bytes.load(Relaxed) + traffic.bytes, Relaxed);
        count.operations.store(count.operations.load(Relaxed) + traffic.operations, Relaxed);
        self.meter.last_seen.store(now.unix_nanos(), Relaxed);
        if !Arc::ptr_eq(&self.client, client) {
            self.client = Arc::clone(client);
            *self.meter.client.lock() = Arc::clone(client);
        }
    }
}

impl Meter {
    fn read(&self) -> Attendance {
        let [sent, received] = [&self.sent, &self.received].map(|count| Traffic {
            bytes: count.bytes.load(Relaxed),
            operations: count.operations.load(Relaxed),
        });
        Attendance {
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
    use crate::track::ending::Ending;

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
        let mut seat = roster.enter(NOW, &client);
        seat.count(NOW, &client, Side::Client, PING);
        Arc::make_mut(&mut client).name = Some("checkout".into());
        seat.count(NOW, &client, Side::Client, PING);
        let listed = &roster.list().listed[0];
        assert_eq!(listed.client.name.as_deref(), Some("checkout"));
        assert_eq!((listed.sent.bytes, listed.sent.operations, listed.received.bytes), (12, 2, 0));

        roster.leave(&seat, Some(CLOSE));
        assert_eq!(roster.list().listed[0].closed_by, Some("server"));
    }

    #[test]
    fn churn_is_counted_and_does_not_hide_an_open_client() {
        let roster = Roster::default();
        let _open = roster.enter(Time::default(), &client(0));
        for client in (1..=2 * LISTED as u64).map(client) {
            let mut seat = roster.enter(NOW, &client);
            seat.count(NOW, &client, Side::Client, PING);
            roster.leave(&seat, Some(CLOSE));
        }
        let Clients { listed: clients, unlisted } = roster.list();
        assert_eq!((clients.len(), unlisted), (LISTED, LISTED as u64 + 1));
        assert_eq!(clients[0].client.connection, 0);
    }

    #[test]
    fn a_port_check_leaves_no_trace() {
        let (roster, client) = (Roster::default(), client(1));
        let mut seat = roster.enter(NOW, &client);
        seat.count(NOW, &client, Side::Server, Traffic { bytes: 400, operations: 1 });
        roster.leave(&seat, Some(CLOSE));
        assert!(roster.list().listed.is_empty());
    }
}
