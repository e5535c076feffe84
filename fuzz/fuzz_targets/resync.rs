//! Late starts and gaps. The transcript checks that frames stay in order and match the stream.
#![no_main]

use std::collections::HashMap;

use natsleuth::internals::{Decoder, Input, Step, sender};
use natsleuth_fuzz::transcript::Transcript;
use natsleuth_fuzz::{mutate_script, script, seed};

libfuzzer_sys::fuzz_target!(init: seed::plant("resync", seed::scripts()), |script: &[u8]| {
    let mut connections = HashMap::new();
    script::play(script, |record| {
        let new = |from_start| (Decoder::new(from_start), Transcript::default());
        let connection = connections.entry(record.connection).or_insert_with(|| new(false));
        let (decoder, transcript) = connection;
        match record.step {
            Step::Open(opened) => *connection = new(opened.from_start),
            Step::Input(Input::Bytes { from, bytes }) => {
                sender(bytes);
                decoder.feed(from, bytes, transcript);
                decoder.unfinished(from);
            }
            Step::Input(Input::Gap { from, length }) => decoder.gap(from, length, transcript),
            _ => {}
        }
    });
});

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_script(buffer, size, max_size, seed)
});
