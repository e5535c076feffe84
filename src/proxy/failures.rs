//! Failures to accept or to dial: their counts, and their wording.

use std::io;
use std::sync::atomic::AtomicU64;

use rustix::io::Errno;

/// What went wrong before a connection could be observed.
#[derive(Debug, Default)]
pub struct Counters {
    /// Clients turned away at the connection limit.
    pub refused: AtomicU64,
    /// Attempts to reach one upstream that failed, whether or not the next one answered.
    pub failed_dials: AtomicU64,
    pub failed_accepts: AtomicU64,
}

/// An error from the system, in the words of someone who has to fix it.
pub fn explain(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::MFILE | Errno::NFILE) => {
            "out of file descriptors; each client takes two, so raise `ulimit -n`".to_owned()
        }
        _ => error.to_string(),
    }
}
