//! Header names. The server looks them up case-sensitively.

pub const BATCH_COMMIT: &str = "Nats-Batch-Commit";
pub const BATCH_ID: &str = "Nats-Batch-Id";
pub const BATCH_SEQUENCE: &str = "Nats-Batch-Sequence";
pub const CHECKED_SUBJECT: &str = "Nats-Expected-Last-Subject-Sequence-Subject";
pub const EXPECTED_LAST_MSG_ID: &str = "Nats-Expected-Last-Msg-Id";
pub const EXPECTED_LAST_SEQUENCE: &str = "Nats-Expected-Last-Sequence";
pub const EXPECTED_SUBJECT_SEQUENCE: &str = "Nats-Expected-Last-Subject-Sequence";
pub const INCR: &str = "Nats-Incr";
pub const KV_OPERATION: &str = "KV-Operation";
pub const MARKER_REASON: &str = "Nats-Marker-Reason";
pub const MSG_ID: &str = "Nats-Msg-Id";
pub const MSG_SIZE: &str = "Nats-Msg-Size";
/// The server's description of a requester in another account. It can hold a token.
pub const REQUEST_INFO: &str = "Nats-Request-Info";
pub const ROLLUP: &str = "Nats-Rollup";
pub const SCHEDULE: &str = "Nats-Schedule";
pub const SEQUENCE: &str = "Nats-Sequence";
pub const STREAM: &str = "Nats-Stream";
pub const SUBJECT: &str = "Nats-Subject";
pub const TTL: &str = "Nats-TTL";

/// Whether the server or the client libraries give this header a meaning. Nothing stops an
/// application from calling one of its own `Nats-Customer`, so the prefix is not enough.
pub fn is_protocol(name: &[u8]) -> bool {
    const FAMILIES: [&[u8]; 6] =
        [b"Batch-", b"Expected-", b"Last-", b"Pending-", b"Schedule", b"Trace-"];
    let Some(name) = name.strip_prefix(b"Nats-") else { return name == KV_OPERATION.as_bytes() };
    matches!(
        name,
        b"Msg-Id"
            | b"Consumer-Stalled"
            | b"Counter-Sources"
            | b"Incr"
            | b"Marker-Reason"
            | b"Msg-Size"
            | b"Num-Pending"
            | b"Pin-Id"
            | b"Request-Info"
            | b"Required-Api-Level"
            | b"Response-Type"
            | b"Rollup"
            | b"Sequence"
            | b"Server-Xkey"
            | b"Service-Error"
            | b"Service-Error-Code"
            | b"Stream"
            | b"Stream-Identity"
            | b"Stream-Source"
            | b"Subject"
            | b"TTL"
            | b"Time-Stamp"
            | b"UpTo-Sequence"
            | b"Wrong-Pin-Id"
    ) || FAMILIES.iter().any(|family| name.starts_with(family))
}
