//! The flags that allow read-only lookups.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::lookup::Target;
use crate::wire::secret;

// URLs stay text until `targets`, because clap would print a bad value with its password.
#[derive(clap::Args)]
#[command(next_help_heading = "Lookups (off unless asked for; repeat the flags for each account)")]
pub struct LookupFlags {
    /// Look up what the wire does not show, on a read-only connection to this server.
    /// The URL may hold USER:PASSWORD@ or TOKEN@
    #[arg(long, env = "NATSLEUTH_LOOKUP", hide_env_values = true, value_name = "URL")]
    #[arg(value_delimiter = ' ')]
    lookup: Vec<String>,

    /// A .creds file for --lookup: one for each URL, or several for one URL
    #[arg(long, env = "NATSLEUTH_LOOKUP_CREDS", hide_env_values = true, value_name = "FILE")]
    #[arg(requires = "lookup")]
    lookup_creds: Vec<PathBuf>,

    /// Look up with a context of the `nats` CLI, by its name or its .json file
    #[arg(long, env = "NATSLEUTH_LOOKUP_CONTEXT", hide_env_values = true, value_name = "NAME")]
    #[arg(value_delimiter = ',')]
    lookup_context: Vec<String>,
}

impl LookupFlags {
    pub fn targets(&self) -> Result<Vec<Target>> {
        let urls: Vec<_> = self.lookup.iter().filter(|url| !url.is_empty()).collect();
        // A space in a password would otherwise turn the start of it into a host name.
        if urls.len() > 1 && !urls.iter().all(|url| url.contains("://")) {
            bail!("--lookup: start each URL with nats:// or tls://, and write a space as %20");
        }
        let count = match (urls.len(), self.lookup_creds.len()) {
            (urls, 0) => urls,
            (urls, files) if urls == 1 || urls == files => files,
            (urls, files) => {
                bail!("{urls} --lookup URLs cannot be paired with {files} --lookup-creds")
            }
        };
        let mut targets = Vec::new();
        for (index, url) in urls.into_iter().cycle().take(count).enumerate() {
            let target = Target::from_urls(url).context("--lookup")?;
            targets.push(match self.lookup_creds.get(index) {
                Some(file) => target.with_creds_file(file).context("--lookup-creds")?,
                None => target,
            });
        }
        for name in self.lookup_context.iter().filter(|name| !name.is_empty()) {
            targets.push(context(name, "--lookup-context", "--lookup")?);
        }
        Ok(targets)
    }
}

/// The context that `flag` names. `url_flag` is the one that takes a URL in its place.
pub fn context(name: &str, flag: &str, url_flag: &str) -> Result<Target> {
    // It may hold a password, so it is not quoted.
    if name.contains("://") || name.contains(['{', '"']) || secret::is_in(name.as_bytes()) {
        bail!("{flag} takes a context's name or file; give a URL to {url_flag}");
    }
    Target::from_context(name).with_context(|| format!("{flag} {name}"))
}
