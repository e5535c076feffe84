//! A payload that was asked for, masked as in a capture.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::story::{Encoded, Payload};
use crate::capture::{Masker, Messages};
use crate::track::stories::record::Content;
use crate::wire::class::{Class, Published};
use crate::wire::nats::Head;

const LONGEST: usize = 4096;

pub fn of(content: &Content, masker: &Masker) -> Option<Payload> {
    let mut body = content.payload.as_deref().filter(|body| !body.is_empty())?.to_vec();
    let subject = content.subject.as_bytes();
    let head = Head { subject, sid: &[], reply: None, header_size: 0, total_size: body.len() };
    Messages::default().mask(&Class::Published(Published::Core), &head, &mut body, masker);

    body.truncate(LONGEST);
    let cut = body.len() < content.size;
    let content = match str::from_utf8(&body) {
        Ok(text) => Encoded::Text(text.into()),
        // The cut fell inside a character.
        Err(error) if cut && error.error_len().is_none() => {
            Encoded::Text(String::from_utf8_lossy(&body[..error.valid_up_to()]).into())
        }
        Err(_) => Encoded::Base64(STANDARD.encode(&body)),
    };
    Some(Payload { content, cut })
}
