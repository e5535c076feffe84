//! Rules for MQTT clients of nats-server.

mod connect_refused;
mod facts;
mod jetstream_fault;
mod publish_refused;
mod qos_stalled;
mod remedy;
mod setup_failed;
mod subscribe_refused;
#[cfg(test)]
mod tests;

use super::Rule;

/// A close without a CONNACK is a failed set-up only if the CONNECT does not explain it.
pub const RULES: &[&Rule] = &[
    &connect_refused::RULE,
    &setup_failed::RULE,
    &subscribe_refused::RULE,
    &publish_refused::RULE,
    &qos_stalled::RULE,
];
