//! Decides which account a connection is in.
//!
//! A login decides it. A connection whose login was not seen is presumed to be in the only account
//! that its system shows, until that is contradicted. Otherwise it is apart, until there is evidence.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::evidence::{Evidence, Proof};
use super::lock::{AccountId, AccountRef};
use super::registry::Registry;
use super::state::Account;
use super::topology::{Connected, Topology};
use crate::time::Time;
use crate::track::base::client::{Client, SystemId, Whose};
use crate::track::configs::SuppliedConfigs;
use crate::track::resources::Resources;
use crate::wire::handshake::Info;

/// What the user, or the proxy, knows beforehand.
#[derive(Clone, Copy, Default)]
pub struct Premises {
    /// All connections to a system are in one account.
    pub one_account: bool,
    /// All servers are of one proxy's `--upstream` list.
    pub one_upstream_list: bool,
}

/// An account's lock must not be held when calling any method that takes the time.
pub struct Accounts {
    pub premises: Premises,
    pub evidence: Evidence,
    /// For connections that are still in their handshake, or that never got past it.
    lobby: AccountRef,
    registry: Mutex<Registry>,
    /// These two mirror the registry, so that a read can check them without its lock.
    epoch: AtomicU64,
    has_changed: AtomicBool,
    pub supplied: Arc<SuppliedConfigs>,
    resources: Arc<Resources>,
}

/// Why a connection is where it is.
#[derive(Default)]
pub struct Membership {
    basis: Basis,
    system: Option<SystemId>,
    epoch: u64,
    /// Its account is in part inferred, so what it sees may contradict that.
    pub is_inferred: bool,
    /// Its account may yet prove to be one with another.
    pub wants_evidence: bool,
    /// `None` until it is sent an INFO.
    connected: Option<Arc<Connected>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Basis {
    #[default]
    Handshake,
    Login,
    Presumed,
    /// Its system shows several accounts.
    Apart,
    /// What it saw does not fit the account that it was presumed in.
    Contradicted,
}

pub struct Placement {
    pub account: AccountRef,
    pub system: SystemId,
    /// For a connection that was sent no INFO, what its server has told others.
    pub server: Option<Info>,
}

impl Membership {
    pub fn system(&self) -> Option<SystemId> {
        self.system
    }

    pub fn is_placed(&self) -> bool {
        self.basis != Basis::Handshake
    }
}

impl Accounts {
    pub fn new(premises: Premises, supplied: SuppliedConfigs, resources: Arc<Resources>) -> Self {
        let (supplied, topology) = (Arc::new(supplied), Topology::new(premises.one_upstream_list));
        Self {
            premises,
            evidence: Evidence::default(),
            lobby: AccountRef::new(0, Account::new(&supplied)),
            registry: Mutex::new(Registry::new(
                topology,
                Arc::clone(&supplied),
                Arc::clone(&resources),
            )),
            epoch: AtomicU64::new(0),
            has_changed: AtomicBool::new(false),
            supplied,
            resources,
        }
    }

    /// Adds to the configurations that every account starts with, unless one has started already.
    pub fn supply(&self, add: impl FnOnce(&mut SuppliedConfigs)) {
        self.registry.lock().unused_supply().map(add);
    }

    pub fn lobby(&self) -> AccountRef {
        self.lobby.clone()
    }

    /// The account that another has become, by a merger or after a restart of its server.
    pub fn current(&self, id: AccountId) -> AccountId {
        self.registry.lock().current(id).unwrap_or(id)
    }

    pub fn get(&self, id: AccountId) -> Option<AccountRef> {
        self.registry.lock().entry(id).map(|entry| entry.account.clone())
    }

    pub fn all(&self) -> Vec<AccountRef> {
        self.registry.lock().all()
    }

    /// Whether the connection may have come to belong elsewhere since it was placed.
    #[inline]
    pub fn has_news_for(&self, member: &Membership) -> bool {
        self.epoch.load(Relaxed) != member.epoch && member.is_placed()
    }

    /// The accounts whose state has moved since the last call.
    #[inline]
    pub fn take_changed(&self) -> Option<Vec<AccountRef>> {
        (self.has_changed.load(Relaxed) && self.has_changed.swap(false, Relaxed))
            .then(|| std::mem::take(&mut self.registry.lock().changed))
    }

    /// The client was sent an INFO, which is now its `server`. Says whether that is the first of its run.
    pub fn informed(&self, now: Time, client: &Client, member: &mut Membership) -> bool {
        self.update(now, |registry| {
            let counters = &self.resources.counters;
            let shown =
                registry.topology.informed(now, client.server_address, &client.server, counters);
            shown.absorbed.iter().for_each(|&part| registry.unite(part, shown.system));
            if shown.has_restarted {
                registry.restart(shown.system);
            }
            // Older connections to the server can now be told what it is.
            registry.epoch += u64::from(shown.is_new_server);
            (member.system, member.connected) = (Some(shown.system), Some(shown.connected));
            shown.is_new_server
        })
    }

    /// The connection's server has restarted, although no earlier INFO is there to show that.
    pub fn restarted(&self, now: Time, member: &Membership) {
        self.update(now, |registry| member.system.map(|system| registry.restart(system)));
    }

