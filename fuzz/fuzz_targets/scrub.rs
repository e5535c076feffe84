//! The masking of secrets, and the writer behind it. What it writes must be a sound capture.
#![no_main]

use std::path::Path;

use natsleuth::internals::{Privacy, Redaction, read_capture};
use natsleuth_fuzz::{mutate_script, scratch_file, script, seed};

libfuzzer_sys::fuzz_target!(init: seed::plant("scrub", seed::scripts()), |script: &[u8]| {
    let options = script.len();
    let privacy = Privacy { redact_payloads: options & 1 != 0, keep_unparsed: options & 2 != 0 };
    let file = scratch_file();
    let mut redaction = Redaction::new(Path::new("-"), &file, true, privacy).unwrap();
    let end = script::play(script, |record| redaction.feed(record));
    redaction.finish(end).unwrap();
    let coverage = read_capture(std::slice::from_ref(&file), |_| {}, |_| {}).unwrap();
    assert!(!coverage.notices().iter().any(|notice| notice.contains("at offset")));
    std::fs::remove_file(file).unwrap();
});

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_script(buffer, size, max_size, seed)
});
