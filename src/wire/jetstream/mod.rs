//! JetStream's subjects, headers and JSON.

pub mod ack;
pub mod api;
pub mod fast;
pub mod header;
pub mod info;
pub mod kv;
pub mod pull;
pub mod reply;
pub mod source;
pub mod transform;
pub mod usage;