    /// Where a connection belongs now. It has been in `current` so far.
    pub fn place(
        &self,
        now: Time,
        client: &Client,
        member: &mut Membership,
        current: &AccountRef,
    ) -> Placement {
        self.update(now, |registry| {
            registry.sweep();
            let system = match member.system {
                Some(system) => registry.topology.current(system),
                None => registry.topology.system_at(now, client, &self.resources.counters),
            };
            let id = if self.premises.one_account {
                member.basis = Basis::Login;
                registry.presumed(system)
            } else if client.is_identified() {
                member.basis = Basis::Login;
                registry.account_of(system, client)
            } else {
                place_unidentified(registry, system, client, &mut member.basis, current.id())
            };
            (member.system, member.epoch) = (Some(system), registry.epoch);
            let address = client.server_address;
            let server = member
                .connected
                .is_none()
                .then(|| registry.topology.info_at(system, address))
                .flatten();
            let Some(entry) = id.and_then(|id| registry.entry(id)) else {
                // With no room for another account, the connection shares nothing.
                return Placement {
                    account: AccountRef::new(0, Account::new(&self.supplied)),
                    system,
                    server,
                };
            };
            if self.supplied.names_accounts()
                && let Some(name) = entry.name.as_ref().or(client.account.as_ref())
            {
                entry.account.lock().configs.belong_to(name);
            }
            let Premises { one_account, one_upstream_list } = self.premises;
            member.is_inferred = !one_account && (entry.is_inferred || !client.is_identified());
            member.wants_evidence = !(one_upstream_list && (one_account || entry.name.is_some()));
            Placement { account: entry.account.clone(), system, server }
        })
    }

    /// There is evidence that two accounts are one.
    pub fn join(&self, now: Time, one: AccountId, other: AccountId, proof: Proof) {
        self.update(now, |registry| {
            let (one, other) = (registry.current(one)?, registry.current(other)?);
            let mut describe =
                |id| registry.entry(id).map(|it| (it.system, it.name.clone(), it.was_split));
            let ((system, _, was_split), (others, name, was_other_split)) =
                (describe(one)?, describe(other)?);
            let needed = match () {
                () if was_split || was_other_split => Proof::StoredObject,
                () if system != others => Proof::UniqueMessage,
                () => Proof::LikeMessage,
            };
            if one == other
                || proof < needed
                || !registry.may_be_named(one, name.as_deref())
                || !registry.topology.may_unite(system, others)
            {
                return None;
            }
            let (whole, part) = (system.min(others), system.max(others));
            if whole != part {
                registry.topology.unite(now, part, whole, &self.resources.counters);
                registry.unite(part, whole);
            }
            // Uniting the systems may have given either a name.
            let name = registry.entry(other)?.name.clone();
            registry.current(one).filter(|&one| registry.may_be_named(one, name.as_deref()))?;
            registry.merge(one, other)?;
            registry.review_presumption(whole)
        });
    }

    /// What the client has seen cannot be true in its account. It leaves, with its part of the state
    /// and with any others of its login, and must be [placed](Self::place) again.
    pub fn contradict(
        &self,
        now: Time,
        client: &Client,
        member: &mut Membership,
        current: &AccountRef,
    ) -> Option<AccountRef> {
        self.update(now, |registry| {
            let old = registry.entry(current.id())?;
            let name = old.name.take_if(|name| Some(&*name) == client.account.as_ref());
            let system = old.system;
            let id = registry.create(system)?;
            registry.transfer(current.id(), id, Whose::LoginOf(client));
            let new = registry.entry(id)?;
            (new.name, new.was_split) = (name, true);
            let account = new.account.clone();
            if client.is_identified() {
                registry.assign(system, client, id);
                registry.epoch += 1;
            } else {
                account.lock().is_isolated = true;
                member.basis = Basis::Contradicted;
            }
            Some(account)
        })
    }

    fn update<T>(&self, now: Time, change: impl FnOnce(&mut Registry) -> T) -> T {
        let mut registry = self.registry.lock();
        registry.now = now;
        let result = change(&mut registry);
        self.epoch.store(registry.epoch, Relaxed);
        self.has_changed.store(!registry.changed.is_empty(), Relaxed);
        result
    }
}

fn place_unidentified(
    registry: &mut Registry,
    system: SystemId,
    client: &Client,
    basis: &mut Basis,
    current: AccountId,
) -> Option<AccountId> {
    match (*basis, registry.shows_several_accounts(system)) {
        (Basis::Contradicted, _) | (Basis::Apart, true) => registry.current(current),
        (before, false) => {
            *basis = Basis::Presumed;
            let presumed = registry.presumed(system)?;
            if before == Basis::Apart { registry.merge(presumed, current) } else { Some(presumed) }
        }
        (_, true) => {
            *basis = Basis::Apart;
            let own = registry.create(system)?;
            registry.entry(own)?.account.lock().is_isolated = true;
            if let Some(parked) = registry.parked(system) {
                registry.transfer(parked, own, Whose::LoginOf(client));
            }
            Some(own)
        }
    }
}
