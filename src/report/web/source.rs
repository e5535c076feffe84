//! Where the page's data comes from.

use std::net::SocketAddr;
use std::sync::Arc;

use super::history::{History, Kept};
use crate::analyzer::{Analyzer, Totals};
use crate::report::metrics::Snapshot;

/// A live run, or the result of reading captures.
pub struct Source {
    /// Heads the page: the proxy's name, or the captures'.
    pub origin: String,
    /// Where NATS clients connect, in a live run.
    pub listen: Option<SocketAddr>,
    pub history: Arc<History>,
    /// For a report, which must not wait for the counts of repeats to be printed.
    pub history_with_held: Box<dyn Fn() -> Kept + Send + Sync>,
    pub snapshot: Box<dyn Fn() -> Snapshot + Send + Sync>,
    pub notices: Notices,
    /// For the map of flows, which only the page needs.
    pub analyzer: Analyzer,
}

/// Says, a sentence each, what could not be seen.
pub type Notices = Box<dyn Fn(&Totals) -> Vec<String> + Send + Sync>;
