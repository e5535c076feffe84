//! Rules about consumers: acks and their timing, pulls, heartbeats, and NATS Streaming.

mod ack_deadline_near;
mod ack_wait_suspect;
mod consumer_stalled;
mod consumer_vanished;
mod facts;
mod max_deliver_exhausted;
mod observed_consumer;
mod pull_rejected;
mod redelivery;
mod remedies;
mod stan_error;
#[cfg(test)]
mod tests;

use super::Rule;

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
