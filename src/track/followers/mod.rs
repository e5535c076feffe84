//! Each follower turns one connection's operations into changes of state, and into events.
//!
//! It keeps what is the connection's own in itself, and what connections share in the account.

pub mod api_usage;
pub mod caller;
pub mod closed_inboxes;
mod consumers;
pub mod consuming;
pub mod context;
pub mod denials;
pub mod expiry;
pub mod follower;
pub mod health;
mod in_flight;
pub mod mqtt;
pub mod narrator;
pub mod pubsub;
pub mod replies;
pub mod responder;
pub mod retries;
pub mod routing;
pub mod server_watch;
pub mod sources;
pub mod stan;
pub mod stopwatch;
pub mod witness;
mod workload;
pub mod writes;
