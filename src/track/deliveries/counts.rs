//! How many messages a consumer has delivered, and how long their acks took.

use std::time::Duration;

use super::context::ConsumerContext;
use super::pending::PendingAck;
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
    /// `+WPI`s for messages that were waiting for their ack.
    pub in_progress: u64,
    /// The longest that an ack or a `+WPI` has been waited for.
    pub longest_silence: Duration,
    /// It takes no memory until the first ack.
    pub ack_times: Option<Part>,
}

impl DeliveryCounts {
    #[inline]
    pub fn count(&mut self, is_copy: bool) {
        self.delivered += 1;
        self.redelivered += u64::from(is_copy);
    }

    /// A `+WPI` has just come for `held`.
    pub fn record_progress(&mut self, now: Time, held: &PendingAck) {
        self.in_progress += 1;
        self.longest_silence = self.longest_silence.max(held.silence(now));
    }

    /// `held` has just been acked.
    #[inline]
    pub fn record(&mut self, cx: &ConsumerContext<'_>, origin: &ConsumerOrigin, held: &PendingAck) {
        let (latencies, took) = (&cx.resources.latencies, cx.now - held.first);
        let series = || latencies.meter(Kind::DeliveryToAck, &origin.to_string(), held.first, took);
        let times = self.ack_times.get_or_insert_with(|| Part::of(series()));
        times.record(held.first, took, series);
        self.longest_silence = self.longest_silence.max(held.silence(cx.now));
    }

    #[inline]
    pub fn weight(&self) -> usize {
        self.ack_times.as_ref().map_or(0, Part::weight)
    }
}
