//! Traffic that is held whole, to be played again. A replay's own traffic is a script too.

mod answer;
mod op;
mod splitter;
mod steps;
mod transcriber;

pub use self::answer::{Answer, NO_RESPONDERS, Refusal};
pub use self::op::{Message, Op, is_error, text};
pub use self::splitter::{Protocol, Splitter};
pub use self::steps::{Event, Lane, Script, Step, StepId};
pub use self::transcriber::{TooLarge, Transcriber};
