//! The flags that shape the closing summary, and its copy as a file.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use super::values::duration;
use crate::analyzer::Stats;
use crate::report::{Tally, json_line};

const SCHEMA: u32 = 1;

#[derive(clap::Args)]
#[command(next_help_heading = "Summary")]
pub struct SummaryFlags {
    /// Also write the closing summary, with every latency, to this file as JSON
    #[arg(long, env = "NATSLEUTH_SUMMARY_JSON", value_name = "FILE")]
    summary_json: Option<PathBuf>,

    /// Leave this much out of the latencies, counted from the first connection
    #[arg(long, env = "NATSLEUTH_WARM_UP", value_name = "TIME", default_value = "0s")]
    #[arg(value_parser = duration)]
    pub warm_up: Duration,
}

impl SummaryFlags {
    /// Opens the file at the start, so that a wrong path does not cost a whole run.
    pub fn open(&self) -> anyhow::Result<SummaryFile> {
        let Some(path) = &self.summary_json else { return Ok(SummaryFile(None)) };
        let file =
            File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(SummaryFile(Some((path.clone(), file))))
    }
}

/// Where `--summary-json` writes, if anywhere.
pub struct SummaryFile(Option<(PathBuf, File)>);

impl SummaryFile {
    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub fn write(self, stats: &Stats, tally: &Tally) -> anyhow::Result<()> {
        let Some((path, mut file)) = self.0 else { return Ok(()) };
        let summary = json!({
            "schema": SCHEMA,
            "totals": stats.totals,
            "diagnoses": tally.causes(),
            "consumers": stats.consumers,
            "latency": stats.latency,
        });
        file.write_all(json_line(&summary).as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
