//! The servers of each system, what goes wrong with them, and which failures that explains.
//!
//! Connections report signs: a close without a word, an answer that is owed, a shorter
//! `connect_urls`. No single sign is a fault, so a review weighs them a moment later.

mod advertised;
pub mod event;
pub mod hangup;
mod incident;
pub mod link;
mod node;
mod recovery;
mod review;
pub mod silence;
pub mod store;
pub mod symptom;
mod system;
