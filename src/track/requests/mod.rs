//! Requests: those that are open, who was there to answer them, and what became of them.

pub mod activity;
pub mod delivered;
pub mod event;
pub mod imports;
pub mod open;
pub mod queue_groups;
pub mod recovery;
pub mod request;
pub mod responders;
pub mod retry;
