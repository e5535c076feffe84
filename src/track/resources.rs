//! What all connections and accounts draw on: thresholds, counters and memory budgets.

use arc_swap::ArcSwap;

use super::base::budget::{Budget, MIB};
use super::base::counters::Counters;
use super::base::thresholds::Thresholds;
use super::latency::series::Latencies;
use super::latency::timings::MessageTimings;
use super::requests::imports::Imports;

pub struct Resources {
    /// Replaced when the configuration is reloaded.
    pub thresholds: ArcSwap<Thresholds>,
    pub counters: Counters,
    pub latencies: Latencies,
    pub timings: MessageTimings,
    pub imports: Imports,

    pub request_budget: Budget,
    pub subscription_budget: Budget,
    pub batch_budget: Budget,
    pub write_budget: Budget,
    pub delivery_budget: Budget,
    /// For large bodies that are kept until their end arrives.
    pub body_budget: Budget,
}

impl Resources {
    pub fn new(thresholds: Thresholds) -> Self {
        Self {
            thresholds: ArcSwap::from_pointee(thresholds),
            counters: Counters::default(),
            latencies: Latencies::default(),
            timings: MessageTimings::default(),
            imports: Imports::default(),

            request_budget: Budget::new(32 * MIB),
            subscription_budget: Budget::new(32 * MIB),
            batch_budget: Budget::new(16 * MIB),
            delivery_budget: Budget::new(64 * MIB),
            body_budget: Budget::new(64 * MIB),
            write_budget: Budget::new(16 * MIB),
        }
    }
}
