//! Rules for MQTT clients of nats-server.

mod connect_refused;
mod jetstream_fault;
mod qos_stalled;
mod remedy;
mod setup_failed;
mod subscribe_refused;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::Rule;
use super::finding::Detail;
use crate::time::Time;
use crate::track::client::Client;
use crate::track::lookup::{Lookup, NoAnswer};

/// A close without a CONNACK is a failed set-up only if the CONNECT does not explain it.
pub const RULES: &[&Rule] =
    &[&connect_refused::RULE, &setup_failed::RULE, &subscribe_refused::RULE, &qos_stalled::RULE];

/// The last step: names the device, and puts what was seen in order, ahead of the notes.
/// A fleet fails together, so repeats fold by account, or else by server.
fn device_facts(client: &Arc<Client>) -> impl Detail {
    move |mut finding| {
        finding.evidence.sort_by_key(|evidence| evidence.time.unwrap_or(Time::MAX));
        let fleet = match &client.account {
            Some(account) => format!("account {account}"),
            None => format!("server {}", client.server_address),
        };
        finding.client(client).fact("client_id", &client.name).about(fleet)
    }
}

/// Notes that no lookup ran, or why it failed.
fn lookup_gaps(lookup: &Lookup) -> impl Detail {
    move |finding| {
        finding.with(lookup.missing.as_ref(), |finding, why| match why {
            NoAnswer::Off => finding.note("the account's JetStream limits were not seen"),
            NoAnswer::Failed(reason) => finding.note(format!("no more is known, because {reason}")),
        })
    }
}
