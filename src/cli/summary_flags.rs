//! The flags that shape the closing summary, and its copy as a file.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::result_file::ResultFile;
use super::values::duration;
use crate::analyzer::Stats;
use crate::report::{Tally, json_line, workflow};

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
    pub fn open(&self) -> anyhow::Result<SummaryFile> {
        let file = self.summary_json.as_ref().map(|path| ResultFile::open("--summary-json", path));
        Ok(SummaryFile(file.transpose()?))
    }
}

/// Where `--summary-json` writes, if anywhere.
pub struct SummaryFile(Option<ResultFile>);

impl SummaryFile {
    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub fn write(self, stats: &Stats, tally: &Tally) -> anyhow::Result<()> {
        let Some(mut file) = self.0 else { return Ok(()) };
        let summary = json!({
            "schema": SCHEMA,
            "totals": stats.totals,
            "diagnoses": tally.causes(),
            "incidents": stats.incidents,
            "consumers": stats.consumers,
            "latency": stats.latency,
        });
        // The file may be standard output.
        file.write(&workflow::inert(&json_line(&summary)))
    }
}
