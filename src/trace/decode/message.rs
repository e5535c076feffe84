//! A NATS message as an operation.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::text::text;
use crate::capture::{Masker, Messages};
use crate::catalog;
use crate::rules::finding::ServerError;
use crate::trace::operation::{Content, Operation, Payload};
use crate::wire::class::{Class, Delivered, Published, Reply};
use crate::wire::jetstream::ack::{AckBody, AckSubject};

use crate::wire::jetstream::header;
use crate::wire::jetstream::reply::{ApiError, ApiReply};
use crate::wire::nats::{Head, Headers, Message, Status};
use crate::wire::secret;

const MAX_HEADERS: usize = 16;
const MAX_PAYLOAD: usize = 4096;

/// Adds what the message means to the protocol. None of it is the application's data.
pub fn describe(operation: Operation, class: &Class<'_>, message: &Message<'_>) -> Operation {
    let Head { subject, reply, .. } = message.head;
    let mut operation = operation
        .on(text(subject))
        .with("reply", reply.map(text))
        .with("size", message.body_size());
    operation.sent_to = operation.subject.clone();
    operation.awaits = reply.map(text);
    match class {
        Class::Published(Published::Ack) => as_ack(operation, message),
        Class::Published(published) => {
            operation.stream = published.api().and_then(|api| api.stream).map(text);
            operation
        }
        Class::Delivered(Delivered::Consumer { ack_subject }) => {
            as_delivery(operation, ack_subject)
        }
        Class::Delivered(_) => as_reply(operation, message),
    }
}

fn as_ack(mut operation: Operation, message: &Message<'_>) -> Operation {
    let Some(ack) = AckSubject::parse(message.head.subject) else {
        return operation;
    };
    operation.stream = Some(text(ack.route.stream()));
    operation.with(
        "ack",
        match AckBody::parse(message.body) {
            AckBody::Ack | AckBody::AckAndPull(_) => "ack",
            AckBody::Nak { .. } => "nak",
            AckBody::InProgress => "in-progress",
            AckBody::Terminate => "term",
            AckBody::Ignored => "unknown",
        },
    )
}

fn as_delivery(mut operation: Operation, ack_subject: &[u8]) -> Operation {
    // A delivery has the stored message's subject, which is nobody's inbox.
    operation.sent_to = None;
    let Some(AckSubject { route, numbers }) = AckSubject::parse(ack_subject) else {
        return operation;
    };
    operation.stream = Some(text(route.stream()));
    operation.with("sequence", numbers.stream_sequence).with("delivery", numbers.count)
}

fn as_reply(mut operation: Operation, message: &Message<'_>) -> Operation {
    match Reply::of(message, None) {
        Reply::Status(status) => with_status(operation, status),
        Reply::PubAck(ack) => {
            operation.stream = Some(text(ack.stream.as_bytes())).filter(|name| !name.is_empty());
            operation.error = ack.error.as_deref().map(error);
            let operation =
                operation.with("sequence", Some(ack.seq).filter(|sequence| *sequence > 0));
            operation.with("duplicate", ack.duplicate.then_some(true))
        }
        Reply::Api(json) => {
            operation.error = ApiReply::parse(json).and_then(|it| it.error.as_ref().map(error));
            operation
        }
        Reply::Other => operation,
    }
}

fn error(error: &ApiError) -> ServerError {
    ServerError { description: text(error.description.as_bytes()), ..error.into() }
}

fn with_status(operation: Operation, Status { code, text: words }: Status<'_>) -> Operation {
    let words = text(words);
    if catalog::status(code, &words).map_or(code < 400, |known| known.normal) {
        operation.with("status", format!("{code} {words}").trim_end())
    } else {
        operation.failed(Some(code), words)
    }
}

/// Adds the protocol's own headers, and the body if it is wanted, masked as in a capture.
pub fn quote(
    mut operation: Operation,
    class: &Class<'_>,
    message: &Message<'_>,
    with_body: bool,
    masking: &mut Messages,
    masker: &Masker,
) -> Operation {
    let mut copy = protocol_headers(message.headers);
    let header_size = copy.len();
    copy.extend_from_slice(message.whole_body().filter(|_| with_body).unwrap_or_default());
    let head = Head { header_size, total_size: copy.len(), ..message.head };
    masking.mask(class, &head, &mut copy, masker);

    let (headers, body) = copy.split_at(header_size);
    let headers = Headers::new(headers).iter();
    operation.headers = headers.map(|(name, value)| (text(name), text(value))).collect();
    operation.payload = (!body.is_empty()).then(|| payload(body));
    operation
}

/// A header block without the application's headers, which may hold anything.
fn protocol_headers(headers: Headers<'_>) -> Vec<u8> {
    let ours = headers.iter().filter(|(name, _)| header::is_protocol(name)).take(MAX_HEADERS);
    let lines: Vec<u8> =
        ours.flat_map(|(name, value)| [name, b": ", value, b"\r\n"].concat()).collect();
    if lines.is_empty() { lines } else { [b"NATS/1.0\r\n", &lines[..], b"\r\n"].concat() }
}

fn payload(body: &[u8]) -> Payload {
    let content = match str::from_utf8(body) {
        Ok(text) => {
            Content::Text(secret::masked(&text[..text.floor_char_boundary(MAX_PAYLOAD)]).into())
        }
        Err(_) => Content::Base64(STANDARD.encode(body.get(..MAX_PAYLOAD).unwrap_or(body))),
    };
    Payload { content, cut: body.len() > MAX_PAYLOAD }
}
