//! NATS Streaming: protobuf on ordinary subjects.

mod fields;
mod messages;
mod recogniser;

pub use self::fields::Fields;
pub use self::messages::*;
pub use self::recogniser::{Received, Recogniser, Request, Sent};
