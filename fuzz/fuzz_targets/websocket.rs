//! The upgrade's request, its reply, and frames with compression agreed.
#![no_main]

use natsleuth::internals::Side::{Client, Server};
use natsleuth_fuzz::{check_splits, seed};

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n";
const REPLY: &[u8] = b"HTTP/1.1 101 Switching Protocols\r\n\
    Sec-WebSocket-Extensions: permessage-deflate; server_no_context_takeover\r\n\r\n";

libfuzzer_sys::fuzz_target!(init: seed::plant("websocket", seed::streams()), |traffic: &[u8]| {
    check_splits(&[(Client, b"GET /")], traffic);
    check_splits(&[(Client, REQUEST), (Server, b"HTTP/1.1 101 \r\n")], traffic);
    check_splits(&[(Client, REQUEST), (Server, REPLY)], traffic);
});
