//! What can go wrong with the streams from which a stream copies.

use std::sync::Arc;

use super::base::client::Client;
use super::base::ids::StreamId;
use crate::wire::jetstream::source::{External, Source};

pub struct SourceEvent {
    pub client: Arc<Client>,
    pub stream: StreamId,
    pub is_mirror: bool,
    /// As the server now describes it.
    pub source: Source,
    /// The way to it that it had, if an update has just taken that away.
    pub lost_external: Option<External>,
}
