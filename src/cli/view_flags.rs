//! The flags of every command that runs the analyzer.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;

use super::known;
use super::memory_flags::MemoryFlags;
use crate::analyzer::{Premises, Settings};

#[derive(clap::Args)]
pub struct ViewFlags {
    /// What the traffic lacks: the output of `nats stream info --json` or `nats consumer info --json`,
    /// or the server's /jsz or /connz; may be repeated
    #[arg(long, env = "NATSLEUTH_KNOWN", value_name = "FILE")]
    known: Vec<PathBuf>,

    /// Take all connections to a server or cluster to be in one account, whatever their logins
    #[arg(long, env = "NATSLEUTH_ONE_ACCOUNT", value_parser = BoolishValueParser::new())]
    one_account: bool,

    #[command(flatten)]
    pub memory: MemoryFlags,
}

impl ViewFlags {
    pub fn load(&self) -> anyhow::Result<Settings> {
        let premises = Premises { one_account: self.one_account, ..Premises::default() };
        let (given, known_weight) = known::load(&self.known, self.memory.largest_file_mebibytes())?;
        let memory = self.memory.rest(known_weight)?;
        Ok(Settings { given, premises, memory, ..Settings::default() })
    }
}
