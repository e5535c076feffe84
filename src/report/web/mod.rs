//! The live page with its API, and the same page as one file.

mod events;
mod guard;
mod history;
mod overview;
mod page;
mod routes;
mod server;

use std::net::SocketAddr;
use std::sync::Arc;

use serde::Serialize;

pub use self::guard::{Guard, is_loopback};
pub use self::history::History;
use self::history::Kept;
use self::overview::Overview;
pub use self::server::serve;
use super::metrics::Snapshot;
use crate::analyzer::Totals;

/// Where the page's data comes from.
pub struct Source {
    /// Heads the page: the proxy's name, or the captures'.
    pub origin: String,
    /// Where NATS clients connect, in a live run.
    pub listen: Option<SocketAddr>,
    pub history: Arc<History>,
    pub snapshot: Box<dyn Fn() -> Snapshot + Send + Sync>,
    pub notices: Notices,
}

/// Says, a sentence each, what could not be seen.
pub type Notices = Box<dyn Fn(&Totals) -> Vec<String> + Send + Sync>;

impl Source {
    /// Every view as it is now, in a document that needs nothing else.
    pub fn report(&self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Data {
            #[serde(flatten)]
            kept: Kept,
            overview: Overview,
        }
        let data = Data { kept: self.history.kept(), overview: Overview::of(self) };
        Ok(page::with_data(&serde_json::to_string(&data)?))
    }
}
