//! What is going on: clients, requests, configurations, batches and deliveries.
//!
//! A [`session::Session`] hands each operation of one connection to the
//! [`follower::Follower`]s. They keep what is the connection's own in themselves and
//! what connections share in the [`account::Account`], and they raise
//! [`event::Event`]s for the rules to put into words.

pub mod account;
pub mod api;
pub mod budget;
pub mod calls;
pub mod client;
pub mod configs;
pub mod context;
pub mod counters;
pub mod deliveries;
pub mod ending;
pub mod event;
mod filters;
pub mod follower;
pub mod health;
pub mod ids;
pub mod latency;
pub mod lookup;
pub mod mqtt;
pub mod request;
pub mod requests;
pub mod roster;
pub mod scope;
pub mod session;
pub mod stan;
pub mod subscriptions;
pub mod table;
pub mod thresholds;
pub mod window;
pub mod writes;

use std::time::Duration;

/// Connections are analysed on different threads, so another's events can arrive this late.
pub const SETTLING: Duration = Duration::from_millis(100);
