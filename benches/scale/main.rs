//! How natsleuth's cost grows with its input, and with time.
//!
//! ```text
//! cargo bench --bench scale -- [analyze] [follow] [growth] [soak] [--megabytes N] [--seconds S]
//! ```
//!
//! Needs Linux, Debian's `tshark` and `time`, and room for one capture in `TMPDIR`.
//! `NATSLEUTH_BIN` names another build to measure.

mod network;
mod offline;
mod soak;
#[path = "../../tests/support/mod.rs"]
mod support;
mod traffic;

use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

#[derive(Parser)]
#[command(about = "Measures how natsleuth's cost grows with its input, and with time")]
struct Options {
    /// What to run [default: all]
    parts: Vec<Part>,
    /// The size of the largest captures
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    megabytes: u32,
    /// The length of the soak, which ends at the next sample
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// `natsleuth analyze` against tshark, on one large capture
    Analyze,
    /// `natsleuth follow` against `analyze`, for one message and for all
    Follow,
    /// Ten times the connections, the consumers and the capture size
    Growth,
    /// The proxy's memory under a long mixed load
    Soak,
}

fn main() {
    let options = Options::parse();
    if cfg!(debug_assertions) {
        println!("This is a debug build: its figures mean nothing.");
    }
    let bytes = u64::from(options.megabytes) * 1_000_000;
    let parts = if options.parts.is_empty() { Part::value_variants() } else { &options.parts };
    for part in parts {
        match part {
            Part::Analyze => offline::against_tshark(bytes),
            Part::Follow => offline::follow(bytes),
            Part::Growth => offline::growth(bytes),
            Part::Soak => soak::run(Duration::from_secs(options.seconds.into())),
        }
    }
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
