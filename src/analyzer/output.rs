//! What leaves the analyzer, and who takes it.

use super::diagnosis::Diagnosis;
use crate::track::base::lookup::LookupRequest;

/// Takes diagnoses. It is called on the forwarding threads, so it must not block.
pub trait Sink: Send + Sync {
    fn diagnosis(&self, diagnosis: Diagnosis);

    /// Whether it goes by each diagnosis's `count`, so that one can stand for a storm of the same.
    fn folds_repeats(&self) -> bool {
        false
    }
}

/// Takes questions, and later, from another task, calls `Analyzer::answer`. It must not block.
pub trait Lookups: Send + Sync {
    fn ask(&self, request: LookupRequest);
}

/// What rules have asked for under an account's lock. It is handed over once that is released.
#[derive(Default)]
pub(super) struct Outbox {
    pub diagnoses: Vec<Diagnosis>,
    pub lookups: Vec<LookupRequest>,
}
