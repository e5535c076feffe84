//! Plays a plan against a server, and writes down what happens.

mod admin;
mod aliases;
mod auto_replies;
mod clients;
mod clock;
mod destination;
mod fixes;
mod link;
mod login;
mod matcher;
mod player;
mod provisioner;
mod run;
mod scratch;
mod timeline;

pub use self::aliases::Aliases;
pub use self::destination::Destination;
pub use self::fixes::{Fix, FixState};
pub use self::player::{Played, play};
pub use self::run::Limits;
pub use self::timeline::{Item, Variation};
