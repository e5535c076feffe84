//! Plays a capture's clients against a server, to see their faults again and to try the fixes.
//!
//! ```text
//! records ─ script ─ setup ─ plan ─ stage ─ a new script ─ analyzer ─ verdicts
//! ```

mod findings;
mod inquiry;
mod minimize;
mod proof;
mod report;
mod reproduction;
mod script;
mod setup;
mod stage;
mod terminal;
mod trial;

pub use self::findings::{Collector, Fault};
pub use self::inquiry::{Question, inquire};
pub use self::minimize::minimize;
pub use self::report::Minimized;
pub use self::script::Transcriber;
pub use self::setup::Plan;
pub use self::stage::{Aliases, Limits, Venue};
pub use self::terminal::render;
pub use self::trial::Bench;
