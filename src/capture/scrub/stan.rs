//! What may stay of NATS Streaming: the protobuf that diagnoses need, less the data that it wraps.

use super::mask::Masker;
use super::payload::mask_application;
use crate::capture::event::Asset;
use crate::wire::stan::{Fields, Received, Request, Sent};
use crate::wire::subject::name;

const CHANNEL_OF_DELIVERY: u32 = 2;
const INBOX_OF_SUBSCRIPTION: u32 = 4;

pub fn mask_sent(sent: Sent, body: &mut [u8], masker: &Masker) {
    let is_protocol = |field| match sent {
        // The client id, the guid, the channel and the connection id.
        Sent::Request(Request::Publish) => matches!(field, 1..=3 | 6),
        Sent::Ack => field == 1,
        Sent::Request(_) => true,
    };
    mask_fields(body, is_protocol, masker);
}

pub fn mask_received(received: Received, body: &mut [u8], masker: &Masker) {
    mask_fields(
        body,
        |field| received != Received::Delivery || field == CHANNEL_OF_DELIVERY,
        masker,
    );
}

fn mask_fields(body: &mut [u8], is_protocol: impl Fn(u32) -> bool, masker: &Masker) {
    let Some(fields) = Fields::parse(body) else { return mask_application(body, masker) };
    for (field, range) in fields.strings().collect::<Vec<_>>() {
        match is_protocol(field) {
            true => masker.secrets(&mut body[range]),
            false => mask_application(&mut body[range], masker),
        }
    }
}

/// The session or the subscription whose settings this request and its response give.
pub fn settings(request: Request, subject: &[u8], body: &[u8]) -> Option<Asset> {
    let text = |bytes| name(bytes).into_string();
    let consumer = match request {
        Request::Connect => None,
        Request::Subscribe => Some(text(Fields::parse(body)?.bytes(INBOX_OF_SUBSCRIPTION)?)),
        _ => return None,
    };
    Some(Asset { stream: text(subject), consumer })
}
