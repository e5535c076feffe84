//! Rules about a connection as a whole.

mod auth_failed;
mod cluster_bypass;
mod connection_churn;
mod lame_duck;
mod max_payload;
mod permission_denied;
mod server_error;
mod slow_consumer;
mod stale_connection;
#[cfg(test)]
mod tests;
mod tls_failed;
mod traffic_unreadable;

use super::Rule;
use super::finding::{Detail, ServerError};
use crate::time::millis;
use crate::track::health::{HealthEvent, Stall};

pub const RULES: &[&Rule] = &[
    &permission_denied::RULE,
    &auth_failed::RULE,
    &max_payload::RULE,
    &slow_consumer::RULE,
    &stale_connection::RULE,
    &connection_churn::RULE,
    &tls_failed::RULE,
    &server_error::RULE,
    &cluster_bypass::RULE,
    &lame_duck::RULE,
    &traffic_unreadable::RULE,
];

fn read_stall(stall: Stall) -> impl Detail {
    move |finding| {
        finding
            .fact("blocked_ms", millis(stall.length))
            .seen(stall.began, "the client stopped taking bytes")
    }
}

/// Adds the client, and the server's `-ERR` if it sent one.
fn connection_facts(event: &HealthEvent) -> impl Detail {
    move |finding| {
        let HealthEvent { client, complaint, .. } = event;
        finding.client(client).fact("client_name", &client.name).fact("user", &client.user).with(
            complaint.as_ref(),
            |finding, complaint| {
                let closes = complaint.entry.is_some_and(|entry| entry.closes);
                finding.server_error(ServerError {
                    description: complaint.text.clone(),
                    context: closes.then(|| "after which it closes the connection".to_owned()),
                    ..ServerError::default()
                })
            },
        )
    }
}
