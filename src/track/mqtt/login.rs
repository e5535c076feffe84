//! A CONNECT, and what lately became of other connections with its client id.

use std::sync::Arc;
use std::time::Duration;

use super::kept;
use crate::time::Time;
use crate::track::client::Client;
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

#[derive(Clone, Debug)]
pub struct Attempt {
    pub client: Arc<Client>,
    pub sent: Time,
    pub client_id: Name,
    pub protocol_level: u8,
    pub has_password: bool,
    pub flaw: Option<Flaw>,
}

/// What makes the server drop a CONNECT before it looks at JetStream.
#[derive(Clone, Debug)]
pub enum Flaw {
    Version,
    PasswordWithoutUser,
    WillTopic(Name),
}

impl Attempt {
    /// Also tells the context who the client is.
    pub(super) fn begin(cx: &mut Context, connect: &Connect<'_>) -> Self {
        cx.update_client(|client| client.introduce(&as_nats_login(connect)));
        Self {
            client: Arc::clone(&cx.client),
            sent: cx.now,
            client_id: kept(connect.client_id),
            protocol_level: connect.protocol_level,
            has_password: connect.password.is_some(),
            flaw: Flaw::of(connect),
        }
    }
}

impl Flaw {
    fn of(connect: &Connect<'_>) -> Option<Self> {
        if connect.protocol_level != LEVEL_3_1_1 || connect.protocol_name != b"MQTT" {
            return Some(Self::Version);
        }
        if connect.password.is_some() && connect.user.is_none() {
            return Some(Self::PasswordWithoutUser);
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
}

impl Unanswered {
    pub(super) fn new(cx: &Context, attempt: Attempt) -> Self {
        let mut unanswered = Self { waited: cx.now - attempt.sent, attempt, takeover: None };
        if unanswered.was_held_for_a_second() {
            let Attempt { client_id, sent, .. } = &unanswered.attempt;
            let latest = cx.account.mqtt_ids.0.get(client_id);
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

/// What last happened to each client id of an account.
pub struct ClientIds(Table<Name, (Time, Turnover)>);

impl Default for ClientIds {
    fn default() -> Self {
        Self(Table::new(&CLIENT_IDS))
    }
}

pub(super) fn note(cx: &mut Context, client_id: &Name, what: Turnover) {
    let ids = &mut cx.account.mqtt_ids.0;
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
