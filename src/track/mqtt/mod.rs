//! MQTT: its client ids, the streams that it needs, and what can go wrong.

pub mod client_ids;
pub mod event;
pub mod streams;
