//! JetStream's subjects, ack subjects, headers and JSON, and the JSON of a handshake.
#![no_main]

use std::hint::black_box;

use natsleuth::internals::handshake::{Connect, Info, account_of_jwt};
use natsleuth::internals::jetstream::ack::{AckBody, AckSubject};
use natsleuth::internals::jetstream::api::{ApiSubject, domain_of};
use natsleuth::internals::jetstream::fast::FastReply;
use natsleuth::internals::jetstream::pull::PullRequest;
use natsleuth::internals::jetstream::reply::{ApiReply, PubAck};
use natsleuth::internals::nats::Headers;
use natsleuth_fuzz::seed;

fn subject(bytes: &[u8]) {
    if let Some(api) = ApiSubject::parse(bytes) {
        assert!(bytes.starts_with(api.prefix));
        black_box((api.is_reserved(), domain_of(api.prefix)));
    }
    if let Some(ack) = AckSubject::parse(bytes) {
        assert_eq!(AckSubject::parse_along(bytes, ack.route.as_bytes()), Some(ack));
        black_box((ack.route.domain(), ack.route.stream(), ack.route.consumer()));
    }
    black_box(FastReply::parse(bytes));
}

fn payload(bytes: &[u8]) {
    let headers = Headers::new(bytes);
    black_box((headers.status(), headers.iter().count(), headers.get("Nats-Msg-Id")));
    black_box((AckBody::parse(bytes), PullRequest::parse(bytes), ApiReply::parse(bytes)));
    black_box(PubAck::parse(bytes).and_then(|ack| ack.error?.number()));
}

fn handshake(bytes: &[u8]) {
    black_box((Info::parse(bytes).map(|info| info.release()), Connect::parse(bytes)));
    black_box(account_of_jwt(&String::from_utf8_lossy(bytes)));
}

libfuzzer_sys::fuzz_target!(init: seed::plant("jetstream", seed::parts()), |bytes: &[u8]| {
    subject(bytes);
    payload(bytes);
    handshake(bytes);
});
