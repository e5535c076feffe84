//! What a follower may look at and act on.

use std::sync::Arc;

use super::account::{AccountHandle, Accounts};
use super::budget::{Budget, MIB};
use super::client::Client;
use super::configs::Given;
use super::counters::Counters;
use super::ending::Close;
use super::event::Event;
use super::latency::Latencies;
use super::requests::Requests;
use super::subscriptions::Subscriptions;
use super::thresholds::Thresholds;
use crate::time::Time;

/// What all connections share.
pub struct Shared {
    pub thresholds: Thresholds,
    pub counters: Counters,
    pub latencies: Latencies,
    pub accounts: Accounts,
    pub request_budget: Budget,
    pub subscription_budget: Budget,
    pub batch_budget: Budget,
    pub write_budget: Budget,
    pub delivery_budget: Budget,
    /// For large bodies that are kept until their end arrives.
    pub body_budget: Budget,
}

impl Shared {
    pub fn new(thresholds: Thresholds, given: Given) -> Self {
        Self {
            thresholds,
            counters: Counters::default(),
            latencies: Latencies::default(),
            accounts: Accounts::new(given),
            request_budget: Budget::new(32 * MIB),
            subscription_budget: Budget::new(32 * MIB),
            batch_budget: Budget::new(16 * MIB),
            delivery_budget: Budget::new(64 * MIB),
            body_budget: Budget::new(64 * MIB),
            write_budget: Budget::new(16 * MIB),
        }
    }
}

/// One connection, at the time of the input in hand.
pub struct Context {
    pub now: Time,
    pub opened: Time,
    pub client: Arc<Client>,
    pub subscriptions: Subscriptions,
    pub requests: Requests,
    pub close: Option<Close>,
    /// When bytes were last missed. Joining a connection midway counts as missing some.
    pub last_gap: Option<Time>,
    /// Using it takes the account's lock for the rest of the read, so core messages leave it alone.
    pub account: AccountHandle,
    pub shared: Arc<Shared>,
    /// The rules see these as soon as the operation in hand is done.
    pub events: Vec<Event>,
}

impl Context {
    pub fn new(now: Time, client: Client, from_start: bool, shared: Arc<Shared>) -> Self {
        Self {
            now,
            opened: now,
            account: AccountHandle::new(shared.accounts.join(
                now,
                client.scope(),
                &shared.counters,
            )),
            client: Arc::new(client),
            subscriptions: Subscriptions::new(shared.subscription_budget.lease()),
            requests: Requests::new(shared.request_budget.lease()),
            close: None,
            last_gap: (!from_start).then_some(now),
            shared,
            events: Vec::new(),
        }
    }

    pub fn raise(&mut self, event: impl Into<Event>) {
        self.events.push(event.into());
    }

    /// Whether every byte after `time` was seen. A finding that rests on
    /// something not having happened must ask this first.
    pub fn saw_all_since(&self, time: Time) -> bool {
        self.last_gap.is_none_or(|gap| gap < time)
    }

    /// Changes what is known of the client, and moves it to the account scope that follows.
    pub fn update_client(&mut self, change: impl FnOnce(&mut Client)) {
        let before = self.client.scope();
        change(Arc::make_mut(&mut self.client));
        let scope = self.client.scope();
        if scope != before {
            self.account = AccountHandle::new(self.shared.accounts.join(
                self.now,
                scope,
                &self.shared.counters,
            ));
        }
    }
}
