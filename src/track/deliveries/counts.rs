//! How many messages a consumer has delivered, and how long their acks took.

use super::context::ConsumerContext;
use super::settings::ConsumerOrigin;
use crate::time::Time;
use crate::track::latency::figures::Kind;
use crate::track::latency::pool::Part;

#[derive(Default)]
pub struct DeliveryCounts {
    pub delivered: u64,
    pub redelivered: u64,
    /// Unsettled messages that were evicted.
    pub forgotten: u64,
    /// It takes no memory until the first ack.
    pub ack_times: Option<Part>,
}

impl DeliveryCounts {
    #[inline]
    pub fn count(&mut self, is_copy: bool) {
        self.delivered += 1;
        self.redelivered += u64::from(is_copy);
    }

    /// A message that was first delivered at `delivered` has just been acked.
    #[inline]
    pub fn record(&mut self, cx: &ConsumerContext<'_>, origin: &ConsumerOrigin, delivered: Time) {
        let series = || cx.resources.latencies.meter(Kind::DeliveryToAck, &origin.to_string());
        let times = self.ack_times.get_or_insert_with(|| Part::of(series()));
        times.record(delivered, cx.now - delivered);
    }

    #[inline]
    pub fn weight(&self) -> usize {
        self.ack_times.as_ref().map_or(0, Part::weight)
    }
}
