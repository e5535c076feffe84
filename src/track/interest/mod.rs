//! Where core messages go: who subscribes to what over time, and how much passes on each subject.
//!
//! A connection counts its messages in [`tally`]s of its own, and hands the counts to its account's
//! [`model`] twice a second. So a message costs no lock, and the model sees runs of them.

pub mod agenda;
pub mod event;
pub mod flows;
pub mod model;
mod routing;
pub mod subscriber;
pub mod subscribers;
pub mod tally;
pub mod unheard;
pub mod waiting;
