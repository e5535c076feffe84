use prost::Message as _;

use crate::wire::Side::{self, Client, Server};
use crate::wire::class::Classifier;
use crate::wire::nats::{Head, Headers, Message};
use crate::wire::stan::{ConnectResponse, SubscriptionRequest, SubscriptionResponse};

const CONNECT: &[u8] = b"\x0a\x01a\x12\x09_INBOX.hb\x18\x01\x22\x100123456789abcdef\x28\x05";
/// Sequence 1 of `jobs`, stored in 2026.
const DELIVERY: &[u8] = b"\x08\x01\x12\x04jobs\x28\x80\x80\x80\x80\x80\x80\x80\xc8\x18";
const ACK: &[u8] = b"\x0a\x04jobs\x10\x01";

/// Each step's address is a subject, and perhaps a reply subject. A body may be a header block.
#[track_caller]
fn assert_classes(classifier: &mut Classifier, steps: &[(Side, &str, &[u8], &str)]) {
    for &(from, address, payload, expected) in steps {
        let mut words = address.split(' ').map(str::as_bytes);
        let (subject, reply) = (words.next().unwrap(), words.next());
        let header_size = if payload.starts_with(b"NATS/1.0") { payload.len() } else { 0 };
        let (headers, body) = payload.split_at(header_size);
        let head = Head { subject, sid: b"", reply, header_size, total_size: payload.len() };
        let message = Message { head, headers: Headers::new(headers), body };
        assert!(!classifier.is_plain(&message) || expected == "Core", "{address} is not plain");
        let class = classifier.classify(from, &message);
        let class = format!("{class:?}");
        assert!(class.split_once('(').unwrap().1.starts_with(expected), "{address}: {class}");
    }
}

#[test]
fn jetstream_is_known_by_its_subjects() {
    assert_classes(
        &mut Classifier::default(),
        &[
            (Client, "orders.new box", b"+ACK", "Core"),
            (Client, "$JS.ACK.S.c.1.1.1.1.0", b"", "Ack"),
            (Client, "$JS.FC.S.c.abcd", b"", "FlowControl"),
            (Client, "$JS.API.CONSUMER.MSG.NEXT.S.c box", b"1", "Pull"),
            (Client, "imported.STREAM.INFO.S box", b"", "Api"),
            (Client, "imported.STREAM.INFO.S", b"", "Core"),
            (Client, "$KV.b.STREAM.INFO.S box", b"", "Bucket { via: None"),
            (Client, "$JS.hub.API.$KV.b.k box", b"", "Bucket { via: Some"),
            (Client, "$SRV.PING box", b"", "Discovery"),
            (Client, "$SYS.REQ.CLAIMS.UPDATE box", b"", "System(Credentials"),
            (Client, "$SYS.REQ.SERVER.PING box", b"", "System(Report"),
            (Server, "orders.new $JS.ACK.S.c.1.1.1.1.0", b"NATS/1.0 503\r\n\r\n", "Consumer"),
            (Server, "box", b"NATS/1.0 503\r\n\r\n", "Status"),
            (Server, "box", b"NATS/1.0\r\nA: b\r\n\r\n", "Core"),
            (Server, "box.id.10.ok.1.0.$FI", b"{}", "Core"),
            (Client, "orders.new box.id.10.ok.1.0.$FI", b"", "FastIngest"),
            (Server, "box.id.10.ok.1.0.$FI", b"{}", "FastIngest"),
        ],
    );
}

#[test]
fn streaming_is_followed_through_the_subjects_that_it_names() {
    let (publish_prefix, subscribe) = (b"own.pub".into(), b"own.sub".into());
    let connected = ConnectResponse { publish_prefix, subscribe, ..Default::default() };
    let (channel, inbox) = ("jobs".into(), b"in".into());
    let subscription = SubscriptionRequest { channel, inbox, ..Default::default() };
    let subscribed = SubscriptionResponse { ack_inbox: b"acks".into(), ..Default::default() };
    let publish = b"\x0a\x01a\x12\x01g\x1a\x04jobs";
    assert_classes(
        &mut Classifier::default(),
        &[
            (Client, "own.pub.jobs r0", publish, "Core"),
            (Client, "own.discover.c r1", CONNECT, "Stan(Request(Connect"),
            (Server, "r1", &connected.encode_to_vec(), "Stan(Response(Connect"),
            (Server, "r1", b"", "Core"),
            (Server, "_INBOX.hb r2", b"", "Stan(Heartbeat"),
            (Client, "own.pub.jobs r3", publish, "Stan(Request(Publish"),
            (Server, "r3", b"\x0a\x01g", "Stan(Response(Publish"),
            (Server, "r3", b"\x0a\x01h", "Stan(Response(Publish"),
            (Client, "own.sub r4", &subscription.encode_to_vec(), "Stan(Request(Subscribe"),
            (Server, "in", DELIVERY, "Stan(Delivery"),
            (Server, "r4", &subscribed.encode_to_vec(), "Stan(Response(Subscribe"),
            (Client, "acks", b"malformed", "Stan(Ack"),
            (Client, "orders", b"\x0a\x03ann\x10\x01", "Core"),
        ],
    );
}

#[test]
fn a_delivery_is_known_by_shape_only_on_an_inbox() {
    let custom = "own.Cw3IhDq9x7JkLmNoPqRsTu";
    let mut classifier = Classifier::default();
    let unstored = &DELIVERY[..8];
    assert_classes(&mut classifier, &[(Server, custom, DELIVERY, "Core")]);
    classifier.missed();
    assert_classes(
        &mut classifier,
        &[
            (Client, "acks", ACK, "Core"),
            (Server, "orders.new", DELIVERY, "Core"),
            (Server, "_INBOX.a", unstored, "Core"),
            (Server, "_INBOX.a", DELIVERY, "Stan(Delivery"),
            (Server, custom, DELIVERY, "Stan(Delivery"),
            (Client, "acks", ACK, "Stan(Ack"),
        ],
    );
}
