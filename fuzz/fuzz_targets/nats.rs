//! NATS, and whatever else may open a connection: PROXY headers, TLS, links.
#![no_main]

libfuzzer_sys::fuzz_target!(|traffic: &[u8]| natsleuth_fuzz::check_splits(&[], traffic));
