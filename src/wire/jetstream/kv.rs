//! How a key-value bucket maps to a stream and its subjects.

use std::time::Duration;

use jiff::SignedDuration;

use crate::wire::subject::Name;

/// The bucket in a subject of the form `$KV.<bucket>.<key>`.
pub fn bucket_of(subject: &str) -> Option<&str> {
    subject.strip_prefix("$KV.")?.split_once('.').map(|(bucket, _)| bucket)
}

/// Whether a stream is that of a key-value or an object bucket.
pub fn is_bucket(stream: &str) -> bool {
    stream.starts_with("KV_") || stream.starts_with("OBJ_")
}

pub fn stream_of(bucket: &str) -> Name {
    format!("KV_{bucket}").into()
}

/// The lifetime in a `Nats-TTL` header: whole seconds, or a duration such as `1m30s`.
pub fn ttl(header: &[u8]) -> Option<Duration> {
    let text = std::str::from_utf8(header).ok()?;
    let seconds = text.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| text.parse::<SignedDuration>().ok()?.try_into().ok())
}
