//! Drives the parsers, the trackers and the rules. It owns no socket and no clock.

mod diagnosis;
mod input;

pub use self::diagnosis::Diagnosis;
pub use self::input::{Input, Opened, Record, Step};
pub use crate::rules::finding::{Confidence, Figure, Finding, Severity};
pub use crate::track::client::{Client, ConnectionId};
pub use crate::track::ending::Ending;
pub use crate::wire::Side;
