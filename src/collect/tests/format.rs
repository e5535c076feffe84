//! What is stored on the bus: a sample of each version, and damaged copies of it.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::collect;
use super::fleet::Stream;
use crate::collect::format::{Batch, Block, LARGEST_BLOCK, Unreadable};
use crate::collect::position::Position;
use crate::time::Time;

/// Each line is the time at which a message was stored, and the message in base64.
fn sample() -> Stream {
    let text = fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/released/0.2.0/collector-records.txt"
    ))
    .unwrap();
    let message = |(stored, message): (&str, &str)| {
        (Time::from_unix_nanos(stored.parse().unwrap()), STANDARD.decode(message).unwrap().into())
    };
    text.lines().map(|line| message(line.split_once(' ').unwrap())).collect()
}

#[test]
fn version_1_is_still_read() {
    let said = collect(&sample()).said;
    let diagnosis = said.assert_has("redelivery/holder-disconnected", json!({}));
    let client = diagnosis.finding.client.as_ref().unwrap();
    assert!(client.instance.as_ref().unwrap().starts_with("pod-"), "{client:?}");

    let position = Position::parse(br#"{"version":1,"unix_nanos":5,"is_settled":true}"#);
    assert_eq!(position.unwrap(), Position::new(Time::from_unix_nanos(5), true));
}

#[test]
fn other_versions_and_other_messages_are_named() {
    assert_eq!(Batch::read(b"NSLR\x02anything").unwrap_err(), Unreadable::Version(2));
    assert_eq!(Batch::read(b"{\"order\":1}").unwrap_err(), Unreadable::Malformed);
    assert!(Position::parse(br#"{"version":2,"unix_nanos":5,"is_settled":true}"#).is_err());
    let records = Block::compress(&vec![0; LARGEST_BLOCK + 1]);
    assert_eq!(Block { records, ..Block::default() }.decompress(), None);
}

#[test]
fn damaged_batches_cause_no_panic() {
    let (mut random, mut noticed) = (fastrand::Rng::with_seed(18), 0);
    for _ in 0..200 {
        let mut stream = sample();
        for _ in 0..5 {
            let index = random.usize(..stream.len());
            let mut damaged = stream[index].1.to_vec();
            let at = random.usize(..damaged.len());
            damaged[at] = random.u8(..);
            stream[index].1 = damaged.into();
        }
        let counts = collect(&stream).counts;
        noticed += counts.unreadable_batches + counts.gaps;
    }
    assert!(noticed > 0);
}
