//! What the fuzz targets share. `scripts/fuzz` runs them.

#[path = "../../src/analyzer/hostile/check.rs"]
pub mod check;
#[path = "../../src/analyzer/hostile/mutate.rs"]
pub mod mutate;
#[path = "../../src/analyzer/hostile/script.rs"]
pub mod script;
pub mod seed;
#[path = "../../src/wire/tests/transcript.rs"]
pub mod transcript;

use std::path::PathBuf;

use libfuzzer_sys::fuzzer_mutate;
use natsleuth::internals::*;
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

/// Takes turns between libFuzzer's changes to bytes and ours to lines and numbers.
pub fn mutate_script(buffer: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    if rng.bool() {
        return fuzzer_mutate(buffer, size, max_size);
    }
    let mutant = mutate::mutate(&buffer[..size], &mut rng);
    let size = mutant.len().min(max_size);
    buffer[..size].copy_from_slice(&mutant[..size]);
    size
}

/// A file of this process's own, for what reads and writes only files.
pub fn scratch_file() -> PathBuf {
    seed::folder("artifacts").join(format!("scratch-{}", std::process::id()))
}
