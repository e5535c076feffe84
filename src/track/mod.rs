//! What is going on: clients, requests, configurations, batches and deliveries.

pub mod client;
pub mod ending;
