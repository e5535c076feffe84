//! NATS, and whatever else may open a connection: PROXY headers, TLS, links.
#![no_main]

use natsleuth_fuzz::{check_splits, seed};

const PROXY_HEADERS: [&[u8]; 3] = [
    b"PROXY TCP4 192.0.2.1 192.0.2.2 50000 4222\r\nPING\r\n",
    b"PROXY TCP6 2001:db8::1 2001:db8::2 50000 4222\r\nPING\r\n",
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02\xc3\x50\x10\x7ePING\r\n",
];

libfuzzer_sys::fuzz_target!(
    init: seed::plant("nats", seed::streams().chain(PROXY_HEADERS.map(Vec::from))),
    |traffic: &[u8]| check_splits(&[], traffic)
);
