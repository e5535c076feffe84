//! Tells which failures a broken server could have caused: those of something that is known to have worked.
//!
//! A rule marks its finding as a symptom. Whether there is an incident to blame is decided afterwards.

use std::net::SocketAddr;

use super::context::Context;
use super::finding::{Detail, Finding, Severity};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::requests::request::{ApiCall, Request};
use crate::track::servers::symptom::{Harm, Symptom, Target};
use crate::wire::jetstream::kv;
use crate::wire::subject::Name;

impl Context<'_> {
    /// When the consumer last delivered or was described, unless it has since been found to be gone.
    pub fn consumer_last_seen(&self, id: &ConsumerId) -> Option<Time> {
        let configs = &self.account.configs;
        let seen = self.account.last_served(id).max(configs.consumer(id).map(|known| known.seen));
        seen.filter(|seen| configs.consumer_deleted(id).is_none_or(|deleted| deleted < *seen))
    }

    pub fn stream_has_worked(&self, id: &StreamId) -> bool {
        self.account.configs.stream(id).is_some() || self.account.streams.has_worked(id)
    }

    /// Whether the stream was there before the client's server restarted, with no other to keep it.
    pub fn may_be_lost(&self, client: &Client, id: &StreamId) -> bool {
        let is_alone = client.server.cluster.is_none() && client.server.jetstream;
        is_alone && id.realm == Realm::OWN && self.account.streams.is_unseen_since_restart(id)
    }

    /// Whom an API call was for, if that is known to have worked.
    pub fn proven_target(&self, call: &ApiCall) -> Option<Target> {
        let target = Target::of(call);
        let has_worked = match target {
            Target::Consumer { .. } => self.consumer_last_seen(&call.consumer_id()?).is_some(),
            Target::Stream(_) => self.stream_has_worked(&call.stream_id()?),
            _ => {
                call.realm == Realm::OWN
                    || self.account.configs.streams_in(&call.realm).next().is_some()
            }
        };
        has_worked.then_some(target)
    }

    /// What a 503 on a publish to this stream of the client's own JetStream amounts to.
    pub fn bounced_by(&self, client: &Client, stream: &Name) -> Harm {
        let id = StreamId { realm: Realm::OWN, name: stream.clone() };
        match self.may_be_lost(client, &id) {
            true => Harm::StreamGone(id.name),
            false => Harm::Failed(Target::Stream(id.name)),
        }
    }

    /// The stream that has acked publishes like this one, where no configuration says otherwise.
    pub fn stream_by_evidence(&self, request: &Request) -> Option<Name> {
        let subject = request.subject();
        let id = match kv::bucket_of(&subject) {
            Some(bucket) => StreamId { realm: Realm::OWN, name: kv::stream_of(bucket) },
            None => self.account.streams.taking(&subject)?.clone(),
        };
        let is_sole_evidence = self.account.configs.stream(&id).is_none();
        (is_sole_evidence && self.account.streams.has_worked(&id)).then_some(id.name)
    }
}

pub fn consumer(id: &ConsumerId) -> Target {
    Target::Consumer { stream: id.stream.name.clone(), name: id.name.clone() }
}

/// Marks a finding about what began at that time, if there is a harm that a server could have done.
pub fn symptom(since: Time, harm: impl Into<Option<Harm>>) -> impl Detail {
    move |finding| Finding { symptom: harm.into().map(|harm| Symptom::new(since, harm)), ..finding }
}

/// Marks a finding that has no client, about the way to a server.
pub fn symptom_at(server: Option<SocketAddr>, since: Time) -> impl Detail {
    move |finding| Finding { symptom: server.map(|server| Symptom::at(server, since)), ..finding }
}

/// Makes a notice of a finding that an incident explains.
pub fn under_incident(incident: u64) -> impl Detail {
    move |mut finding| {
        // They would send the reader to repair the client.
        finding.fixes.clear();
        finding.actions.clear();
        Finding { severity: Severity::Info, incident: Some(incident), ..finding }
    }
}
