//! What was seen of the messages that `follow` has chosen. Without a selector, none of it runs.

pub mod book;
pub mod closest;
pub mod passing;
pub mod record;
pub mod selector;
pub mod sighting;
pub mod storing;
mod twins;
