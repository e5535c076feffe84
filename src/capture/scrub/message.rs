//! What may stay of a message's headers and body.

use hashlink::LruCache;
use memchr::memmem;
use nom::Offset;

use super::json::{self, Fate};
use super::mask::{BLANK, Masker};
use super::stan::{Framing, Stan};
use crate::analyzer::Side;
use crate::capture::event::{Asset, Role};
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::jetstream::header::KV_OPERATION;
use crate::wire::jetstream::reply::{ApiReply, PubAck};
use crate::wire::nats::{Head, Headers};
use crate::wire::subject::{matches, name};

const MAX_AWAITED: usize = 256;

/// Subjects that carry nothing but credentials.
const SEALED: [&[u8]; 4] = [
    b"$SYS.REQ.USER.AUTH",
    b"$SYS.REQ.CLAIMS.>",
    b"$SYS.REQ.ACCOUNT.*.CLAIMS.>",
    b"$SYS.ACCOUNT.*.CLAIMS.>",
];
/// Subjects on which the server describes its clients.
const SYSTEM: [&[u8]; 2] = [b"$SYS.", b"$JS.EVENT."];
/// How such a description starts, whichever subject brings it.
const SYSTEM_BODIES: [&[u8]; 2] = [br#"{"type":"io.nats."#, br#"{"server":{"#];
/// A header or a key with one of these in its name is taken to hold a secret.
const SECRET_WORDS: [&str; 11] = [
    "auth",
    "cookie",
    "credential",
    "jwt",
    "pass",
    "secret",
    "seed",
    "signature",
    "token",
    "api-key",
    "apikey",
];
/// The keys of publish acks and of a fast batch's flow messages, less a counter's value.
const ACK_KEYS: [&str; 14] = [
    "stream",
    "seq",
    "domain",
    "duplicate",
    "batch",
    "count",
    "type",
    "msgs",
    "last_seq",
    "ack_msgs",
    "error",
    "code",
    "err_code",
    "description",
];
const FLOW_MESSAGES: [&[u8]; 3] = [br#"{"type":"ack""#, br#"{"type":"gap""#, br#"{"type":"err""#];

/// Follows the requests of one connection, as far as they decide what their replies hold.
pub struct Messages {
    awaited: LruCache<Box<[u8]>, Kind>,
    stan: Stan,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Sealed,
    System,
    Configuration,
}

impl Default for Messages {
    fn default() -> Self {
        Self { awaited: LruCache::new(MAX_AWAITED), stan: Stan::default() }
    }
}

impl Messages {
    /// Whether a later file may have to repeat the message.
    pub fn is_needed_whole(&self, from: Side, head: &Head<'_>) -> bool {
        question(from, head).is_some()
            || self.awaited.peek(head.subject) == Some(&Kind::Configuration)
    }

    /// `payload` is the header block and the body.
    pub fn mask(
        &mut self,
        from: Side,
        head: &Head<'_>,
        payload: &mut [u8],
        masker: &Masker,
    ) -> Role {
        let (headers, body) = payload.split_at_mut(head.header_size.min(payload.len()));
        mask_headers(headers, masker);
        let kind = kind_of(head.subject).or_else(|| self.awaited.peek(head.subject).copied());
        let mut about = question(from, head);
        match kind {
            Some(Kind::Sealed) => body.fill(BLANK),
            Some(Kind::System) => {
                // A report may come compressed, and then nothing in it can be found.
                if !json::mask(body, &system_fate, masker) {
                    body.fill(BLANK);
                }
                masker.jwts(body);
            }
            _ => match self.stan.framing(from, head, body) {
                Some(Framing::Around(data)) => {
                    data.into_iter().for_each(|data| Self::mask_opaque(&mut body[data], masker))
                }
                Some(Framing::Control { settings }) => about = settings,
                None => mask_body(from, head, body, masker),
            },
        }
        if let Some(reply) = head.reply {
            let expected = kind_of(head.subject).or(about.as_ref().map(|_| Kind::Configuration));
            // An event that a consumer delivers has an ack subject in the reply's place.
            if let Some(expected) = expected.filter(|_| !reply.starts_with(b"$JS.ACK.")) {
                self.awaited.insert(reply.into(), expected);
            }
            if let Some(about) = about {
                return Role::Question { inbox: reply.into(), about };
            }
        }
        if kind == Some(Kind::Configuration) && from == Side::Server {
            self.awaited.remove(head.subject);
            if memmem::find(body, br#""error":"#).is_none() {
                return Role::Answer { inbox: head.subject.into() };
            }
        }
        Role::Traffic
    }

    /// For a payload that no diagnosis looks into.
    pub fn mask_opaque(payload: &mut [u8], masker: &Masker) {
        if masker.privacy.redact_payloads {
            return masker.hash(payload);
        }
        mask_system_body(payload, masker);
        masker.jwts(payload);
    }
}

fn kind_of(subject: &[u8]) -> Option<Kind> {
    if !SYSTEM.iter().any(|prefix| subject.starts_with(prefix)) {
        return None;
    }
    Some(if SEALED.iter().any(|sealed| matches(sealed, subject)) {
        Kind::Sealed
    } else {
        Kind::System
    })
}

/// The asset whose configuration the reply to this message will give.
fn question(from: Side, head: &Head<'_>) -> Option<Asset> {
    use Operation::*;
    let api = head
        .reply
        .filter(|_| from == Side::Client)
        .and_then(|_| ApiSubject::parse(head.subject))?;
    let text = |bytes| name(bytes).into_string();
    let consumer = match api.operation {
        StreamCreate | StreamUpdate | StreamInfo | StreamDelete => None,
        // Only the reply names a consumer that the server named.
        ConsumerCreate | ConsumerInfo | ConsumerDelete => api.consumer.or(head.reply),
        _ => return None,
    };
    Some(Asset { stream: text(api.stream?), consumer: consumer.map(text) })
}

fn mask_body(from: Side, head: &Head<'_>, body: &mut [u8], masker: &Masker) {
    let is_protocol = match from {
        _ if body.is_empty() => return,
        Side::Client => is_api_request(head, body) || mask_ack(body, masker),
        Side::Server => mask_api_reply(body, masker) || mask_publish_ack(body, masker),
    };
    if is_protocol || mask_system_body(body, masker) || !masker.privacy.redact_payloads {
        masker.jwts(body);
    } else {
        masker.hash(body);
    }
}

fn is_api_request(head: &Head<'_>, body: &[u8]) -> bool {
    let api = head.reply.and_then(|_| ApiSubject::parse(head.subject));
    api.is_some_and(|api| {
        api.is_reserved() || body.starts_with(b"{") || api.operation == Operation::Pull
    })
}

/// Acks go by their verbs, because an account import rewrites their subjects.
fn mask_ack(body: &mut [u8], masker: &Masker) -> bool {
    const LONGEST: usize = 256;
    let verb = body.iter().position(|&byte| byte == b' ').unwrap_or(body.len());
    let (verb, arguments) = body.split_at_mut(verb);
    match (&*verb, arguments) {
        (b"+ACK" | b"+OK" | b"+WPI" | b"+TERM", []) => true,
        (b"+TERM", [_, reason @ ..]) => {
            Messages::mask_opaque(reason, masker);
            true
        }
        (b"-NAK" | b"+NXT", arguments) => arguments.len() <= LONGEST,
        _ => false,
    }
}

/// The reply to a message get holds a stored message, in base64.
fn mask_api_reply(body: &mut [u8], masker: &Masker) -> bool {
    if !ApiReply::is_announced_by(body) {
        return false;
    }
    let has = |text: &[u8]| memmem::find(body, text).is_some();
    if !has(b"stream_msg_get_response") {
        return true;
    }
    let is_suspect = masker.privacy.redact_payloads || SYSTEM.into_iter().any(has);
    let fate = |key: &str| match key {
        "hdrs" => Fate::Decode(mask_headers),
        "data" if is_suspect => Fate::Hash,
        "data" => Fate::Decode(Messages::mask_opaque),
        _ => Fate::Descend,
    };
    json::mask(body, &fate, masker)
}

fn mask_publish_ack(body: &mut [u8], masker: &Masker) -> bool {
    masker.privacy.redact_payloads
        && (PubAck::parse(body).is_some()
            || FLOW_MESSAGES.iter().any(|start| body.starts_with(start)))
        && json::mask(
            body,
            &|key| if ACK_KEYS.contains(&key) { Fate::Descend } else { Fate::Hash },
            masker,
        )
}

/// Returns whether the body is certain to be the server's, and so is no application's payload.
fn mask_system_body(body: &mut [u8], masker: &Masker) -> bool {
    let [event, report] = SYSTEM_BODIES.map(|start| body.starts_with(start));
    let redacted_anyway = report && masker.privacy.redact_payloads;
    (event || report) && !redacted_anyway && json::mask(body, &system_fate, masker)
}

/// Some servers give a token user's token as its name.
fn system_fate(key: &str) -> Fate {
    match key {
        "user" | "user_id" | "authorized_user" | "sig" | "proxy_sig" | "nats-request-info" => {
            Fate::Hash
        }
        _ if sounds_secret(key) => Fate::Hash,
        _ => Fate::Descend,
    }
}

fn sounds_secret(lower_case: &str) -> bool {
    SECRET_WORDS.iter().any(|word| lower_case.contains(word))
}

fn mask_headers(block: &mut [u8], masker: &Masker) {
    if block.is_empty() {
        return;
    }
    let original = block.to_vec();
    let redact = masker.privacy.redact_payloads;
    if redact {
        // Lines that are not headers stay blank; the others are put back below.
        let status =
            memmem::find(block, b"\r\n").filter(|_| block.starts_with(b"NATS/1.0")).unwrap_or(0);
        block[status..]
            .iter_mut()
            .filter(|byte| !b"\r\n: ".contains(byte))
            .for_each(|byte| *byte = BLANK);
    }
    for (key, value) in Headers::new(&original).iter() {
        block[original.offset(key)..][..key.len()].copy_from_slice(key);
        let place = &mut block[original.offset(value)..][..value.len()];
        place.copy_from_slice(value);
        let key = name(key).to_ascii_lowercase();
        let is_protocol = key.contains("nats-") || key.eq_ignore_ascii_case(KV_OPERATION);
        let hide = match key.trim() {
            "nats-request-info" => !json::mask(place, &system_fate, masker),
            key => sounds_secret(key) || (redact && !is_protocol),
        };
        if hide {
            masker.hash(place);
        }
    }
    masker.jwts(block);
}
