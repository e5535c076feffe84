//! What lately became of the connections with each MQTT client id.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use super::event::{ClientIdClash, ConnectAttempt, PENALTY, SLACK, Takeover, UnansweredConnect};
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::{Client, ConnectionId};
use crate::track::base::counters::Counters;
use crate::track::base::table::Table;
use crate::wire::mqtt::LEVEL_3_1_1;
use crate::wire::subject::Name;

/// One takeover is a device that replaces its own dead connection. This many in a row are two devices.
const TAKEOVERS_IN_A_CLASH: u32 = 3;

/// The latest CONNECT with a client id.
#[derive(Clone, Copy)]
struct LatestConnect {
    at: Time,
    connection: ConnectionId,
    address: SocketAddr,
    has_failed: bool,
    has_evicted: bool,
    /// How many connections in a row were evicted for this id.
    takeovers: u32,
}

/// Shared by the devices that are connected to one server, and gone with the last of them.
pub struct ConnectedDevices;

/// What last happened to each client id of an account.
pub struct ClientIds {
    takeovers: Table<Name, (Time, Takeover)>,
    connects: Table<Name, LatestConnect>,
    servers: Vec<(SocketAddr, Weak<ConnectedDevices>)>,
}

impl Default for ClientIds {
    fn default() -> Self {
        Self {
            takeovers: Table::new(&limits::MQTT_CLIENT_IDS),
            connects: Table::new(&limits::MQTT_CLIENT_IDS),
            servers: Vec::new(),
        }
    }
}

impl ClientIds {
    const MOST_SERVERS: usize = 32;

    pub fn devices_on(&self, server: SocketAddr) -> Option<Arc<ConnectedDevices>> {
        self.servers.iter().filter(|(known, _)| *known == server).find_map(|(_, it)| it.upgrade())
    }

    pub fn join(&mut self, server: SocketAddr) -> Arc<ConnectedDevices> {
        self.devices_on(server).unwrap_or_else(|| {
            let devices_on = Arc::new(ConnectedDevices);
            self.servers.retain(|(_, it)| it.strong_count() > 0);
            self.servers.truncate(Self::MOST_SERVERS - 1);
            self.servers.push((server, Arc::downgrade(&devices_on)));
            devices_on
        })
    }

    pub fn transfer_all(&mut self, to: &mut Self, counters: &Counters) {
        self.takeovers.transfer_all(&mut to.takeovers, counters);
        self.connects.transfer_all(&mut to.connects, counters);
        to.servers.append(&mut self.servers);
    }

    /// Notes a CONNECT, and returns whether it is a library's retry with MQTT 3.1.
    pub fn connecting(
        &mut self,
        now: Time,
        client: &Client,
        client_id: &Name,
        protocol_level: u8,
        counters: &Counters,
    ) -> bool {
        self.connects.expire(now);
        let earlier = self.connects.get(client_id);
        let is_fallback = protocol_level < LEVEL_3_1_1
            && earlier.is_some_and(|it| it.has_failed && it.address.ip() == client.address.ip());
        let takeovers = earlier.filter(|it| it.has_evicted).map_or(0, |it| it.takeovers);
        if !is_fallback {
            let latest = LatestConnect { takeovers, ..LatestConnect::new(now, client) };
            self.connects.insert(now, client_id.clone(), latest, counters);
        }
        is_fallback
    }

    pub fn failed(&mut self, now: Time, attempt: &ConnectAttempt, counters: &Counters) {
        if attempt.protocol_level == LEVEL_3_1_1 {
            let latest =
                LatestConnect { has_failed: true, ..LatestConnect::new(now, &attempt.client) };
            self.connects.insert(now, attempt.client_id.clone(), latest, counters);
        }
    }

    /// The server closed the connection `now`, without a CONNACK.
    pub fn unanswered(&self, now: Time, attempt: ConnectAttempt) -> UnansweredConnect {
        let has_connected_devices = self.devices_on(attempt.client.server_address).is_some();
        let waited = now - attempt.sent;
        let mut unanswered =
            UnansweredConnect { waited, attempt, takeover: None, has_connected_devices };
        if unanswered.was_held_for_a_second() {
            let ConnectAttempt { client_id, sent, .. } = &unanswered.attempt;
            let latest = self.takeovers.get(client_id);
            unanswered.takeover = latest.filter(|(at, _)| *sent - *at < PENALTY + SLACK).cloned();
        }
        unanswered
    }

    /// The server has closed an established connection, perhaps for a rival with its id.
    pub fn clash(
        &mut self,
        now: Time,
        evicted: &Arc<Client>,
        client_id: &Name,
        counters: &Counters,
    ) -> Option<ClientIdClash> {
        let rival = *self.connects.get(client_id)?;
        if client_id.is_empty() || rival.connection == evicted.connection || now - rival.at > SLACK
        {
            return None;
        }
        let takeovers = rival.takeovers.saturating_add(1);
        let latest = LatestConnect { takeovers, has_evicted: true, ..rival };
        self.connects.insert(now, client_id.clone(), latest, counters);
        (takeovers >= TAKEOVERS_IN_A_CLASH).then(|| ClientIdClash {
            evicted: Arc::clone(evicted),
            client_id: client_id.clone(),
            rival: (rival.at, rival.address),
            takeovers,
        })
    }

    pub fn note(&mut self, now: Time, client_id: &Name, half: Takeover, counters: &Counters) {
        // The newcomer says more than the connection that it evicted.
        let is_eviction = match (self.takeovers.get(client_id), &half) {
            (Some((at, Takeover::Accepted(newcomer))), Takeover::Dropped(old)) => {
                newcomer.connection != old.connection && now - *at < SLACK
            }
            _ => false,
        };
        // The server makes up an id for each client that has none.
        if !is_eviction && !client_id.is_empty() {
            self.takeovers.insert(now, client_id.clone(), (now, half), counters);
        }
    }
}

impl LatestConnect {
    fn new(at: Time, client: &Client) -> Self {
        let Client { connection, address, .. } = *client;
        Self { at, connection, address, has_failed: false, has_evicted: false, takeovers: 0 }
    }
}
