//! The read with which a KV library finds out whether a key that blocked its create is only a marker.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::history::KvRead;
use super::write::is_marker;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::{header, kv};
use crate::wire::nats::{Headers, Message};
use crate::wire::subject::{Name, name, number};

#[derive(Deserialize)]
struct MessageGetReply {
    message: Entry,
}

#[derive(Deserialize)]
struct Entry {
    subject: Name,
    seq: u64,
    #[serde(default)]
    hdrs: String,
}

pub fn read(operation: Operation, reply: &Message<'_>) -> Option<KvRead> {
    match operation {
        Operation::DirectGet => Some(KvRead {
            subject: name(reply.headers.get(header::SUBJECT)?),
            sequence: number(reply.headers.get(header::SEQUENCE)?)?,
            is_marker: marks_removal(reply.headers),
        }),
        Operation::MessageGet => {
            let MessageGetReply { message } = serde_json::from_slice(reply.whole_body()?).ok()?;
            let is_marker = marks_removal(Headers::new(&STANDARD.decode(message.hdrs).ok()?));
            Some(KvRead { subject: message.subject, sequence: message.seq, is_marker })
        }
        _ => None,
    }
}

/// Whether the entry's subject is in the bucket that this stream holds.
pub fn is_of(read: &KvRead, stream: &str) -> bool {
    kv::bucket_of(&read.subject).is_some_and(|bucket| kv::stream_of(bucket) == stream)
}

/// The server leaves a marker of its own when a key expires.
fn marks_removal(headers: Headers<'_>) -> bool {
    headers.get(header::KV_OPERATION).is_some_and(is_marker)
        || headers.get(header::MARKER_REASON).is_some()
}
