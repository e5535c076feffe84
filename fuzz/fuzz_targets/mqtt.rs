//! MQTT packets after a valid CONNECT. They may be CONNECTs too.
#![no_main]

use natsleuth::internals::Side;
use natsleuth_fuzz::{check_splits, seed};

const CONNECT: &[u8] = b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01a";

libfuzzer_sys::fuzz_target!(init: seed::plant("mqtt", seed::streams()), |traffic: &[u8]| {
    check_splits(&[(Side::Client, CONNECT)], traffic);
});
