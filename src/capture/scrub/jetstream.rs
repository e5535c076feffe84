//! What may stay of JetStream's own bodies. Each function takes a message that is known to be one.

use super::json::{self, Fate};
use super::mask::Masker;
use super::payload::{mask_application, mask_json};
use crate::wire::jetstream::ack::AckBody;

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

/// The keys of a NAK's delay, and of the pull that an ack may carry.
const OPTION_KEYS: [&str; 6] =
    ["delay", "batch", "expires", "idle_heartbeat", "max_bytes", "no_wait"];

/// A request or a reply. One that is no JSON stays too, since the server may say just that.
pub fn mask_api(body: &mut [u8], masker: &Masker) {
    if !mask_json(body, masker) {
        masker.secrets(body);
    }
}

/// The verb stays, and so does a delay or a pull. A reason is the application's.
pub fn mask_ack(body: &mut [u8], masker: &Masker) {
    let verb = match AckBody::parse(body) {
        AckBody::Ack
        | AckBody::InProgress
        | AckBody::Nak { delay: Some(_) }
        | AckBody::AckAndPull(_) => body.len(),
        AckBody::Nak { delay: None } => "-NAK ".len(),
        AckBody::Terminate => "+TERM ".len(),
        AckBody::Ignored => 0,
    };
    let (verb, rest) = body.split_at_mut(verb.min(body.len()));
    let policy =
        |key: &str, _: &str| if OPTION_KEYS.contains(&key) { Fate::Search } else { Fate::Hash };
    if let Some(options) =
        verb.iter().position(|byte| *byte == b'{').filter(|_| masker.privacy.redact_payloads)
    {
        json::mask(&mut verb[options..], &policy, masker);
    }
    masker.secrets(verb);
    mask_application(rest, masker);
}

pub fn mask_publish_ack(body: &mut [u8], masker: &Masker) {
    let policy =
        |key: &str, _: &str| if ACK_KEYS.contains(&key) { Fate::Search } else { Fate::Hash };
    if !(masker.privacy.redact_payloads && json::mask(body, &policy, masker)) {
        mask_application(body, masker);
    }
}
