//! What findings about MQTT clients share.

use crate::rules::finding::Detail;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::lookup::{Lookup, NoAnswer};
use std::sync::Arc;

/// The last step: names the device, and puts what was seen in order, ahead of the notes.
/// A fleet fails together, so repeats fold by account, or else by server.
pub fn device_facts(client: &Arc<Client>) -> impl Detail {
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
pub fn lookup_gaps(lookup: &Lookup) -> impl Detail {
    move |finding| {
        finding.with(lookup.missing.as_ref(), |finding, why| match why {
            NoAnswer::Off => finding.note("the account's JetStream limits were not seen"),
            NoAnswer::Failed(reason) => finding.note(format!("no more is known, because {reason}")),
        })
    }
}
