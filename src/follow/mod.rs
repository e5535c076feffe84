//! Tells what became of chosen messages. Who got one is in its record, and why the others did not
//! is asked of the tracked streams and subscriptions.

mod inquiry;
mod misses;
mod near;
mod payload;
mod readings;
mod removals;
mod requests;
mod story;
mod streams;
mod subscriptions;
mod teller;
mod terminal;
#[cfg(test)]
mod tests;
mod unread;

pub use self::story::Outcome;
pub use self::teller::{Options, Teller};
