//! What the fuzz targets share. Run one with `cargo +nightly fuzz run nats`.
//!
//! The parsers take raw traffic, so any recorded stream is a useful seed.

#[path = "../../src/wire/tests/transcript.rs"]
pub mod transcript;

use natsleuth::internals::{Decoder, Frame, Side, Visitor, nats};
use transcript::Transcript;

/// Decodes `opening` and then `traffic`, from each side in turn, whole and in pieces.
/// Panics if the pieces give other frames.
pub fn check_splits(opening: &[(Side, &[u8])], traffic: &[u8]) {
    // The last bytes choose the cuts, so the fuzzer varies those as well.
    let sizes: Vec<usize> =
        traffic.iter().rev().take(3).map(|&byte| usize::from(byte % 32)).collect();
    for from in [Side::Client, Side::Server] {
        Transcript::however_split(&[opening, &[(from, traffic)]].concat(), &sizes);
    }
}
