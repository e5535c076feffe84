//! What all connections and accounts draw on: thresholds, counters and memory.

use arc_swap::ArcSwap;

use super::base::counters::Counters;
use super::base::thresholds::Thresholds;
use super::latency::series::Latencies;
use super::latency::timings::MessageTimings;
use super::requests::imports::Imports;
use crate::memory::Memory;

pub struct Resources {
    /// Replaced when the configuration is reloaded.
    pub thresholds: ArcSwap<Thresholds>,
    pub counters: Counters,
    pub latencies: Latencies,
    pub timings: MessageTimings,
    pub imports: Imports,
}

impl Resources {
    pub fn new(thresholds: Thresholds, memory: Memory) -> Self {
        Self {
            thresholds: ArcSwap::from_pointee(thresholds),
            counters: Counters::new(memory),
            latencies: Latencies::default(),
            timings: MessageTimings::default(),
            imports: Imports::default(),
        }
    }
}
