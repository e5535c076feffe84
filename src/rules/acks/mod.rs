//! Rules about consumers: acks and their timing, pulls, heartbeats, and NATS Streaming.

mod ack_deadline_near;
mod ack_wait_suspect;
mod consumer_stalled;
mod consumer_vanished;
mod max_deliver_exhausted;
mod observed_consumer;
mod pull_rejected;
mod redelivery;
mod remedies;
mod stan_error;
#[cfg(test)]
mod tests;

use super::Rule;
use super::finding::{Detail, Mark, MarkKind};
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

fn mark(time: Time, sequence: u64, what: MarkKind, label: impl Into<String>) -> Mark {
    Mark { time, sequence, what, label: label.into() }
}

fn consumer_facts(id: &ConsumerId) -> impl Detail {
    move |finding| finding.fact("stream", &id.stream.name).fact("consumer", &id.name)
}

fn client_and_consumer(event: &SupplyEvent) -> impl Detail {
    move |finding| finding.client(&event.client).and(consumer_facts(&event.id))
}
