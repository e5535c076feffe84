//! What a finding is about, and the keys that it is folded by.

use std::hash::Hash;

use ahash::RandomState;

use crate::analyzer::{Client, Finding};

/// The names in a finding, not yet masked.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub stream: Option<&'a str>,
    pub consumer: Option<&'a str>,
    /// Or NATS Streaming's channel.
    pub subject: Option<&'a str>,
    pub client: Option<&'a Client>,
    /// Who was given the client's request, and may be the one at fault.
    pub responder: Option<&'a str>,
}

impl<'a> Scope<'a> {
    pub fn of(finding: &'a Finding) -> Self {
        let fact = |key| finding.text_fact(key);
        let consumer = fact("consumer");
        Self {
            stream: fact("stream"),
            consumer,
            // A consumer's finding can stand for messages on many subjects.
            subject: fact("channel").or_else(|| fact("subject").filter(|_| consumer.is_none())),
            client: finding.client.as_deref(),
            responder: fact("responder"),
        }
    }
}

/// Keyed hashes, so that a finding that is only counted copies no text. Each includes its cause.
#[derive(Clone, Copy)]
pub struct Keys {
    /// What the rule says that it is about; else its stream and consumer; else its client.
    pub object: u64,
    /// The object, any responder, and the client, which stays the same when it reconnects.
    pub pair: u64,
    /// The pair and the connection, for a client that has no name to tell it from its neighbours.
    pub connection: Option<u64>,
    /// The pair, and all else that a list of members tells apart.
    pub member: u64,
}

impl Keys {
    pub fn of(cause: impl Hash, finding: &Finding, hasher: &RandomState) -> Self {
        let Scope { stream, consumer, subject, client, responder } = Scope::of(finding);
        let account = (cause, client.map(|it| (it.system, &it.account)));
        let host = client.map(|it| (it.address.ip(), &it.name));
        let object = match (&finding.object, stream.or(consumer)) {
            (Some(object), _) => hasher.hash_one((account, object)),
            (None, Some(_)) => hasher.hash_one((account, stream, consumer)),
            (None, None) => hasher.hash_one((account, host)),
        };
        let pair =
            hasher.hash_one((object, host, responder, client.map(|it| (&it.library, &it.user))));
        let unnamed = client.filter(|it| it.name.is_none());
        let connection = unnamed.map(|it| hasher.hash_one((pair, it.connection)));
        let subject = subject.filter(|_| stream.is_none());
        let member = hasher.hash_one((pair, connection, stream, consumer, subject));
        Self { object, pair, connection, member }
    }
}
