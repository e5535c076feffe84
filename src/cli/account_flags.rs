//! `--config` for the commands that diagnose nothing, and so take only the account names from it.

use std::path::PathBuf;

use super::config::Config;
use crate::analyzer::Settings;

#[derive(clap::Args)]
pub struct AccountFlags {
    /// A configuration file, for its account names
    #[arg(long, env = "NATSLEUTH_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl AccountFlags {
    pub fn add_to(&self, settings: Settings) -> anyhow::Result<Settings> {
        let config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        Ok(Settings { account_names: config.account_names, ..settings })
    }
}
