//! NATS Streaming: protobuf on ordinary subjects.

mod fields;
mod messages;
mod recogniser;

pub use self::fields::Fields;
pub use self::messages::*;
pub use self::recogniser::{PREFIX, Received, Recogniser, Request, Sent};

pub const DISCOVER_PREFIX: &[u8] = b"_STAN.discover.";
pub const PUBLISH_PREFIX: &[u8] = b"_STAN.pub.";
