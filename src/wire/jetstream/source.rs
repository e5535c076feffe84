//! A stream's mirror and sources, as its configuration and its info both list them.

use serde::{Deserialize, Serialize};

use super::reply::ApiError;
use crate::wire::subject::Name;

#[derive(Default, Deserialize)]
pub struct Origins {
    pub mirror: Option<Source>,
    #[serde(default)]
    pub sources: Vec<Source>,
}

#[derive(Clone, Deserialize)]
pub struct Source {
    pub name: Name,
    pub external: Option<External>,
    /// Nanoseconds since the origin was last heard from, or -1 for never. Only an info has it.
    #[serde(default)]
    active: i64,
    pub error: Option<ApiError>,
}

/// Where an origin in another account or domain is reached.
#[derive(Clone, Deserialize, Serialize)]
pub struct External {
    #[serde(default)]
    pub api: String,
    #[serde(default)]
    deliver: String,
}

impl Source {
    pub fn was_never_heard(&self) -> bool {
        self.active < 0
    }
}
