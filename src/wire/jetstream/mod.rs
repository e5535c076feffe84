//! JetStream's subjects, headers and JSON.

pub mod ack;
pub mod api;
pub mod fast;
pub mod info;
pub mod kv;
pub mod pull;
pub mod reply;
pub mod usage;

/// Header names. The server looks them up case-sensitively.
pub mod header {
    pub const BATCH_COMMIT: &str = "Nats-Batch-Commit";
    pub const BATCH_ID: &str = "Nats-Batch-Id";
    pub const BATCH_SEQUENCE: &str = "Nats-Batch-Sequence";
    pub const CHECKED_SUBJECT: &str = "Nats-Expected-Last-Subject-Sequence-Subject";
    pub const EXPECTED_LAST_MSG_ID: &str = "Nats-Expected-Last-Msg-Id";
    pub const EXPECTED_LAST_SEQUENCE: &str = "Nats-Expected-Last-Sequence";
    pub const EXPECTED_SUBJECT_SEQUENCE: &str = "Nats-Expected-Last-Subject-Sequence";
    pub const KV_OPERATION: &str = "KV-Operation";
    pub const MSG_ID: &str = "Nats-Msg-Id";
    pub const ROLLUP: &str = "Nats-Rollup";
}
