//! Publishes to streams: their checks, their batches, and what became of them.

pub mod batch;
pub mod event;
pub mod features;
pub mod history;
pub mod kv_read;
pub mod open_batches;
pub mod write;
