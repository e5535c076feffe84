//! Many proxies, one view. Proxies publish masked records to a JetStream stream, and a collector
//! merges them into the inputs of one analyzer.
//!
//! ```text
//! proxy ─ report ─┐
//!                 ├─ bus ─ reader ─ merge ─ feed ─ analyzer
//! proxy ─ report ─┘
//! ```

mod bus;
mod collector;
mod feed;
mod format;
mod key;
mod merge;
mod position;
mod progress;
mod reader;
mod report;
mod share;
#[cfg(test)]
mod tests;

pub use self::collector::{Collector, Wiring, Withheld};
pub use self::key::Key;
pub use self::progress::Progress;
pub use self::report::Reporting;
pub use self::share::Share;
