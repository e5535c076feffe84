//! natsleuth is a command-line program. This library exists for its binary,
//! benchmarks and fuzz targets, and is not an interface to build on.

mod analyzer;
mod capture;
mod catalog;
mod cli;
mod collect;
mod follow;
mod lookup;
mod memory;
mod output_file;
mod prose;
mod proxy;
mod replay;
mod report;
mod rules;
mod text_file;
mod time;
mod trace;
mod track;
mod wire;

#[doc(hidden)]
pub use cli::main;

/// What the benchmarks and fuzz targets drive.
#[doc(hidden)]
pub mod internals {
    pub use crate::analyzer::{
        Analyzer, Diagnosis, Ending, Input, Opened, Record, Replay, Settings, Sink, Step,
    };
    pub use crate::capture::{Privacy, Redaction, read as read_capture};
    pub use crate::report::{Line, json_line, render};
    pub use crate::time::Time;
    pub use crate::wire::sniff::sender;
    pub use crate::wire::{Decoder, Frame, Side, Visitor, handshake, jetstream, nats, stan};
}
