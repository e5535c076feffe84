//! How long things take: a histogram for each stream, operation and subject pattern.

pub mod distribution;
pub mod figures;
pub mod pattern;
pub mod pool;
pub mod request_log;
pub mod round_trip;
mod rows;
pub mod sampler;
pub mod series;
#[cfg(test)]
mod tests;
pub mod timings;
pub mod window;
pub mod workers;
