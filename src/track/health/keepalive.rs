//! Tells a client that gave up on a silent server from one that flushed and left.

use std::time::Duration;

use super::event::Pings;
use crate::time::Time;

/// Less than this can be a round trip.
const SHORTEST_SILENCE: Duration = Duration::from_millis(400);

/// The client's PINGs since the server's last PONG, and when it sent the latest.
#[derive(Default)]
pub struct Keepalive(Option<(Pings, Time)>);

impl Keepalive {
    pub fn pinged(&mut self, now: Time) {
        let (pings, latest) = self.0.get_or_insert((Pings { count: 0, first: now }, now));
        (pings.count, *latest) = (pings.count + 1, now);
    }

    /// The PINGs that made the client close the connection just now, if they did.
    ///
    /// A library sends one in each interval, and closes when one more would be due.
    pub fn given_up(&self, now: Time) -> Option<Pings> {
        let (pings, latest) = self.0?;
        let interval = (latest - pings.first).checked_div(u32::try_from(pings.count - 1).ok()?)?;
        let is_on_the_beat = (interval / 2..=interval.saturating_mul(2)).contains(&(now - latest));
        (is_on_the_beat && now - pings.first >= SHORTEST_SILENCE).then_some(pings)
    }
}
