//! Rules about publishes to streams.

mod batch_abandoned;
mod batch_conflict;
mod batch_findings;
mod batch_rejected;
mod duplicate_dropped;
mod rollup_rejected;
#[cfg(test)]
mod tests;
mod unsupported_by_server;
mod wrong_last_sequence;

use std::sync::Arc;

use super::Rule;
use super::finding::Finding;
use super::refusal::{batch_outcome, refusal_facts};
use crate::track::event::{Event, Refusal};
use crate::track::writes::RefusedPublish;

pub const RULES: &[&Rule] = &[
    &wrong_last_sequence::RULE,
    &rollup_rejected::RULE,
    &batch_rejected::RULE,
    &batch_conflict::RULE,
    &batch_abandoned::RULE,
    &duplicate_dropped::RULE,
    &unsupported_by_server::RULE,
];

/// A refused publish, held so that a verdict can be put off.
struct Refused {
    refusal: Refusal,
    publish: Arc<RefusedPublish>,
}

impl Refused {
    fn with_code(event: &Event, is_wanted: impl Fn(u32) -> bool) -> Option<Self> {
        let Event::Refused(refusal) = event else { return None };
        let publish = refusal.publish.clone().filter(|_| is_wanted(refusal.error.err_code))?;
        Some(Self { refusal: refusal.clone(), publish })
    }

    /// `stream ORDERS`, or `the stream` where the error does not name it.
    fn stream_phrase(&self) -> String {
        self.refusal
            .stream
            .as_ref()
            .map_or("the stream".into(), |stream| format!("stream {}", stream.name))
    }

    /// Adds the client, the error and the batch.
    fn complete(&self, finding: Finding) -> Finding {
        finding.and(refusal_facts(&self.refusal)).and(batch_outcome(&self.publish))
    }
}
