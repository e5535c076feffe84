//! Timing one run, and summing up many.

use std::fs;
use std::time::{Duration, Instant};

use crate::path::Path;

pub struct Sample {
    pub messages: u64,
    /// One value for each of the workload's measures.
    pub figures: Vec<f64>,
    /// Processor time that the relay used, in the kernel too.
    pub relay_cpu: Duration,
}

pub struct Stopwatch<'a> {
    path: &'a Path,
    cpu_before: Duration,
    started: Instant,
    length: Duration,
}

impl<'a> Stopwatch<'a> {
    pub fn start(path: &'a Path, length: Duration) -> Self {
        Self { path, cpu_before: relay_cpu(path), started: Instant::now(), length }
    }

    pub fn running(&self) -> bool {
        self.started.elapsed() < self.length
    }

    /// The sample's one figure is messages per second.
    pub fn stop(self, messages: u64) -> Sample {
        let figures = vec![messages as f64 / self.started.elapsed().as_secs_f64()];
        Sample {
            messages,
            figures,
            relay_cpu: relay_cpu(self.path).saturating_sub(self.cpu_before),
        }
    }
}

/// Read from `schedstat`, because `stat` counts in ticks that are too coarse for a short run.
pub fn relay_cpu(path: &Path) -> Duration {
    let Some(relay) = path.relay() else { return Duration::ZERO };
    let threads = fs::read_dir(format!("/proc/{}/task", relay.pid())).unwrap().flatten();
    let stats =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    Duration::from_nanos(stats.filter_map(|stat| stat.split(' ').next()?.parse::<u64>().ok()).sum())
}

/// The values below which these shares of `values` lie, interpolated between neighbours.
pub fn quantiles<const N: usize>(mut values: Vec<f64>, shares: [f64; N]) -> [f64; N] {
    values.sort_by(f64::total_cmp);
    shares.map(|share| {
        let rank = share * (values.len() - 1) as f64;
        let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    })
}
