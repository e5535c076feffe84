//! Plays a capture's clients against a server, to see their faults again and to try the fixes.
//!
//! ```text
//! records ─ script ─ setup ─ plan ─ playback ─ a new script ─ analyzer ─ verdicts
//! ```

mod findings;
mod inquiry;
mod minimize;
mod playback;
mod proof;
mod report;
mod reproduction;
mod script;
mod setup;
mod terminal;
mod trial;

pub use self::findings::{Diagnoses, Fault};
pub use self::inquiry::{Question, inquire};
pub use self::minimize::minimize;
pub use self::playback::{Aliases, Destination, Limits};
pub use self::report::Minimized;
pub use self::script::Transcriber;
pub use self::setup::Plan;
pub use self::terminal::render;
pub use self::trial::Harness;
