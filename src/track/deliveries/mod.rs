//! Follows each delivered message until it is settled, and works out why one came back.
//!
//! JetStream and NATS Streaming both feed it, with deliveries and acks for a
//! [`Consumer`](consumer::Consumer). It holds only what the wire has shown, so whatever it forgets
//! or misses makes it say less, never something else.

pub mod ack;
mod case;
pub mod consumer;
pub mod context;
mod counts;
mod crossing;
mod early;
pub mod event;
pub mod fault;
pub mod holder;
pub mod inactivity;
mod ledger;
mod margin;
mod max_deliver;
mod naks;
mod pending;
mod redeliveries;
mod sequence;
pub mod settings;
mod stall;
pub mod stats;
pub mod store;
mod unexpected;
mod verdicts;
