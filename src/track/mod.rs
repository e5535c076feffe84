//! What is going on: clients, requests, configurations, batches and deliveries.
//!
//! The modules are layers, each of which uses only those above it in this list:
//!
//! 1. [`base`]: identities, bounded tables and coverage.
//! 2. [`configs`], [`latency`], [`requests`], [`interest`] and [`servers`], and the [`resources`] that all connections draw on.
//! 3. The families [`deliveries`], [`writes`], [`health`], [`mqtt`], [`buckets`], [`sources`] and
//!    [`stan`]: each one's state and events. They know of no connection and of no other family,
//!    but [`routing`] builds on the history of `writes`.
//! 4. [`event`], which is any family's event, and [`account`], which holds every family's state.
//! 5. [`stories`], the records of the messages that `follow` has chosen.
//! 6. [`followers`], which turn one connection's operations into changes of that state.
//! 7. [`session`], which hands each operation to the followers.

pub mod account;
pub mod base;
pub mod buckets;
pub mod configs;
pub mod deliveries;
pub mod event;
pub mod followers;
pub mod health;
pub mod interest;
pub mod latency;
pub mod mqtt;
pub mod requests;
pub mod resources;
pub mod routing;
pub mod servers;
pub mod session;
pub mod sources;
pub mod stan;
pub mod stories;
pub mod writes;
