//! When something happens to a consumer, and where its events go.

use super::event::ConsumerEvent;
use crate::time::Time;
use crate::track::resources::Resources;

pub struct ConsumerContext<'a> {
    pub now: Time,
    /// The account could not be told, so acks may be on connections that are taken for another's.
    pub is_isolated: bool,
    pub resources: &'a Resources,
    pub events: &'a mut dyn ConsumerEvents,
}

/// Takes a consumer's events, so that this family need not know the events of the others.
pub trait ConsumerEvents {
    fn raise(&mut self, event: ConsumerEvent);
}
