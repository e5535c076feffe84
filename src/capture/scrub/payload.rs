//! What may stay of headers, of the application's bytes, and of the server's reports.

use memchr::memmem;
use nom::Offset;
use serde::Serialize;

use super::json::{self, Fate};
use super::mask::{BLANK, Masker};
use crate::capture::aside;
use crate::capture::event::What;
use crate::wire::jetstream::header::{self, REQUEST_INFO};
use crate::wire::nats::Headers;
use crate::wire::secret::{find_named, is_secret_name};
use crate::wire::trace_context::{TRACEPARENT_LENGTH, TraceId};

/// How the server's events and reports start, whichever subject brings them.
const REPORTS: [&[u8]; 2] = [br#"{"type":"io.nats."#, br#"{"server":{"#];
/// The protocol names these, and the application fills them.
const APPLICATION_VALUES: [&[u8]; 3] =
    [b"Nats-Service-Error", b"Nats-Incr", b"Nats-Counter-Sources"];

/// For bytes that are not known to be the protocol's.
pub fn mask_application(body: &mut [u8], masker: &Masker) {
    if masker.privacy.redact_payloads {
        return masker.hash(body);
    }
    // An import or a stream can bring a report to any subject.
    if !(REPORTS.iter().any(|start| body.starts_with(start)) && mask_json(body, masker)) {
        masker.secrets(body);
    }
}

/// A report may come compressed, and then nothing in it can be found.
pub fn mask_report(body: &mut [u8], masker: &Masker) {
    if !mask_json(body, masker) {
        body.fill(BLANK);
    }
}

/// Masks the secrets in JSON that the server wrote or is to read. False if it is no object.
pub fn mask_json(body: &mut [u8], masker: &Masker) -> bool {
    let mentions = |text: &[u8]| memmem::find(body, text).is_some();
    let is_system = mentions(br#""subject":"$SYS."#) || mentions(br#""subject":"$JS.EVENT."#);
    let policy = |key: &str, text: &str| match key {
        // Some servers give a token user's token as its name.
        "user" | "user_id" | "authorized_user" | "sig" | "proxy_sig" | "nats-request-info" => {
            Fate::Hash
        }
        // An audit advisory quotes an API call.
        "request" | "response" if text.starts_with('{') => Fate::Unquote(mask_report),
        // The reply to a message get holds a stored message.
        "hdrs" if !text.is_empty() => Fate::Decode(mask_headers),
        "data" if !text.is_empty() && is_system => Fate::Hash,
        "data" if !text.is_empty() => Fate::Decode(mask_application),
        _ if is_secret_name(key.as_bytes()) => Fate::Hash,
        _ if find_named(text.as_bytes()).next().is_some() => Fate::Hash,
        _ => Fate::Search,
    };
    let is_object = json::mask(body, &policy, masker);
    if is_object {
        // The policy has seen only the values.
        masker.secrets(body);
    }
    is_object
}

pub fn masked_aside(it: &impl Serialize, masker: &Masker) -> Option<What> {
    aside::encode(it, |json| mask_report(json, masker)).map(|bytes| What::Aside(bytes.into()))
}

pub fn mask_headers(block: &mut [u8], masker: &Masker) {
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
    for (name, value) in Headers::new(&original).iter() {
        block[original.offset(name)..][..name.len()].copy_from_slice(name);
        let place = &mut block[original.offset(value)..][..value.len()];
        place.copy_from_slice(value);
        let hide = if name.trim_ascii().eq_ignore_ascii_case(REQUEST_INFO.as_bytes()) {
            !mask_json(place, masker)
        } else if header::is_protocol(name) && !APPLICATION_VALUES.contains(&name) {
            false
        } else if value.len() == TRACEPARENT_LENGTH && TraceId::in_header(name, value).is_some() {
            // Diagnoses carry its id, and it has room for nothing else.
            false
        } else {
            redact || is_secret_name(name) || find_named(value).next().is_some()
        };
        if hide {
            masker.hash(place);
        }
    }
    masker.secrets(block);
}
