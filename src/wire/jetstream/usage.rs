//! An account's JetStream limits, and what counts against them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::info::Maximum;
use super::reply::ApiError;
use crate::wire::subject::Name;

/// The reply to `$JS.API.INFO`.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountInfo {
    pub error: Option<ApiError>,
    /// Its limits mean nothing when there are tiers.
    #[serde(flatten)]
    pub whole: Tier,
    /// By replica count: `R1`, `R3`.
    #[serde(default)]
    pub tiers: BTreeMap<Name, Tier>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tier {
    /// Bytes in files.
    pub storage: u64,
    pub streams: u64,
    pub limits: Limits,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    max_storage: Option<i64>,
    pub max_streams: Maximum,
    /// For each stream.
    pub max_consumers: Maximum,
    pub max_bytes_required: bool,
}

impl Limits {
    /// Unlike the other limits, zero allows nothing.
    pub fn max_storage(&self) -> Option<u64> {
        u64::try_from(self.max_storage?).ok()
    }
}

/// One page of the reply to `$JS.API.STREAM.LIST`.
#[derive(Debug, Deserialize)]
pub struct StreamPage<T> {
    /// In all pages.
    #[serde(default)]
    pub total: usize,
    pub streams: Option<Vec<T>>,
    /// Streams that exist, but whose servers did not describe them.
    pub missing: Option<Vec<Name>>,
    pub error: Option<ApiError>,
}

/// What a stream takes from its account.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamUse {
    pub config: Claims,
    #[serde(default)]
    pub state: super::info::StreamState,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    pub name: Name,
    pub subjects: Vec<Name>,
    pub storage: Name,
    pub num_replicas: u32,
    pub max_bytes: Maximum,
}
