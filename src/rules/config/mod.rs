//! Rules about configurations: changes that are refused, and settings that fail in silence.

mod comparison;
mod defaults;
mod immutable_consumer_field;
mod immutable_stream_field;
pub mod kv_expiry_suspect;
mod stream_source_broken;
#[cfg(test)]
mod tests;

use super::Rule;

pub const RULES: &[&Rule] = &[
    &immutable_consumer_field::RULE,
    &immutable_stream_field::RULE,
    &kv_expiry_suspect::RULE,
    &stream_source_broken::RULE,
];
