//! How a client works: as a queue with some number of workers, which ack last or first.
//!
//! Each such [hypothesis](schedule::Hypothesis) fixes when the work on every delivery began and
//! ended. [`fit`](fit::fit) weighs them by how ordinary that makes the work, and asks each why one
//! message was late. Nothing here has state. docs/redelivery.md gives the measured accuracy.

pub mod fit;
pub mod job;
mod likelihood;
mod schedule;
mod task;
