//! Plays a plan against a server, and writes down what happens.

mod aliases;
mod backstage;
mod cast;
mod clock;
mod crew;
mod cues;
mod fixes;
mod link;
mod login;
mod performance;
mod player;
mod reflexes;
mod scratch;
mod timeline;
mod venue;

pub use self::aliases::Aliases;
pub use self::fixes::{Fix, FixState};
pub use self::performance::Limits;
pub use self::player::{Take, play};
pub use self::timeline::{Item, Variation};
pub use self::venue::Venue;
