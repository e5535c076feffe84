//! What all connections and accounts draw on: thresholds, counters and memory.

use std::time::Duration;

use arc_swap::ArcSwap;

use super::base::client::AccountNames;
use super::base::counters::Counters;
use super::base::reachability::Reachability;
use super::base::thresholds::Thresholds;
use super::interest::model::InterestContext;
use super::interest::waiting::AllSubscriptions;
use super::latency::series::Latencies;
use super::latency::timings::MessageTimings;
use super::requests::imports::Imports;
use super::servers::store::Servers;
use crate::memory::Memory;
use crate::time::Time;

pub struct Resources {
    /// These two are replaced when the configuration is reloaded.
    pub thresholds: ArcSwap<Thresholds>,
    pub account_names: ArcSwap<AccountNames>,
    pub counters: Counters,
    pub latencies: Latencies,
    pub timings: MessageTimings,
    pub imports: Imports,
    pub reachability: Reachability,
    pub servers: Servers,
    pub subscriptions: AllSubscriptions,
}

impl Resources {
    pub fn for_interest(&self, now: Time) -> InterestContext<'_> {
        InterestContext { now, all: &self.subscriptions, counters: &self.counters }
    }

    pub fn new(thresholds: Thresholds, memory: Memory) -> Self {
        Self {
            thresholds: ArcSwap::from_pointee(thresholds),
            account_names: ArcSwap::default(),
            latencies: Latencies::new(Duration::ZERO, &memory),
            counters: Counters::new(memory),

            timings: MessageTimings::default(),
            imports: Imports::default(),
            reachability: Reachability::default(),
            servers: Servers::default(),
            subscriptions: AllSubscriptions::default(),
        }
    }
}
