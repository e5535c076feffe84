//! Follows each delivered message until it is settled, and works out why one came back.
//!
//! This is one timing model with two decoders: [`jetstream`] and [`stan`](super::stan) both turn
//! traffic into deliveries and answers for a [`Consumer`]. What is in the model is what the wire
//! has shown, so whatever it forgets or misses makes it say less, never something else.

mod answers;
mod case;
mod consumer;
mod copies;
mod crossing;
mod deadlines;
pub mod event;
mod holder;
pub mod jetstream;
mod lapse;
mod stall;
pub mod stats;
mod store;
pub mod terms;
mod view;
mod window;

pub use self::answers::{Answer, Verb};
pub use self::consumer::Delivery;
pub use self::holder::Presence;
pub use self::store::{Deliveries, Key, Seat, visit};
use super::SETTLING;
use super::context::Shared;
use super::event::Event;
use crate::time::Time;

/// When something happens to a consumer, and where its events go.
pub struct Scene<'a> {
    pub now: Time,
    pub shared: &'a Shared,
    pub events: &'a mut Vec<Event>,
}

impl Scene<'_> {
    fn raise(&mut self, about: event::About, what: event::What) {
        self.events.push(Event::Consumer(Box::new(event::ConsumerEvent { about, what })));
    }
}
