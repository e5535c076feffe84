//! The body of a request for a pull consumer's next messages.

use serde::Deserialize;

use super::info::{Maximum, Nanos};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PullRequest {
    pub batch: Maximum,
    pub max_bytes: Maximum,
    pub expires: Nanos,
    pub idle_heartbeat: Nanos,
}

impl PullRequest {
    /// The server refuses a pull that would expire before its second heartbeat.
    pub fn has_time_for_heartbeats(&self) -> bool {
        self.idle_heartbeat.get().map(|every| every.saturating_mul(2)) <= self.expires.get()
    }

    /// The body is JSON, a bare batch size, or empty. What cannot be read asks for nothing in particular.
    pub fn parse(body: &[u8]) -> Self {
        let parsed = match body.trim_ascii() {
            [] => Ok(Self::default()),
            json @ [b'{', ..] => serde_json::from_slice(json),
            size => serde_json::from_slice(size).map(|batch| Self { batch, ..Self::default() }),
        };
        parsed.unwrap_or_default()
    }
}
