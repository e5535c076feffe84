//! Reads an MQTT CONNECT as a login.

use std::sync::Arc;

use crate::track::followers::context::Context;
use crate::track::mqtt::event::{ConnectAttempt, ConnectFlaw, kept};
use crate::wire::handshake;
use crate::wire::mqtt::Connect;

/// Also tells the context who the client is.
pub fn begin(cx: &mut Context, connect: &Connect<'_>) -> ConnectAttempt {
    cx.update_client(|client| client.introduce(&handshake::Connect::of_mqtt(connect)));
    cx.ensure_placed();
    let (client_id, protocol_level) = (kept(connect.client_id), connect.protocol_level);
    let (ids, counters) = (&mut cx.account.lock().mqtt_ids, &cx.resources.counters);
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
