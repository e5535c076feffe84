//! What identifies a stream or a consumer within one account.

use super::client::Client;
use crate::wire::jetstream::ack::Route;
use crate::wire::jetstream::api::{ApiSubject, DEFAULT_PREFIX, domain_of, prefix_of};
use crate::wire::jetstream::reply::PubAck;
use crate::wire::subject::{Name, name};

/// Whose JetStream a name belongs to. A client can reach other domains, and other
/// accounts through imports, and each may have its own `ORDERS`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Realm {
    /// The API prefix that reaches it; `None` for the client's own account and domain.
    prefix: Option<Name>,
}

impl Realm {
    /// The client's own JetStream.
    pub const OWN: Self = Self { prefix: None };

    pub fn behind_prefix(client: &Client, prefix: &[u8]) -> Self {
        match domain_of(prefix) {
            None if prefix != DEFAULT_PREFIX.as_bytes() => Self { prefix: Some(name(prefix)) },
            domain => Self::in_domain(client, domain),
        }
    }

    pub fn in_domain(client: &Client, domain: Option<&[u8]>) -> Self {
        let foreign = domain.filter(|domain| {
            client.server.domain.as_ref().is_none_or(|own| own.as_bytes() != *domain)
        });
        Self { prefix: foreign.map(|domain| prefix_of(&name(domain)).into()) }
    }

    /// The API prefix that reaches it.
    pub fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or(DEFAULT_PREFIX)
    }

    /// The domain, if it is another than the client's.
    pub fn domain(&self) -> Option<Name> {
        domain_of(self.prefix().as_bytes()).map(name)
    }

    /// Whether it is another account's, reached through an import.
    pub fn is_imported(&self) -> bool {
        self.prefix.is_some() && self.domain().is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StreamId {
    pub realm: Realm,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConsumerId {
    pub stream: StreamId,
    pub name: Name,
}

impl StreamId {
    pub fn of_ack(client: &Client, ack: &PubAck) -> Self {
        let domain = ack.domain.as_ref().map(|domain| domain.as_bytes());
        Self { realm: Realm::in_domain(client, domain), name: ack.stream.clone() }
    }
}

impl ConsumerId {
    pub fn of_api(client: &Client, api: &ApiSubject<'_>) -> Option<Self> {
        let stream =
            StreamId { realm: Realm::behind_prefix(client, api.prefix), name: name(api.stream?) };
        Some(Self { stream, name: name(api.consumer?) })
    }

    pub fn of_route(client: &Client, route: Route<'_>) -> Self {
        let stream = StreamId {
            realm: Realm::in_domain(client, route.domain()),
            name: name(route.stream()),
        };
        Self { stream, name: name(route.consumer()) }
    }
}
