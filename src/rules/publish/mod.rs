//! Rules about publishes to streams.

mod batch_abandoned;
mod batch_conflict;
mod batch_findings;
mod batch_rejected;
mod duplicate_dropped;
mod refused;
mod rollup_rejected;
#[cfg(test)]
mod tests;
mod unsupported_by_server;
mod wrong_last_sequence;

use super::Rule;

pub const RULES: &[&Rule] = &[
    &wrong_last_sequence::RULE,
    &rollup_rejected::RULE,
    &batch_rejected::RULE,
    &batch_conflict::RULE,
    &batch_abandoned::RULE,
    &duplicate_dropped::RULE,
    &unsupported_by_server::RULE,
];
