//! `--keylog`, for every command that reads captures.

use std::path::PathBuf;

use anyhow::Context;

use super::memory_flags::MemoryFlags;
use crate::capture::KeyLog;
use crate::memory::Memory;

#[derive(clap::Args)]
pub struct KeyLogFlags {
    /// TLS secrets, as SSLKEYLOGFILE holds them, to decrypt the captures with; may be repeated
    #[arg(long, env = "NATSLEUTH_KEYLOG", value_name = "FILE")]
    keylog: Vec<PathBuf>,
}

impl KeyLogFlags {
    pub fn load(&self, flags: &MemoryFlags, memory: &Memory) -> anyhow::Result<KeyLog> {
        let mut key_log = KeyLog::new(memory);
        for path in &self.keylog {
            key_log
                .add_file(path, flags.largest_file_mebibytes())
                .with_context(|| format!("cannot use --keylog {}", path.display()))?;
        }
        Ok(key_log)
    }
}
