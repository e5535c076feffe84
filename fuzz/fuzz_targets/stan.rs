//! The parts of NATS Streaming's protobuf that are read by hand.
#![no_main]

use std::hint::black_box;

use natsleuth::internals::stan::{Ack, ConnectRequest, MsgProto, PubAck, publish_names};
use natsleuth_fuzz::seed;

libfuzzer_sys::fuzz_target!(init: seed::plant("stan", seed::parts()), |body: &[u8]| {
    black_box((ConnectRequest::is_shape_of(body), MsgProto::channel_of(body)));
    black_box((Ack::parse(body), PubAck::is_plain(body), publish_names(body)));
});
