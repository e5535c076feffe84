//! What a follower may look at and act on.

use std::ops::RangeBounds;
use std::sync::Arc;

use crate::memory::limits;
use crate::time::Time;
use crate::track::account::evidence::Proof;
use crate::track::account::lock::{AccountId, AccountLock, AccountRef};
use crate::track::account::placement::{Accounts, Membership, Placement};
use crate::track::base::client::Client;
use crate::track::base::coverage::Direction;
use crate::track::base::ending::Close;
use crate::track::base::subscriptions::Subscriptions;
use crate::track::event::Event;
use crate::track::interest::model::{Interest, InterestContext};
use crate::track::requests::open::OpenRequests;
use crate::track::resources::Resources;
use crate::track::servers::link::{Run, ServerLink};
use crate::track::servers::store::At;
use crate::track::servers::symptom::Success;
use crate::track::stories::sighting::Vantage;
use crate::wire::handshake::Info;
use crate::wire::subject::Name;

/// One connection, at the time of the input in hand.
pub struct Context {
    pub now: Time,
    pub opened: Time,
    pub client: Arc<Client>,
    pub subscriptions: Subscriptions,
    pub requests: OpenRequests,
    pub server: ServerLink,
    pub close: Option<Close>,
    /// The server closes the connection over something that the client did, and that has its finding.
    pub is_close_explained: bool,

    /// Once locked it stays so for the rest of the read, so core messages leave it alone.
    pub account: AccountLock,
    pub membership: Membership,
    /// Accounts that it unlocked early in this read, whose next tick is yet to be booked.
    pub left_accounts: Vec<AccountRef>,
    pub resources: Arc<Resources>,
    pub accounts: Arc<Accounts>,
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
            client: Arc::new(client),
            subscriptions: Subscriptions::new(resources.counters.lease(&limits::SUBSCRIPTIONS)),
            requests: OpenRequests::new(resources.counters.lease(&limits::REQUESTS)),
            server: ServerLink::new(now),
            close: None,
            is_close_explained: false,
            account: AccountLock::new(accounts.lobby()),
            membership: Membership::default(),
            left_accounts: Vec::new(),
            resources,
            accounts,
            events: Vec::new(),
        }
    }

    pub fn vantage(&self) -> Vantage<'_> {
        Vantage { now: self.now, client: &self.client, account: self.account.account() }
    }

    pub fn at(&self) -> At<'_> {
        (self.now, &self.resources.counters)
    }

    /// Something has worked while a server is in trouble.
    #[cold]
    pub fn succeeded(&mut self, success: Success) -> Option<()> {
        self.server.is_worth_reporting(self.now, &success).then_some(())?;
        self.resources.servers.worked(self.at(), self.server.pulse.as_ref()?, success);
        Some(())
    }

    pub fn raise(&mut self, event: impl Into<Event>) {
        self.events.push(event.into());
    }

    /// Whether both directions were read throughout the period. A finding that rests on
    /// something not having happened must ask this first.
    pub fn covers(&self, period: impl RangeBounds<Time>) -> bool {
        self.client.coverage.covers(Direction::Both, period)
    }

    /// The account's model of interest, locked, with what its methods take.
    pub fn interest(&mut self) -> (&mut Interest, &Arc<Client>, InterestContext<'_>) {
        (&mut self.account.lock().interest, &self.client, self.resources.for_interest(self.now))
    }

    /// The server has refused to make a subscription, so nothing is to be expected on it.
    pub fn deny_subscription(&mut self, sid: &Name) {
        self.subscriptions.remove(sid.as_bytes());
        let (interest, client, at) = self.interest();
        interest.deny_subscription(client, sid, at);
    }

    /// Changes what is known of the client, and moves it to the account that follows.
    pub fn update_client(&mut self, change: impl FnOnce(&mut Client)) {
        let client = Arc::make_mut(&mut self.client);
        change(client);
        client.name_account(&self.resources.account_names.load());
        if self.membership.is_placed() {
            self.place();
        }
    }

    /// The client was sent an INFO.
    pub fn inform(&mut self, info: Info) {
        let before = Arc::clone(&self.client.server);
        let client = Arc::make_mut(&mut self.client);
        client.inform(info);
        client.name_account(&self.resources.account_names.load());
        self.unlock_early();
        let is_first_info = self.accounts.informed(self.now, &self.client, &mut self.membership);
        match &self.server.pulse {
            Some(pulse) => {
                self.resources.servers.informed(self.at(), pulse, &before, &self.client.server)
            }
            None => self.find_server(),
        }
        let is_after_unnamed =
            self.server.pulse.as_ref().is_some_and(|it| it.run == Run::AfterUnnamed);
        if is_first_info && is_after_unnamed && self.client.server.cluster.is_none() {
            self.accounts.restarted(self.now, &self.membership);
        }
        if self.membership.is_placed() {
            self.place();
        }
    }

    /// The handshake is over, so all that will be known of the account is known.
    pub fn ensure_placed(&mut self) {
        if !self.membership.is_placed() {
            self.place();
        }
    }

    #[cold]
    pub fn place(&mut self) {
        self.unlock_early();
        let Placement { account, system, server } = self.accounts.place(
            self.now,
            &self.client,
            &mut self.membership,
            self.account.account(),
        );
        self.account = AccountLock::new(account);
        let server = server.filter(|server| server.server_id != self.client.server.server_id);
        if self.client.system != Some(system) || server.is_some() {
            let client = Arc::make_mut(&mut self.client);
            client.system = Some(system);
            client.server = server.map_or_else(|| Arc::clone(&client.server), Arc::new);
        }
        // An MQTT port would pass for a node of its own.
        if self.server.pulse.is_none() && !self.client.speaks_mqtt && !self.covers(..) {
            self.find_server();
        }
        if let Some(pulse) =
            self.server.pulse.as_ref().filter(|_| !self.server.has_joined && self.close.is_none())
        {
            self.resources.servers.join(self.at(), pulse);
            self.server.has_joined = true;
        }
    }

    fn find_server(&mut self) {
        let was_greeted = self.covers(..) && !self.server.has_client_sent;
        let attach =
            |system| self.resources.servers.attach(self.at(), system, &self.client, was_greeted);
        self.server.pulse = self.membership.system().and_then(attach);
    }

    /// Another account has seen what this connection sees.
    #[cold]
    pub fn join(&mut self, other: AccountId, proof: Proof) {
        self.unlock_early();
        self.accounts.join(self.now, self.account.account().id(), other, proof);
        self.place();
    }

    /// What this connection sees cannot be true in the account that it was inferred to be in.
    #[cold]
    pub fn leave_account(&mut self) {
        self.unlock_early();
        let current = self.account.account();
        if let Some(own) =
            self.accounts.contradict(self.now, &self.client, &mut self.membership, current)
        {
            self.account = AccountLock::new(own);
        }
        self.place();
    }

    /// The registry's lock comes before any account's.
    fn unlock_early(&mut self) {
        if self.account.is_locked() {
            self.account.release();
            self.left_accounts.push(self.account.account().clone());
        }
    }
}
