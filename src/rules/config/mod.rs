//! Rules about refused changes to streams and consumers.

mod comparison;
mod defaults;
mod immutable_consumer_field;
mod immutable_stream_field;
#[cfg(test)]
mod tests;

use super::Rule;

pub const RULES: &[&Rule] = &[&immutable_consumer_field::RULE, &immutable_stream_field::RULE];
