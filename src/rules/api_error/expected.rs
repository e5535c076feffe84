//! Tells the errors that clients count on from those that are faults.

use crate::catalog::code::{
    CONSUMER_DOES_NOT_EXIST, CONSUMER_NOT_FOUND, NO_MESSAGE_FOUND, STREAM_NOT_FOUND,
};
use crate::rules::context::Context;
use crate::rules::finding::{Finding, Severity};
use crate::track::account::Account;
use crate::track::event::Refusal;
use crate::wire::jetstream::api::Operation;

pub enum Expectation {
    /// Part of what a library does when all is well.
    Routine,
    /// A read that found no message, which may be all that the client wanted to know.
    Miss,
    /// Routine if a create follows, and otherwise this severe.
    Probe(Severity),
    None,
}

pub fn expectation(refusal: &Refusal, account: &Account) -> Expectation {
    use Operation::*;
    let Some(call) = &refusal.request.api else { return Expectation::None };
    let is_bucket = call
        .stream
        .as_ref()
        .is_some_and(|name| name.starts_with("KV_") || name.starts_with("OBJ_"));
    let has_gone = || call.consumer_id().and_then(|id| account.configs.consumer_deleted(&id));
    match (refusal.error.err_code, call.operation) {
        (NO_MESSAGE_FOUND, _) if is_bucket => Expectation::Routine,
        (NO_MESSAGE_FOUND, _) => Expectation::Miss,
        // Libraries delete their ephemeral consumers, which may have expired first.
        (STREAM_NOT_FOUND | CONSUMER_NOT_FOUND, ConsumerDelete) if has_gone().is_some() => {
            Expectation::Routine
        }
        (
            STREAM_NOT_FOUND | CONSUMER_NOT_FOUND,
            StreamInfo | StreamDelete | ConsumerInfo | ConsumerDelete,
        ) => Expectation::Probe(Severity::Info),
        // "Create or update" tries the update first.
        (STREAM_NOT_FOUND, _) | (CONSUMER_DOES_NOT_EXIST, ConsumerCreate) => {
            Expectation::Probe(Severity::Error)
        }
        _ => Expectation::None,
    }
}

/// Whether what was missing has been created since.
pub fn was_followed_up(refusal: &Refusal, account: &Account) -> bool {
    let Some(call) = &refusal.request.api else { return false };
    if refusal.error.err_code == STREAM_NOT_FOUND {
        call.stream_id().is_some_and(|id| account.configs.stream(&id).is_some())
    } else {
        call.consumer_id().is_some_and(|id| account.configs.consumer(&id).is_some())
    }
}

/// Adds what is known of the thing that was not found.
pub fn with_whereabouts(finding: Finding, _refusal: &Refusal, _cx: &Context<'_>) -> Finding {
    finding.note("no create followed")
}
