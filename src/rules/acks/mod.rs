//! Rules about consumers: acks and their timing, pulls, heartbeats, and NATS Streaming.

mod ack_deadline_near;
mod ack_wait_suspect;
mod consumer_stalled;
mod consumer_vanished;
mod max_deliver_exhausted;
mod pull_rejected;
mod redelivery;
mod remedies;
mod setting;
mod stan_error;
#[cfg(test)]
mod tests;

use super::finding::{Finding, Mark, MarkKind};
use super::{Cause, Rule};
use crate::time::Time;
use crate::track::deliveries::jetstream::event::SupplyEvent;
use crate::track::ids::ConsumerId;

pub const RULES: &[&Rule] = &[
    &redelivery::RULE,
    &ack_deadline_near::RULE,
    &ack_wait_suspect::RULE,
    &max_deliver_exhausted::RULE,
    &consumer_stalled::RULE,
    &consumer_vanished::RULE,
    &pull_rejected::RULE,
    &stan_error::RULE,
];

const fn cause(id: &'static str, means: &'static str, fix: &'static str) -> Cause {
    Cause { id, means, fix }
}

fn mark(time: Time, sequence: u64, what: MarkKind, label: impl Into<String>) -> Mark {
    Mark { time, sequence, what, label: label.into() }
}

impl Finding {
    fn of_consumer(self, id: &ConsumerId) -> Self {
        self.fact("stream", &id.stream.name).fact("consumer", &id.name)
    }

    fn of_supply(self, event: &SupplyEvent) -> Self {
        self.client(&event.client).of_consumer(&event.id)
    }
}
