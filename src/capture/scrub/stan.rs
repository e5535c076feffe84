//! Tells the protobuf of NATS Streaming, which diagnoses need, from the data that it wraps.
//!
//! Most of it travels on ordinary inboxes, and an application's own protobuf can
//! have the same shape. So a subject counts only once STAN itself has named it.

use std::ops::Range;

use hashlink::LruCache;

use crate::analyzer::Side;
use crate::capture::event::Asset;
use crate::wire::nats::Head;
use crate::wire::stan::{Fields, PREFIX, PUBLISH_PREFIX};
use crate::wire::subject::name;

const MAX_NAMES: usize = 1024;
const MAX_NAME: usize = 256;
/// When a message can have been stored: 2015 to 2100, in nanoseconds.
const STORED_AT: Range<u64> = 1_420_000_000_000_000_000..4_100_000_000_000_000_000;

pub enum Framing {
    /// All of it is protocol. Its reply completes the `settings` of a session or a subscription.
    Control { settings: Option<Asset> },
    /// These parts are the application's.
    Around(Vec<Range<usize>>),
}

pub struct Stan {
    /// Subjects and channels that STAN messages on this connection have named.
    names: LruCache<Box<[u8]>, Named>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Named {
    Subject,
    Channel,
}

impl Default for Stan {
    fn default() -> Self {
        Self { names: LruCache::new(MAX_NAMES) }
    }
}

impl Stan {
    pub fn framing(&mut self, from: Side, head: &Head<'_>, body: &[u8]) -> Option<Framing> {
        let fields = Fields::parse(body)?;
        let is_stored = fields.number(5).is_some_and(|time| STORED_AT.contains(&time));
        if fields.number(1).is_some() && (is_stored || self.is_subject(head.subject)) {
            self.learn(fields.bytes(2)?, Named::Channel);
            return Some(Framing::Around(fields.strings_except(&[2, 3])));
        }
        // A PubMsg repeats its channel at the end of its subject.
        let channel = fields.bytes(3).filter(|channel| head.subject.ends_with(channel));
        let prefix =
            channel.and_then(|channel| head.subject.strip_suffix(channel)?.strip_suffix(b"."));
        if head.subject.starts_with(PUBLISH_PREFIX)
            || prefix.is_some_and(|prefix| self.is_subject(prefix))
        {
            self.learn(head.reply.unwrap_or_default(), Named::Subject);
            return Some(Framing::Around(fields.strings_except(&[1, 2, 3, 4, 6])));
        }
        let is_ack = fields.count() == 2
            && fields.number(2).is_some()
            && fields
                .bytes(1)
                .is_some_and(|channel| self.names.get(channel) == Some(&Named::Channel));
        let is_connect = head.reply.is_some() && is_connect_request(&fields);
        if !is_ack && !is_connect && !self.is_subject(head.subject) {
            return None;
        }
        // The connect reply lists the server's subjects, and a subscription names its two inboxes.
        let sets_up = from == Side::Client && (is_connect || fields.number(6).is_some());
        let naming: &[u32] = match from {
            Side::Client if is_connect => &[2],
            Side::Client if sets_up => &[4],
            Side::Client => &[],
            Side::Server => &[1, 2, 3, 4, 6, 7],
        };
        // The server's other replies begin with an id or an error, which have no dot.
        let named =
            naming.iter().filter_map(|&tag| fields.bytes(tag)).filter(|text| text.contains(&b'.'));
        named.chain(head.reply).for_each(|subject| self.learn(subject, Named::Subject));
        let text = |tag| fields.bytes(tag).map(|bytes| name(bytes).into_string());
        let settings = Asset {
            stream: name(head.subject).into_string(),
            consumer: text(4).filter(|_| !is_connect),
        };
        Some(Framing::Control { settings: sets_up.then_some(settings) })
    }

    fn is_subject(&mut self, subject: &[u8]) -> bool {
        subject.starts_with(PREFIX) || self.names.get(subject) == Some(&Named::Subject)
    }

    fn learn(&mut self, text: &[u8], named: Named) {
        if (1..=MAX_NAME).contains(&text.len()) && self.names.get(text).is_none() {
            self.names.insert(text.into(), named);
        }
    }
}

/// Its subject is the client's choice, but it always offers an inbox for heartbeats.
fn is_connect_request(fields: &Fields<'_>) -> bool {
    fields.bytes(1).is_some() && fields.bytes(2).is_some_and(|inbox| inbox.starts_with(b"_INBOX."))
}
