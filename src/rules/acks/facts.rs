//! What findings about consumers share.

use crate::rules::finding::{Detail, Mark, MarkKind};
use crate::time::Time;
use crate::track::base::ids::ConsumerId;
use crate::track::deliveries::fault::ConsumerFaultEvent;

pub fn mark(time: Time, sequence: u64, what: MarkKind, label: impl Into<String>) -> Mark {
    Mark { time, sequence, what, label: label.into(), copies: None }
}

pub fn consumer_facts(id: &ConsumerId) -> impl Detail {
    move |finding| finding.fact("stream", &id.stream.name).fact("consumer", &id.name)
}

pub fn client_and_consumer(event: &ConsumerFaultEvent) -> impl Detail {
    move |finding| finding.client(&event.client).and(consumer_facts(&event.id))
}
