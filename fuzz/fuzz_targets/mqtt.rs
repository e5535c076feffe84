//! MQTT packets after a valid CONNECT. They may be CONNECTs too.
#![no_main]

use natsleuth::internals::Side;

const CONNECT: &[u8] = b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01a";

libfuzzer_sys::fuzz_target!(|traffic: &[u8]| {
    natsleuth_fuzz::check_splits(&[(Side::Client, CONNECT)], traffic);
});
