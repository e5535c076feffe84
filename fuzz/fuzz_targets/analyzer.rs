//! Trackers, rules and their wording, on several connections with gaps, pauses and closes.
#![no_main]

use natsleuth_fuzz::check::check;
use natsleuth_fuzz::{mutate_script, seed};

libfuzzer_sys::fuzz_target!(init: seed::plant("analyzer", seed::scripts()), |script: &[u8]| {
    check(script);
});

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_script(buffer, size, max_size, seed)
});
