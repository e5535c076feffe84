//! Follows each delivered message until it is settled, and works out why one came back.
//!
//! JetStream and NATS Streaming both feed it, with deliveries and acks for a
//! [`Consumer`](consumer::Consumer). It holds only what the wire has shown, so whatever it forgets
//! or misses makes it say less, never something else.

pub mod ack;
mod answers;
pub mod consumer;
pub mod context;
mod counts;
mod early;
pub mod event;
pub mod fault;
mod history;
pub mod holder;
pub mod inactivity;
mod inquiries;
mod inquiry;
mod ledger;
pub mod long_pulls;
mod max_deliver;
pub mod model;
mod naks;
mod near_deadline;
mod pending;
mod redeliveries;
mod sequence;
pub mod settings;
mod stall;
pub mod stats;
pub mod store;
mod unexpected;
mod verdicts;
mod work_log;
