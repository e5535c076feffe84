//! How far a collector has come, which it keeps on the bus for its next start.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::bus::{Bus, STATE_PREFIX};
use super::share::Share;
use crate::time::Time;

const VERSION: u32 = 1;

/// All that the analyzer had to say up to a time has been said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    version: u32,
    /// By the clock of the bus.
    unix_nanos: u64,
    /// The collector was stopped, and so also gave the verdicts that were waiting.
    pub is_settled: bool,
}

impl Position {
    pub fn new(time: Time, is_settled: bool) -> Self {
        Self { version: VERSION, unix_nanos: time.unix_nanos(), is_settled }
    }

    pub fn time(self) -> Time {
        Time::from_unix_nanos(self.unix_nanos)
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        let position: Self = serde_json::from_slice(json).ok().context("it is no position")?;
        ensure!(position.version == VERSION, "it is in version {}", position.version);
        Ok(position)
    }

    pub async fn load(bus: &Bus, share: Share) -> Result<Option<Self>> {
        let subject = subject(share);
        let position = bus.state(&subject).await?.map(|json| Self::parse(&json)).transpose();
        position.with_context(|| format!("purge {subject} to start afresh"))
    }

    pub async fn save(self, bus: &Bus, share: Share) -> Result<()> {
        bus.store(subject(share), serde_json::to_vec(&self)?.into()).await
    }
}

fn subject(share: Share) -> String {
    format!("{STATE_PREFIX}.position.{}", share.to_string().replace('/', "-of-"))
}
