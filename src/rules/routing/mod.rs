//! Rules about stored messages that go missing or come twice, although every call succeeds.

mod consumer_filter_suspect;
mod duplicate_delivery;
mod facts;
mod message_discarded;
mod messages_skipped;
mod messages_waiting;
mod stream_growing;
#[cfg(test)]
mod tests;
mod uneven_delivery;

use super::Rule;

pub const RULES: &[&Rule] = &[
    &consumer_filter_suspect::RULE,
    &message_discarded::RULE,
    &duplicate_delivery::RULE,
    &messages_waiting::RULE,
    &messages_skipped::RULE,
    &stream_growing::RULE,
    &uneven_delivery::RULE,
];
