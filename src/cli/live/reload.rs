//! SIGHUP: reads `--config` again, and keeps the old settings if the new ones are bad.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::analyzer::Analyzer;
use crate::cli::config::Config;
use crate::report::{Ignore, Reporter};

/// Signals that come during this pause share one reload.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Reloader {
    pub file: Option<PathBuf>,
    /// Those of `--ignore`, which the file only adds to.
    pub ignores: Vec<Ignore>,
    pub analyzer: Analyzer,
    pub reporter: Arc<Reporter>,
}

impl Reloader {
    pub async fn serve(self, mut hangups: Signal) {
        while hangups.recv().await.is_some() {
            if let Err(error) = self.reload().await {
                tracing::warn!("SIGHUP changes nothing: {error:#}");
            }
            sleep(PAUSE).await;
        }
    }

    async fn reload(&self) -> anyhow::Result<()> {
        let file = self.file.clone().context("it reloads --config, and that flag is not set")?;
        let name = file.display().to_string();
        // A slow disk must not hold up a thread that forwards.
        let config = spawn_blocking(move || Config::load(&file)).await??;
        self.reporter.set_ignores([&self.ignores[..], &config.ignores].concat());
        self.analyzer.set_thresholds(config.thresholds);
        self.analyzer.set_account_names(config.account_names);
        tracing::info!("reloaded {name}");
        Ok(())
    }
}
