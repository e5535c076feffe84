//! The key with which all proxies hash payloads and tokens, so that equal ones stay equal.

use std::io;

use ring::digest::{SHA256, digest};
use ring::rand::{self, SystemRandom};

/// Known payloads and their hashes are in the stream, so a short key could be found by trying.
const SHORTEST: usize = 16;

/// It is a secret, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn random() -> io::Result<Self> {
        let random = rand::generate::<[u8; 32]>(&SystemRandom::new());
        let random = random.map_err(|_| io::Error::other("the system gave no random numbers"))?;
        Ok(Self(random.expose().into()))
    }

    pub fn new(bytes: &[u8]) -> anyhow::Result<Self> {
        anyhow::ensure!(bytes.len() >= SHORTEST, "a key needs at least {SHORTEST} characters");
        Ok(Self(bytes.into()))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Tells it from other keys, and may be published.
    pub(super) fn id(&self) -> u32 {
        stable_hash(&self.0)
    }
}

/// The same in every process and every release.
pub(super) fn stable_hash(bytes: &[u8]) -> u32 {
    digest(&SHA256, bytes).as_ref().first_chunk().copied().map_or(0, u32::from_be_bytes)
}
