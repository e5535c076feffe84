//! Connections that a server closed without a word, and whether their clients still wanted it.
//!
//! A killed server looks just like one that a test has finished with. The difference is in the
//! clients: those of an outage dial again, or come back.

use std::sync::Arc;
use std::time::Duration;

use crate::time::Time;
use crate::track::base::client::Client;

const MOST_CLIENTS: usize = 32;
/// A client that is known only by its name must have been connected for longer than a test takes.
const SETTLED_IN: Duration = Duration::from_secs(10);
/// Libraries pause between rounds of dials. A script that waits for a port does not.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);
const FEWEST_ROUNDS: u32 = 3;
/// The dials of many clients leave no pauses.
const LONGER_THAN_A_START: Duration = Duration::from_secs(4);

/// A client whose connection the server has closed.
#[derive(Clone)]
pub struct Dismissed {
    pub client: Arc<Client>,
    /// A fingerprint of its inbox, which is random, and which it subscribes to again when it reconnects.
    pub inbox: Option<u64>,
    pub connected_for: Duration,
}

#[derive(Clone)]
pub struct Hangup {
    pub first: Time,
    pub last: Time,
    pub count: u64,
    /// The first few.
    pub clients: Vec<Dismissed>,
    /// When a dial first failed.
    pub refused: Option<Time>,
    /// When one of those clients was first seen to connect again.
    pub reconnected: Option<Time>,
    /// Its last word to a pull was that it is shutting down, so it was not killed.
    pub was_orderly: bool,
    /// How many there were, and when the latest dial failed.
    rounds: (u32, Time),
}

impl Hangup {
    pub(super) fn new(now: Time) -> Self {
        Self {
            first: now,
            last: now,
            count: 0,
            clients: Vec::new(),
            refused: None,
            reconnected: None,
            was_orderly: false,
            rounds: (0, Time::MIN),
        }
    }

    pub(super) fn add(&mut self, now: Time, dismissed: Dismissed) {
        (self.last, self.count) = (now, self.count + 1);
        if self.clients.len() < MOST_CLIENTS {
            self.clients.push(dismissed);
        }
    }

    pub(super) fn dial_failed(&mut self, now: Time) {
        self.refused.get_or_insert(now);
        let (rounds, latest) = self.rounds;
        self.rounds = (rounds.saturating_add((now - latest >= BETWEEN_ROUNDS).into()), now);
    }

    /// A new connection has logged in, or subscribed to an inbox.
    pub(super) fn recognise(&mut self, now: Time, client: &Client, inbox: Option<u64>) {
        let is_same = |it: &Dismissed| match it.inbox {
            Some(_) => it.inbox == inbox,
            None if it.client.is_identified() => {
                it.connected_for >= SETTLED_IN && it.client.is_like(client)
            }
            // It is older than the input, so only its host is known.
            None => it.client.address.ip() == client.address.ip(),
        };
        if self.clients.iter().any(is_same) {
            self.reconnected.get_or_insert(now);
        }
    }

    pub(super) fn has_affected_a_client(&self) -> bool {
        let (rounds, latest) = self.rounds;
        self.reconnected.is_some()
            || rounds >= FEWEST_ROUNDS
            || self.refused.is_some_and(|first| latest - first >= LONGER_THAN_A_START)
    }

    pub(super) fn weight(&self) -> usize {
        self.clients.iter().map(|it| size_of_val(it) + it.client.weight()).sum()
    }
}
