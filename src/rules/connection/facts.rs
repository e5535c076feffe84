//! What findings about a connection share.

use crate::rules::finding::{Detail, ServerError};
use crate::time::millis;
use crate::track::health::event::HealthEvent;
use crate::track::health::reader::ReadStall;

pub fn read_stall(stall: ReadStall) -> impl Detail {
    move |finding| {
        finding
            .fact("blocked_ms", millis(stall.length))
            .seen(stall.began, "the client stopped taking bytes")
    }
}

/// Adds the client, and the server's `-ERR` if it sent one.
pub fn connection_facts(event: &HealthEvent) -> impl Detail {
    move |finding| {
        let HealthEvent { client, err: complaint, .. } = event;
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
