//! What a follower may look at and act on.

use std::ops::RangeBounds;
use std::sync::Arc;

use crate::time::Time;
use crate::track::account::lock::AccountLock;
use crate::track::account::registry::Accounts;
use crate::track::base::client::Client;
use crate::track::base::coverage::Direction;
use crate::track::base::ending::Close;
use crate::track::base::subscriptions::Subscriptions;
use crate::track::event::Event;
use crate::track::requests::open::OpenRequests;
use crate::track::resources::Resources;

/// One connection, at the time of the input in hand.
pub struct Context {
    pub now: Time,
    pub opened: Time,
    pub client: Arc<Client>,
    pub subscriptions: Subscriptions,
    pub requests: OpenRequests,
    pub close: Option<Close>,

    /// Once locked it stays so for the rest of the read, so core messages leave it alone.
    pub account: AccountLock,
    pub resources: Arc<Resources>,
    accounts: Arc<Accounts>,
    /// The rules see these as soon as the operation in hand is done.
    pub events: Vec<Event>,
}

impl Context {
    pub fn new(
        now: Time,
        client: Client,

        resources: Arc<Resources>,
        accounts: Arc<Accounts>,
    ) -> Self {
        Self {
            now,
            opened: now,
            account: AccountLock::new(accounts.join(now, client.scope(), &resources.counters)),
            client: Arc::new(client),
            subscriptions: Subscriptions::new(resources.subscription_budget.lease()),
            requests: OpenRequests::new(resources.request_budget.lease()),
            close: None,

            resources,
            accounts,
            events: Vec::new(),
        }
    }

    pub fn raise(&mut self, event: impl Into<Event>) {
        self.events.push(event.into());
    }

    /// Whether both directions were read throughout the period. A finding that rests on
    /// something not having happened must ask this first.
    pub fn covers(&self, period: impl RangeBounds<Time>) -> bool {
        self.client.coverage.covers(Direction::Both, period)
    }

    /// Changes what is known of the client, and moves it to the account scope that follows.
    pub fn update_client(&mut self, change: impl FnOnce(&mut Client)) {
        let before = self.client.scope();
        change(Arc::make_mut(&mut self.client));
        let scope = self.client.scope();
        if scope != before {
            self.account =
                AccountLock::new(self.accounts.join(self.now, scope, &self.resources.counters));
        }
    }
}
