//! Where each consumer was last seen to be, which shows up a namesake in another account.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::counters::Counters;
use crate::track::base::inbox::stable_hash;
use crate::track::base::table::Table;
use crate::wire::jetstream::ack::{Numbers, Route};

/// Deliveries to two clients that keep up are seen in their order, to within this.
const REORDERING: Duration = Duration::from_millis(50);

/// By a hash of the names in the ack subject.
pub struct Positions(Table<u64, Position>);

pub struct Position {
    pub at: Time,
    pub client: Arc<Client>,
    pub numbers: Numbers,
    /// The stream's timestamp on the message.
    pub stored_at: u64,
}

impl Default for Positions {
    fn default() -> Self {
        Self(Table::new(&limits::CONSUMER_POSITIONS))
    }
}

impl Positions {
    /// Records a delivery, unless it cannot be from the consumer that another login was served by.
    pub fn admit(&mut self, route: Route<'_>, next: Position, counters: &Counters) -> bool {
        let key = stable_hash(route.as_bytes());
        let fits = self.0.get(&key).is_none_or(|last| {
            last.client.shares_login_with(&next.client) || last.may_precede(&next)
        });
        if fits {
            self.0.insert(next.at, key, next, counters);
        }
        fits
    }
}

impl Position {
    fn may_precede(&self, next: &Self) -> bool {
        // A stream stamps its messages in order, and a copy keeps its stamp.
        let stamps = self.stored_at.cmp(&next.stored_at);
        let are_stamps_in_order = stamps == Ordering::Equal
            || stamps == self.numbers.stream_sequence.cmp(&next.numbers.stream_sequence);
        // A backlog in the network can look the same, so this only undoes a presumption.
        let goes_back = (2..self.numbers.consumer_sequence)
            .contains(&next.numbers.consumer_sequence)
            && next.at - self.at > REORDERING
            && !next.client.is_identified();
        are_stamps_in_order && !goes_back
    }
}
