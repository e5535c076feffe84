//! `--memory-limit`, and what other flags take out of it.

use anyhow::ensure;
use indicatif::HumanBytes;

use super::values::size;
use crate::memory::{DEFAULT_LIMIT, MIB, Memory};

const SMALLEST: usize = 64 * MIB;
/// What must be left once the flight recorder and `--known` have theirs.
const SMALLEST_REST: usize = 46 * MIB;

#[derive(clap::Args)]
pub struct MemoryFlags {
    /// The most memory that the process uses; beyond it analysis is shed, never traffic [default: 256MiB]
    #[arg(long, env = "NATSLEUTH_MEMORY_LIMIT", value_name = "SIZE", value_parser = limit)]
    memory_limit: Option<usize>,

    /// What flags hold for the whole run.
    #[arg(skip)]
    set_aside: Vec<(&'static str, usize)>,
}

impl MemoryFlags {
    pub fn limit(&self) -> usize {
        self.memory_limit.unwrap_or(DEFAULT_LIMIT)
    }

    /// Of a text file that is read whole, and so held twice while it is decoded.
    pub fn largest_file_mebibytes(&self) -> u64 {
        (self.limit() / 4 / MIB).min(64) as u64
    }

    pub fn set_aside(&mut self, flags: &'static str, bytes: usize) {
        self.set_aside.push((flags, bytes));
    }

    /// The rest of the limit, beside the configurations of `--known`.
    pub fn rest(&self, known: usize) -> anyhow::Result<Memory> {
        let parts = [("--known", known)].into_iter().chain(self.set_aside.iter().copied());
        let taken = parts.clone().map(|(_, bytes)| bytes).fold(0, usize::saturating_add);
        // A size that was asked for outranks a limit that was not.
        if self.memory_limit.is_none() && taken > DEFAULT_LIMIT / 2 {
            let needed = HumanBytes(taken.saturating_add(DEFAULT_LIMIT / 2) as u64);
            tracing::info!("with the sizes that were given, the memory limit is {needed}");
            return Ok(Memory::within(DEFAULT_LIMIT / 2));
        }
        let rest = self.limit().saturating_sub(taken);
        let largest = parts.max_by_key(|(_, bytes)| *bytes).map_or("", |(flags, _)| flags);
        ensure!(
            rest >= SMALLEST_REST,
            "--memory-limit is too small beside {largest}; give it at least {}MiB",
            taken.saturating_add(SMALLEST_REST).div_ceil(MIB)
        );
        Ok(Memory::within(rest))
    }
}

fn limit(text: &str) -> Result<usize, String> {
    match size(text) {
        Ok(limit) if limit >= SMALLEST => Ok(limit),
        _ => Err(format!("expected a size of at least {}MiB, such as 128MiB", SMALLEST / MIB)),
    }
}
