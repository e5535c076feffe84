//! A publish that a stream refused.

use crate::rules::finding::Finding;
use crate::rules::refusal::{batch_outcome, refusal_facts};
use crate::track::event::{Event, Refusal};
use crate::track::writes::event::RefusedPublish;
use std::sync::Arc;

/// A refused publish, held so that a verdict can be put off.
pub struct Refused {
    pub refusal: Refusal,
    pub publish: Arc<RefusedPublish>,
}

impl Refused {
    pub fn with_code(event: &Event, is_wanted: impl Fn(u32) -> bool) -> Option<Self> {
        let Event::Refused(refusal) = event else { return None };
        let publish = refusal.publish.clone().filter(|_| is_wanted(refusal.error.err_code))?;
        Some(Self { refusal: refusal.clone(), publish })
    }

    /// `stream ORDERS`, or `the stream` where the error does not name it.
    pub fn stream_phrase(&self) -> String {
        self.refusal
            .stream
            .as_ref()
            .map_or("the stream".into(), |stream| format!("stream {}", stream.name))
    }

    /// Adds the client, the error and the batch.
    pub fn complete(&self, finding: Finding) -> Finding {
        finding.and(refusal_facts(&self.refusal)).and(batch_outcome(&self.publish))
    }
}
