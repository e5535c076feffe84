//! One run from start to end: a server, the play, and the analysis of its traffic.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::findings::{Diagnoses, Fault};
use super::playback::{self, Destination, Limits, Played, Variation};
use super::setup::Plan;
use crate::analyzer::{Analyzer, Premises, Replay, Settings, SuppliedConfigs};
use crate::memory::Memory;

/// What all runs of one capture have in common.
pub struct Harness {
    pub plan: Plan,
    pub destination: Destination,
    pub limits: Limits,
    pub known: SuppliedConfigs,
    pub premises: Premises,
    pub memory: Memory,
    /// Ends the runs that are under way, which still clear up.
    pub interrupt: CancellationToken,
}

pub struct Trial {
    pub played: Played,
    pub faults: Vec<Fault>,
}

impl Harness {
    /// Fails if `stop` is cancelled.
    pub async fn run(
        &self,
        variation: &Variation,
        stop: &CancellationToken,
        progress: &ProgressBar,
    ) -> Result<Trial> {
        let server = self.destination.server_for(&self.plan).await?;
        let known = self.known.clone();
        let play =
            playback::play(&self.plan, server.access(), variation, known, self.limits, progress);
        let played = stop.run_until_cancelled(play).await;
        let cleared = server.clear_up().await;
        let played = played.ok_or_else(|| anyhow!("interrupted"))??;
        cleared?;

        let collector = Arc::new(Diagnoses::default());
        let (given, premises, memory) = (played.known.clone(), self.premises, self.memory.clone());
        let settings = Settings { given, premises, memory, ..Settings::default() };
        let analyzer = Analyzer::new(settings, collector.clone());
        // Other runs may be playing on this thread, and must keep their timing.
        let analysis = tokio::task::spawn_blocking(move || {
            let mut analysis = Replay::new(analyzer);
            played.transcript.records(|record| analysis.feed(record));
            analysis.finish(played.transcript.end);
            played
        });
        let played = analysis.await?;
        Ok(Trial { faults: collector.faults(&self.plan, &played.aliases), played })
    }
}

impl Trial {
    pub fn shows(&self, fault: &Fault) -> bool {
        self.faults.iter().any(|own| own.is(fault))
    }

    /// Its warnings and errors that are not among `others`.
    pub fn problems_beyond<'a>(&'a self, others: &'a [Fault]) -> impl Iterator<Item = &'a Fault> {
        let is_known = |own: &Fault| others.iter().any(|it| it.is_problem() && it.is(own));
        self.faults.iter().filter(move |own| own.is_problem() && !is_known(own))
    }
}
