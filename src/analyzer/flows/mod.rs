//! The map of flows: who publishes what, which stream keeps it, and who reads it.

mod map;
mod selection;
mod streams;
mod subjects;
mod survey;

pub use self::map::{AccountFlows, ConsumerFlow, FlowMap, StreamFlow, SubjectFlow};
pub use self::selection::FlowSelection;
pub use self::streams::Unconfigured;
pub use self::survey::survey;
