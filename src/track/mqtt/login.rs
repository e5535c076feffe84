//! A CONNECT, and what lately became of other connections with its client id.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::kept;
use crate::time::Time;
use crate::track::client::{Client, ConnectionId};
use crate::track::context::Context;
use crate::track::table::{Limit, Table};
use crate::wire::handshake;
use crate::wire::mqtt::{Connect, Field, LEVEL_3_1_1};
use crate::wire::subject::Name;

static CLIENT_IDS: Limit = Limit {
    name: "mqtt_client_ids",
    capacity: 50_000,
    mebibytes: 8,
    lifetime: Duration::from_secs(3),
};

/// For this long after a takeover, the server holds a CONNECT with that id as long, and drops it.
const PENALTY: Duration = Duration::from_secs(1);
/// What the network and the server may add to that.
const SLACK: Duration = Duration::from_millis(500);
/// One takeover is a device that replaces its own dead connection. This many in a row are two devices.
const CONTEST: u32 = 3;

#[derive(Clone, Debug)]
pub struct Attempt {
    pub client: Arc<Client>,
    pub sent: Time,
    pub client_id: Name,
    pub protocol_level: u8,
    pub has_password: bool,
    pub flaw: Option<Flaw>,
    /// Eclipse Paho's libraries try MQTT 3.1 after any failure with 3.1.1, which has been reported.
    pub is_fallback: bool,
}

/// What makes the server drop a CONNECT before it looks at JetStream.
#[derive(Clone, Debug)]
pub enum Flaw {
    Version,
    StrayWillFlags,
    /// The reserved flag, or a will QoS of 3.
    UndefinedFlags,
    PasswordWithoutUser,
    /// The CONNACK for this can get lost over WebSocket, where the server closes without flushing.
    SessionWithoutId,
    WillTopic(Name),
}

impl Attempt {
    /// Also tells the context who the client is.
    pub(super) fn begin(cx: &mut Context, connect: &Connect<'_>) -> Self {
        cx.update_client(|client| client.introduce(&as_nats_login(connect)));
        let client_id = kept(connect.client_id);
        cx.account.mqtt_ids.claims.expire(cx.now);
        let earlier = cx.account.mqtt_ids.claims.get(&client_id);
        let is_fallback = connect.protocol_level < LEVEL_3_1_1
            && earlier.is_some_and(|claim| {
                claim.has_failed && claim.address.ip() == cx.client.address.ip()
            });
        let takeovers =
            earlier.filter(|claim| claim.has_evicted).map_or(0, |claim| claim.takeovers);
        if !is_fallback {
            Claim { takeovers, ..Claim::new(cx) }.keep(cx, &client_id);
        }
        Self {
            client: Arc::clone(&cx.client),
            sent: cx.now,
            client_id,
            is_fallback,
            protocol_level: connect.protocol_level,
            has_password: connect.password.is_some(),
            flaw: Flaw::of(connect),
        }
    }

    /// A character of the client id for which 2.15 refuses it, though older servers do not.
    pub fn barred_in_id(&self) -> Option<char> {
        self.client_id.chars().find(|c| c.is_whitespace() || ".*>".contains(*c))
    }

    pub(super) fn failed(&self, cx: &mut Context) {
        if self.protocol_level == LEVEL_3_1_1 {
            Claim { has_failed: true, ..Claim::new(cx) }.keep(cx, &self.client_id);
        }
    }
}

impl Flaw {
    fn of(connect: &Connect<'_>) -> Option<Self> {
        if connect.protocol_level != LEVEL_3_1_1 || connect.protocol_name != b"MQTT" {
            return Some(Self::Version);
        }
        if connect.has_stray_will_flags {
            return Some(Self::StrayWillFlags);
        }
        if connect.has_reserved_flag || connect.will.as_ref().is_some_and(|will| will.qos > 2) {
            return Some(Self::UndefinedFlags);
        }
        if connect.password.is_some() && connect.user.is_none() {
            return Some(Self::PasswordWithoutUser);
        }
        if connect.client_id.is_empty() && !connect.clean_session {
            return Some(Self::SessionWithoutId);
        }
        let topic = connect.will.as_ref()?.topic;
        let is_barred = |byte: &u8| matches!(byte, b'+' | b'#' | 0) || byte.is_ascii_whitespace();
        (topic.is_empty() || topic.iter().any(is_barred)).then(|| Self::WillTopic(kept(topic)))
    }
}

/// The server also tries the password as a token and as a JWT.
fn as_nats_login(connect: &Connect<'_>) -> handshake::Connect {
    let text = |bytes: &[u8]| (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into());
    let field = |field: &Option<Field<'_>>| text(field.as_ref()?.value);
    let password: Option<String> = field(&connect.password);
    let version = match connect.protocol_level {
        3 => Some("3.1"),
        LEVEL_3_1_1 => Some("3.1.1"),
        5 => Some("5"),
        _ => None,
    };
    handshake::Connect {
        name: text(connect.client_id),
        lang: Some("MQTT".into()),
        version: version.map(Into::into),
        // A token needs some user name beside it, and is often given as both.
        user: field(&connect.user).filter(|user| password.as_ref() != Some(user)),
        auth_token: password.clone(),
        pass: password,
        ..handshake::Connect::default()
    }
}

