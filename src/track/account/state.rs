//! What the connections of one account scope share.

use std::sync::Arc;

use crate::time::Time;
use crate::track::configs::{Configs, SuppliedConfigs};
use crate::track::deliveries::context::ConsumerContext;
use crate::track::deliveries::store::Deliveries;
use crate::track::event::Event;
use crate::track::health::churn::ShortConnections;
use crate::track::mqtt::client_ids::ClientIds;
use crate::track::requests::activity::Activity;
use crate::track::resources::Resources;
use crate::track::writes::history::Histories;
use crate::track::writes::open_batches::OpenBatches;

pub struct Account {
    pub configs: Configs,
    pub deliveries: Deliveries,
    pub activity: Activity,
    pub short_connections: ShortConnections,
    pub mqtt_ids: ClientIds,
    pub batches: OpenBatches,
    pub histories: Histories,
    /// When the analyzer will next call [`tick`](Self::tick), and the id of that booking.
    pub next_tick: Option<(Time, u64)>,
}

impl Account {
    pub fn new(supplied: &Arc<SuppliedConfigs>) -> Self {
        Self {
            configs: Configs::new(Arc::clone(supplied)),
            deliveries: Deliveries::default(),
            activity: Activity::default(),
            short_connections: ShortConnections::default(),
            batches: OpenBatches::default(),
            histories: Histories::default(),
            mqtt_ids: ClientIds::default(),
            next_tick: None,
        }
    }

    /// When a finding may next fall due with no traffic. Asked after every read that took the lock.
    pub fn deadline(&self) -> Option<Time> {
        self.deliveries.deadline()
    }

    pub fn tick(&mut self, now: Time, resources: &Resources, events: &mut Vec<Event>) {
        self.deliveries.tick(&self.configs, &mut ConsumerContext { now, resources, events });
    }

    /// The input has ended: settle what is still open.
    pub fn finish(&mut self, now: Time, resources: &Resources, events: &mut Vec<Event>) {
        self.deliveries.finish(&mut ConsumerContext { now, resources, events });
    }
}
