//! The decoder alone: time per operation, on reads of 64 KiB that end wherever they fall.

use std::hint::black_box;
use std::ops::Range;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use natsleuth::internals::nats::{Head, Headers};
use natsleuth::internals::{Decoder, Frame, Side, Visitor};

const READ_SIZE: usize = 64 << 10;
/// Small enough to stay in the cache, as a socket's read buffer does.
const STREAM_SIZE: usize = 512 << 10;

const HEADERS: &str = "NATS/1.0\r\nNats-Msg-Id: order-81724\r\nNats-Expected-Stream: ORDERS\r\n\
                       Nats-Expected-Last-Subject-Sequence: 41\r\n\r\n";

struct Discard;

impl Visitor for Discard {
    fn wants_body(&mut self, _: Side, _: &Head<'_>) -> bool {
        false
    }

    fn frame(&mut self, _: Side, frame: Frame<'_>, _: Range<u64>) {
        assert!(!matches!(frame, Frame::Unreadable(_)), "the benchmark's own traffic is broken");
        black_box(&frame);
    }
}

fn message(line: &str, headers: &str, body_size: usize) -> Vec<u8> {
    let header_size =
        if headers.is_empty() { String::new() } else { format!("{} ", headers.len()) };
    let (total_size, body) = (headers.len() + body_size, "x".repeat(body_size));
    format!("{line} {header_size}{total_size}\r\n{headers}{body}\r\n").into_bytes()
}

/// A client's WebSocket frame of 126 to 65,535 bytes.
fn masked(content: &[u8]) -> Vec<u8> {
    let key = [0x37, 0xfa, 0x21, 0x3d];
    let mut frame = [&[0x82, 0xfe][..], &(content.len() as u16).to_be_bytes(), &key].concat();
    frame.extend(content.iter().zip(key.iter().cycle()).map(|(byte, key)| byte ^ key));
    frame
}

fn operations(criterion: &mut Criterion) {
    let inbox = "_INBOX.Zr4kT0qWm1xYb7Lc9sVd2e.81724";
    let ack = "$JS.ACK.ORDERS.billing.1.81724.81724.1767607200123456789.12";
    let core = message("PUB orders.created", "", 128);
    let mqtt_connect = b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0";
    let mqtt_publish = [&b"\x32\x92\x01\0\x0eorders/created\0\x01"[..], &[b'x'; 128]].concat();
    let upgrade = b"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n";
    let cases: [(&str, Side, &[u8], Vec<u8>); 7] = [
        ("publish", Side::Client, b"", core.clone()),
        ("publish-64k", Side::Client, b"", message("PUB orders.created", "", 64 << 10)),
        (
            "jetstream-publish",
            Side::Client,
            b"",
            message(&format!("HPUB orders.created {inbox}"), HEADERS, 128),
        ),
        ("delivery", Side::Server, b"", message("MSG orders.created 1", "", 128)),
        (
            "jetstream-delivery",
            Side::Server,
            b"",
            message(&format!("MSG orders.created 1 {ack}"), "", 128),
        ),
        ("mqtt-publish", Side::Client, mqtt_connect, mqtt_publish),
        ("websocket-publish", Side::Client, upgrade, masked(&core)),
    ];
    let mut group = criterion.benchmark_group("decode");
    for (name, from, opening, operation) in cases {
        let count = STREAM_SIZE / operation.len();
        let stream = operation.repeat(count);
        let mut decoder = Decoder::new(true);
        decoder.feed(Side::Client, opening, &mut Discard);
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                for read in black_box(&stream).chunks(READ_SIZE) {
                    decoder.feed(from, read, &mut Discard);
                }
            });
        });
    }
    group.finish();
}

fn header_lookup(criterion: &mut Criterion) {
    criterion.bench_function("headers/get-last", |bencher| {
        bencher.iter(|| {
            Headers::new(black_box(HEADERS.as_bytes())).get("Nats-Expected-Last-Subject-Sequence")
        });
    });
}

criterion_group!(benches, operations, header_lookup);
criterion_main!(benches);
