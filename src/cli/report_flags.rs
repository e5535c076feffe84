//! The flags of every command that diagnoses.

use std::path::PathBuf;

use super::config::Config;
use super::ignore;
use super::summary_flags::SummaryFlags;
use super::view_flags::ViewFlags;
use crate::analyzer::{Settings, Severity};
use crate::report::{Filter, Format, Ignore, Outlet, Reporter};

#[derive(clap::Args)]
#[command(next_help_heading = "Diagnoses")]
pub struct ReportFlags {
    /// How to print
    #[arg(long, env = "NATSLEUTH_FORMAT", value_enum, default_value_t)]
    pub format: Format,

    /// Print only diagnoses that are at least this severe
    #[arg(long, env = "NATSLEUTH_MIN_SEVERITY", value_name = "SEVERITY", default_value = "info")]
    min_severity: Severity,

    /// Leave out a rule, or one of its causes, by name or glob; repeat the flag or separate with commas
    #[arg(long, env = "NATSLEUTH_IGNORE", value_name = "RULE[/CAUSE]", value_delimiter = ',')]
    #[arg(value_parser = ignore::parse)]
    pub ignore: Vec<Ignore>,

    /// A TOML file of thresholds, ignores and account names; `proxy` and `collect` read it again on SIGHUP
    #[arg(long, env = "NATSLEUTH_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// A label for the diagnoses [default: the host name, in the JSON of a live run]
    #[arg(long, env = "NATSLEUTH_INSTANCE", value_name = "NAME")]
    pub instance: Option<String>,

    #[command(flatten)]
    pub view: ViewFlags,

    #[command(flatten)]
    pub summary: SummaryFlags,
}

impl ReportFlags {
    /// What the analyzer is to look for, and where its diagnoses go.
    pub fn load(&self, outlet: Outlet) -> anyhow::Result<(Settings, Reporter)> {
        let config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        let ignores = [&self.ignore[..], &config.ignores].concat();
        let filter = Filter { min_severity: self.min_severity, ignores };
        let settings = Settings {
            thresholds: config.thresholds,
            account_names: config.account_names,
            warm_up: self.summary.warm_up,
            ..self.view.load()?
        };
        let reporter = Reporter::new(filter, self.format, self.instance.clone(), outlet);
        let reporter = reporter.within(&settings.memory);
        Ok((settings, reporter))
    }
}
