//! The message that came back, in the words that all its findings use.

use std::time::Duration;

use super::cause::Cause;
use crate::rules::acks::observed_consumer::ObservedConsumer;
use crate::time::spoken;
use crate::track::deliveries::event::{RedeliveryTrace, Verdict};
use crate::track::deliveries::model::fit;

pub struct Redelivery<'a> {
    pub consumer: &'a ObservedConsumer,
    pub trace: &'a RedeliveryTrace,
    /// AckWait, or its estimate.
    pub wait: Duration,
}

impl Redelivery<'_> {
    /// As the server counts, which includes those that did not pass here.
    pub fn deliveries(&self) -> u64 {
        self.trace.copies.count.max(self.trace.copies.seen + 1)
    }

    pub fn message(&self) -> String {
        format!("message {} of {}", self.trace.sequence, self.consumer)
    }

    /// As in `AckWait is 30 s`.
    pub fn limit(&self) -> String {
        let hedge = match self.consumer.terms() {
            Some(_) => "",
            None if self.consumer.about.is_pull => "at most ",
            None => "about ",
        };
        format!("AckWait is {hedge}{}", spoken(self.wait))
    }

    pub fn name(&self, cause: fit::Cause) -> Cause {
        match cause {
            fit::Cause::SlowHandler => Cause::HandlerSlowerThanAckWait,
            fit::Cause::AckBeforeWork => Cause::AckBeforeWork,
            fit::Cause::Queued if self.consumer.is_stan() => Cause::MaxInFlightTooHigh,
            fit::Cause::Queued => Cause::QueuedInClient,
            fit::Cause::NeverAcked => Cause::NeverAcked,
            fit::Cause::PullOutlasts => Cause::PullOutlastsAckWait,
        }
    }

    pub fn cause_of(&self, verdict: Verdict) -> Cause {
        match verdict {
            Verdict::Undecided => Cause::Undecided,
            Verdict::HolderLeft => Cause::HolderDisconnected,
            Verdict::Fitted { explanation, .. } => self.name(explanation.cause),
        }
    }
}
