//! Everything on the page besides the diagnoses, in the form that the API promises.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::source::Source;
use crate::analyzer::{
    Clients, Consumers, Figures, FlowMap, FlowSelection, IncidentSummary, Severity, Totals,
};
use crate::report::metrics::Snapshot;

/// Taking an overview borrows the analyzer's locks, so all who ask in this time share one.
const FRESH_FOR: Duration = Duration::from_millis(500);

#[derive(Serialize)]
pub struct Overview {
    pub status: Status,
    pub clients: Clients,
    pub consumers: Consumers,
    pub latency: Figures,
    pub flows: FlowMap,
}

#[derive(Serialize)]
pub struct Status {
    version: &'static str,
    origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    listen: Option<SocketAddr>,
    min_severity: Severity,
    totals: Totals,
    causes: Value,
    incidents: Vec<IncidentSummary>,
    notices: Vec<String>,
}

impl Overview {
    pub fn of(source: &Source) -> Self {
        let Snapshot { stats, tally, .. } = (source.snapshot)();
        let notices = (source.notices)(&stats.totals);
        let status = Status {
            version: env!("CARGO_PKG_VERSION"),
            origin: source.origin.clone(),
            listen: source.listen,
            min_severity: source.history.min_severity,
            totals: stats.totals,
            causes: json!(tally.causes()),
            incidents: stats.incidents,
            notices,
        };
        Self {
            status,
            clients: stats.clients,
            consumers: stats.consumers,
            latency: stats.latency,
            flows: source.analyzer.flows(&FlowSelection::default()),
        }
    }
}

/// A source, and its latest overview.
pub struct OverviewCache {
    pub source: Source,
    latest: Mutex<Option<(Instant, Arc<Overview>)>>,
}

impl OverviewCache {
    pub fn new(source: Source) -> Self {
        Self { source, latest: Mutex::default() }
    }

    pub fn overview(&self) -> Arc<Overview> {
        let mut latest = self.latest.lock();
        latest.take_if(|(taken, _)| taken.elapsed() > FRESH_FOR);
        let take = || (Instant::now(), Arc::new(Overview::of(&self.source)));
        Arc::clone(&latest.get_or_insert_with(take).1)
    }
}
