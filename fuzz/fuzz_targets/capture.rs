//! Capture files, from their headers to TCP reassembly.
#![no_main]

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use natsleuth::internals::{Privacy, Record, Redaction, Step, read_capture};
use natsleuth_fuzz::{scratch_file, script, seed};

/// The recordings are pcap. This makes pcapng of one.
fn rewritten(script: Vec<u8>) -> Vec<u8> {
    let file = scratch_file();
    let mut redaction = Redaction::new(Path::new("-"), &file, true, Privacy::default()).unwrap();
    let end = script::play(&script, |record| redaction.feed(record));
    redaction.finish(end).unwrap();
    fs::read(file).unwrap()
}

libfuzzer_sys::fuzz_target!(
    init: seed::plant("capture", seed::files().chain(seed::scripts().map(rewritten))),
    |bytes: &[u8]| {
        let file = scratch_file();
        fs::write(&file, bytes).unwrap();
        let mut open = HashSet::new();
        let each = |record: Record<'_>| match record.step {
            Step::Open(_) => assert!(open.insert(record.connection)),
            Step::Input(_) => assert!(open.contains(&record.connection)),
            Step::Finish => assert!(open.remove(&record.connection)),
        };
        if let Ok(coverage) = read_capture(std::slice::from_ref(&file), |_| {}, each) {
            std::hint::black_box((coverage.to_string(), coverage.notices()));
        }
        assert!(open.is_empty(), "a connection was never finished");
        fs::remove_file(file).unwrap();
    }
);