pub struct Unanswered {
    pub attempt: Attempt,
    /// From the CONNECT to the close.
    pub waited: Duration,
    /// What shows that the client id had just been taken over.
    pub takeover: Option<(Time, Turnover)>,
    /// Other devices of the account are connected to this server, so its MQTT streams are set up.
    pub has_company: bool,
}

impl Unanswered {
    pub(super) fn new(cx: &Context, attempt: Attempt) -> Self {
        let has_company = cx.account.mqtt_ids.company(cx.client.server_address).is_some();
        let mut unanswered =
            Self { waited: cx.now - attempt.sent, attempt, takeover: None, has_company };
        if unanswered.was_held_for_a_second() {
            let Attempt { client_id, sent, .. } = &unanswered.attempt;
            let latest = cx.account.mqtt_ids.turnovers.get(client_id);
            unanswered.takeover = latest.filter(|(at, _)| *sent - *at < PENALTY + SLACK).cloned();
        }
        unanswered
    }

    pub fn was_held_for_a_second(&self) -> bool {
        (PENALTY.mul_f32(0.95)..PENALTY + SLACK).contains(&self.waited)
    }
}

/// The two halves of a takeover. Either may happen out of sight.
#[derive(Clone, Debug)]
pub enum Turnover {
    Accepted(Arc<Client>),
    /// The server closed an established connection.
    Dropped(Arc<Client>),
}

/// The latest CONNECT with a client id.
#[derive(Clone, Copy)]
struct Claim {
    at: Time,
    connection: ConnectionId,
    address: SocketAddr,
    has_failed: bool,
    has_evicted: bool,
    /// How many connections in a row were evicted for this id.
    takeovers: u32,
}

impl Claim {
    fn new(cx: &Context) -> Self {
        let Client { connection, address, .. } = *cx.client;
        Self {
            at: cx.now,
            connection,
            address,
            has_failed: false,
            has_evicted: false,
            takeovers: 0,
        }
    }

    fn keep(self, cx: &mut Context, client_id: &Name) {
        cx.account.mqtt_ids.claims.insert(cx.now, client_id.clone(), self, &cx.shared.counters);
    }
}

/// Connections that keep evicting each other.
pub struct Contest {
    pub evicted: Arc<Client>,
    pub client_id: Name,
    /// When, and from where, the CONNECT came that evicted it.
    pub rival: (Time, SocketAddr),
    pub takeovers: u32,
}

/// The server has closed an established connection.
pub(super) fn contest(cx: &mut Context, client_id: &Name) -> Option<Contest> {
    let claim = *cx.account.mqtt_ids.claims.get(client_id)?;
    if client_id.is_empty() || claim.connection == cx.client.connection || cx.now - claim.at > SLACK
    {
        return None;
    }
    let takeovers = claim.takeovers.saturating_add(1);
    Claim { takeovers, has_evicted: true, ..claim }.keep(cx, client_id);
    (takeovers >= CONTEST).then(|| Contest {
        evicted: Arc::clone(&cx.client),
        client_id: client_id.clone(),
        rival: (claim.at, claim.address),
        takeovers,
    })
}

/// Shared by the devices that are connected to one server, and gone with the last of them.
pub(super) struct Company;

/// What last happened to each client id of an account.
pub struct ClientIds {
    turnovers: Table<Name, (Time, Turnover)>,
    claims: Table<Name, Claim>,
    companies: Vec<(SocketAddr, Weak<Company>)>,
}

impl Default for ClientIds {
    fn default() -> Self {
        Self {
            turnovers: Table::new(&CLIENT_IDS),
            claims: Table::new(&CLIENT_IDS),
            companies: Vec::new(),
        }
    }
}

impl ClientIds {
    const MOST_SERVERS: usize = 32;

    fn company(&self, server: SocketAddr) -> Option<Arc<Company>> {
        self.companies.iter().filter(|(known, _)| *known == server).find_map(|(_, it)| it.upgrade())
    }

    pub(super) fn join(&mut self, server: SocketAddr) -> Arc<Company> {
        self.company(server).unwrap_or_else(|| {
            let company = Arc::new(Company);
            self.companies.retain(|(_, it)| it.strong_count() > 0);
            self.companies.truncate(Self::MOST_SERVERS - 1);
            self.companies.push((server, Arc::downgrade(&company)));
            company
        })
    }
}

pub(super) fn note(cx: &mut Context, client_id: &Name, what: Turnover) {
    let ids = &mut cx.account.mqtt_ids.turnovers;
    // The newcomer says more than the connection that it evicted.
    let is_eviction = match (ids.get(client_id), &what) {
        (Some((at, Turnover::Accepted(newcomer))), Turnover::Dropped(old)) => {
            newcomer.connection != old.connection && cx.now - *at < SLACK
        }
        _ => false,
    };
    // The server makes up an id for each client that has none.
    if !is_eviction && !client_id.is_empty() {
        ids.insert(cx.now, client_id.clone(), (cx.now, what), &cx.shared.counters);
    }
}
