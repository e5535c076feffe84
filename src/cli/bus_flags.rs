//! The flags that name the JetStream between proxies and collectors.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::lookup_flags::context;
use crate::collect::Key;
use crate::lookup::Target;

// URLs and keys stay text until they are used, because clap would print a bad value.
#[derive(clap::Args)]
#[command(next_help_heading = "Reporting to a collector")]
pub struct ReportToFlags {
    /// Send masked records to this server's JetStream, for `natsleuth collect`.
    /// The URL may hold USER:PASSWORD@ or TOKEN@
    #[arg(long, env = "NATSLEUTH_REPORT_TO", hide_env_values = true, value_name = "URL")]
    #[arg(group = "bus")]
    report_to: Option<String>,

    /// A .creds file for --report-to
    #[arg(long, env = "NATSLEUTH_REPORT_CREDS", hide_env_values = true, value_name = "FILE")]
    #[arg(requires = "report_to")]
    report_creds: Option<PathBuf>,

    /// Report with a context of the `nats` CLI, by its name or its .json file
    #[arg(long, env = "NATSLEUTH_REPORT_CONTEXT", hide_env_values = true, value_name = "NAME")]
    #[arg(group = "bus")]
    report_context: Option<String>,

    /// Hash payloads and tokens with this secret, the same for all proxies. The variable keeps it
    /// out of `ps` [default: a random one, shared through the server]
    #[arg(long, env = "NATSLEUTH_REPORT_KEY", hide_env_values = true, value_name = "SECRET")]
    #[arg(requires = "bus", allow_hyphen_values = true)]
    report_key: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Source")]
pub struct FromFlags {
    /// The server that the proxies report to. The URL may hold USER:PASSWORD@ or TOKEN@
    #[arg(long, env = "NATSLEUTH_FROM", hide_env_values = true, value_name = "URL")]
    #[arg(required_unless_present = "from_context", conflicts_with = "from_context")]
    from: Option<String>,

    /// A .creds file for --from
    #[arg(long, env = "NATSLEUTH_FROM_CREDS", hide_env_values = true, value_name = "FILE")]
    #[arg(conflicts_with = "from_context")]
    from_creds: Option<PathBuf>,

    /// Connect with a context of the `nats` CLI, by its name or its .json file
    #[arg(long, env = "NATSLEUTH_FROM_CONTEXT", hide_env_values = true, value_name = "NAME")]
    from_context: Option<String>,
}

impl ReportToFlags {
    pub fn bus(&self) -> Result<Option<(Target, Option<Key>)>> {
        let target = match (&self.report_to, &self.report_context) {
            (Some(url), _) => {
                target(("--report-to", url), ("--report-creds", self.report_creds.as_deref()))?
            }
            (None, Some(name)) => context(name, "--report-context", "--report-to")?,
            (None, None) => return Ok(None),
        };
        // A secret that comes from a file tends to end in a newline.
        let key = self.report_key.as_ref().map(|key| Key::new(key.trim().as_bytes()));
        Ok(Some((target, key.transpose().context("--report-key")?)))
    }
}

impl FromFlags {
    pub fn bus(&self) -> Result<Target> {
        match &self.from {
            Some(url) => target(("--from", url), ("--from-creds", self.from_creds.as_deref())),
            None => context(self.from_context.as_deref().unwrap_or(""), "--from-context", "--from"),
        }
    }
}

/// Each value comes with the name of its flag.
fn target(url: (&'static str, &str), creds: (&'static str, Option<&Path>)) -> Result<Target> {
    let target = Target::from_urls(url.1).context(url.0)?;
    match creds {
        (flag, Some(file)) => target.with_creds_file(file).context(flag),
        (_, None) => Ok(target),
    }
}
