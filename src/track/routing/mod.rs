//! Where stored messages go: what each stream holds and drops, and how far each consumer has read.
//!
//! Traffic only moves the model on. An [`audit`] looks at it a moment later, when the other
//! connections' part of the same events has arrived.

mod audit;
mod consuming;
mod contents;
pub mod cursor;
pub mod event;
pub mod fate;
pub mod proof;
pub mod removals;
pub mod router;
pub mod store;
pub mod stream;
