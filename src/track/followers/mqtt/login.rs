//! Reads an MQTT CONNECT as a login.

use std::sync::Arc;

use crate::track::followers::context::Context;
use crate::track::mqtt::event::{ConnectAttempt, ConnectFlaw, kept};
use crate::wire::handshake;
use crate::wire::mqtt::{Connect, Field, LEVEL_3_1_1};

/// Also tells the context who the client is.
pub fn begin(cx: &mut Context, connect: &Connect<'_>) -> ConnectAttempt {
    cx.update_client(|client| client.introduce(&as_nats_login(connect)));
    let (client_id, protocol_level) = (kept(connect.client_id), connect.protocol_level);
    let (ids, counters) = (&mut cx.account.mqtt_ids, &cx.resources.counters);
    ConnectAttempt {
        is_fallback: ids.connecting(cx.now, &cx.client, &client_id, protocol_level, counters),
        client: Arc::clone(&cx.client),
        sent: cx.now,
        client_id,
        protocol_level,
        has_password: connect.password.is_some(),
        flaw: ConnectFlaw::of(connect),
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
