//! An application's message as it passes one connection, in whichever protocol.

use std::sync::Arc;

use crate::time::Time;
use crate::track::account::lock::AccountRef;
use crate::track::base::client::Client;
use crate::track::base::inbox::stable_hash;
use crate::wire::nats::{BODY_PREFIX, Headers, Message};

/// Shorter bodies, such as `ok` and `{}`, are everybody's.
const DISTINCTIVE: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Nats,
    Mqtt,
    Stan,
}

#[derive(Clone, Copy, Default)]
pub struct Sighting<'a> {
    pub protocol: Protocol,
    /// An MQTT topic as the subject that it becomes; a NATS Streaming channel.
    pub subject: &'a [u8],
    pub topic: Option<&'a [u8]>,
    pub reply: Option<&'a [u8]>,
    pub headers: Headers<'a>,
    /// As much as was kept.
    pub body: &'a [u8],
    pub size: usize,
}

/// Where and when a message was seen.
#[derive(Clone, Copy)]
pub struct Vantage<'a> {
    pub now: Time,
    pub client: &'a Arc<Client>,
    pub account: &'a AccountRef,
}

/// Hashes by which a delivery is known for a publish, since NATS gives a message no identity.
#[derive(Clone, Copy, Debug)]
pub struct Likeness {
    /// Subject, reply subject, headers and body.
    pub whole: u64,
    /// What survives an import, a mapping or a transform.
    pub body: u64,
}

impl<'a> Sighting<'a> {
    pub fn of(message: &Message<'a>) -> Self {
        Self {
            subject: message.head.subject,
            reply: message.head.reply,
            headers: message.headers,
            body: message.body,
            size: message.body_size(),
            ..Self::default()
        }
    }

    pub fn likeness(&self) -> Likeness {
        let body = self.body_hash();
        let is_stan = self.protocol == Protocol::Stan;
        let whole = stable_hash((body, is_stan, self.subject, self.reply, self.headers.block()));
        Likeness { whole, body }
    }

    pub fn body_hash(&self) -> u64 {
        // Of a large body, only so much is sure to be kept on both sides.
        let start = self.body.get(..BODY_PREFIX).unwrap_or(self.body);
        stable_hash((self.size, start, (self.size < DISTINCTIVE).then_some(self.subject)))
    }
}
