//! Acks that were analysed before their deliveries, as can happen across two connections.

use std::collections::HashMap;
use std::time::Duration;

use ahash::RandomState;

use super::ack::{AckKind, ClientAck, Delivery};
use crate::time::Time;
use crate::track::base::coverage::Periods;

const CAPACITY: usize = 4096;
const LIFETIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct EarlyAcks {
    /// By sequence and delivery count.
    kinds: HashMap<(u64, u64), AckKind, RandomState>,
    latest: Time,
    /// When a delivery cannot have been answered by an ack that was dropped from here.
    periods: Periods,
}

impl EarlyAcks {
    pub fn keep(&mut self, now: Time, sequence: u64, count: u64, kind: AckKind) {
        if self.kinds.len() >= CAPACITY {
            self.kinds.clear();
            self.periods.lose(now..=now + LIFETIME);
        }
        self.kinds.insert((sequence, count), kind);
        self.latest = now;
    }

    /// The ack that has been waiting for this delivery.
    #[inline]
    pub fn take(&mut self, now: Time, delivery: &Delivery<'_>) -> Option<ClientAck> {
        if self.kinds.is_empty() {
            return None;
        }
        if now - self.latest > LIFETIME {
            self.kinds = HashMap::default();
        }
        let Delivery { sequence, count, .. } = *delivery;
        let kind = self.kinds.remove(&(sequence, count))?;
        Some(ClientAck { sequence, count: Some(count), kind })
    }

    pub fn covers(&self, since: Time) -> bool {
        self.periods.covers(since..)
    }

    #[inline]
    pub fn weight(&self) -> usize {
        self.kinds.capacity() * size_of::<((u64, u64), AckKind)>()
    }
}
