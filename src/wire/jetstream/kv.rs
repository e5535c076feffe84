//! How a key-value bucket maps to a stream and its subjects.

use crate::wire::subject::Name;

/// The bucket in a subject of the form `$KV.<bucket>.<key>`.
pub fn bucket_of(subject: &str) -> Option<&str> {
    subject.strip_prefix("$KV.")?.split_once('.').map(|(bucket, _)| bucket)
}

pub fn stream_of(bucket: &str) -> Name {
    format!("KV_{bucket}").into()
}
