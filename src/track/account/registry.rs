//! The accounts of each system, and how they are merged and split as more is learned.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::lock::{AccountId, AccountRef};
use super::state::Account;
use super::topology::Topology;
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::aliases::Aliases;
use crate::track::base::client::{Client, SystemId, Whose};
use crate::track::base::login::Identity;
use crate::track::base::table::Table;
use crate::track::configs::SuppliedConfigs;
use crate::track::resources::Resources;

const LIFETIME: Duration = limits::ACCOUNTS.lifetime;
const CAPACITY: usize = limits::ACCOUNTS.capacity;
/// An empty account, with its lock and its places in the registry.
const WEIGHT: usize = size_of::<Account>() + 512;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub struct Registry {
    /// The time of the input in hand.
    pub now: Time,
    pub topology: Topology,
    /// Accounts whose state has moved, so that their next tick must be booked again.
    pub changed: Vec<AccountRef>,
    /// Grows whenever a connection may have come to belong elsewhere.
    pub epoch: u64,
    /// Oldest first.
    entries: BTreeMap<AccountId, Entry>,
    systems: BTreeMap<SystemId, System>,
    aliases: Aliases,
    last_id: AccountId,
    last_sweep: Time,
    supplied: Arc<SuppliedConfigs>,
    resources: Arc<Resources>,
}

pub struct Entry {
    pub account: AccountRef,
    pub system: SystemId,
    /// As the server or a JWT gives it. Accounts of different names are never merged.
    pub name: Option<String>,
    /// Some of its connections are in it by inference.
    pub is_inferred: bool,
    /// It was split from another that it looked like, so only a stored object can join it again.
    pub was_split: bool,
    joined: Time,
    _lease: Lease,
}

struct System {
    by_identity: Table<Identity, AccountId>,
    /// The accounts that logins have shown, less the system account, in which no application is.
    shown: BTreeSet<AccountId>,
    /// Where unidentified connections go, while at most one account is shown.
    presumed: Option<AccountId>,
    /// What they had learned there when a second one was, until each takes its part.
    parked: Option<AccountId>,
}

impl Default for System {
    fn default() -> Self {
        Self {
            by_identity: Table::new(&limits::ACCOUNTS),
            shown: BTreeSet::new(),
            presumed: None,
            parked: None,
        }
    }
}

impl Registry {
    pub fn new(
        topology: Topology,
        supplied: Arc<SuppliedConfigs>,
        resources: Arc<Resources>,
    ) -> Self {
        Self {
            now: Time::MIN,
            topology,
            changed: Vec::new(),
            epoch: 0,
            entries: BTreeMap::new(),
            systems: BTreeMap::new(),
            aliases: Aliases::default(),
            last_id: 0,
            last_sweep: Time::MIN,
            supplied,
            resources,
        }
    }

    pub fn unused_supply(&mut self) -> Option<&mut SuppliedConfigs> {
        (self.last_id == 0).then(|| Arc::make_mut(&mut self.supplied))
    }

    pub fn all(&self) -> Vec<AccountRef> {
        self.entries.values().map(|entry| entry.account.clone()).collect()
    }

    /// What an account has become, unless it has been dropped.
    pub fn entry(&mut self, id: AccountId) -> Option<&mut Entry> {
        self.entries.get_mut(&self.aliases.current(id))
    }

    pub fn current(&self, id: AccountId) -> Option<AccountId> {
        Some(self.aliases.current(id)).filter(|id| self.entries.contains_key(id))
    }

    /// `None` when the table is full.
    pub fn create(&mut self, system: SystemId) -> Option<AccountId> {
        let mut lease = self.resources.counters.lease(&limits::ACCOUNTS);
        if self.entries.len() >= CAPACITY || !lease.resize(WEIGHT) {
            self.resources.counters.evicted(&limits::ACCOUNTS);
            return None;
        }
        self.last_id += 1;
        let account = AccountRef::new(self.last_id, Account::new(&self.supplied));
        let entry = Entry {
            account,
            system,
            name: None,
            is_inferred: false,
            was_split: false,
            joined: self.now,
            _lease: lease,
        };
        self.entries.insert(self.last_id, entry);
        Some(self.last_id)
    }

    /// The account of a client whose login was seen.
    pub fn account_of(&mut self, system: SystemId, client: &Client) -> Option<AccountId> {
        let [named, login] = identities(client).map(|it| self.find(system, &it?));
        // An auth callout can put one user into several accounts.
        let login = login.filter(|&id| self.may_be_named(id, client.account.as_deref()));
        let id = match (named, login) {
            (Some(named), Some(login)) => self.merge(named, login)?,
            _ => named.or(login).or_else(|| self.create(system))?,
        };
        self.assign(system, client, id);
        self.current(id)
    }

    /// From now on the client's login leads to this account.
    pub fn assign(&mut self, system_id: SystemId, client: &Client, id: AccountId) {
        let system = self.systems.entry(system_id).or_default();
        for identity in identities(client).into_iter().flatten() {
            system.by_identity.insert(self.now, identity, id, &self.resources.counters);
        }
        system.shown.extend((!client.server.acc_is_sys).then_some(id));
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.name = client.account.clone().or(entry.name.take());
            entry.joined = self.now;
        }
        self.review_presumption(system_id);
    }

    fn find(&self, system: SystemId, identity: &Identity) -> Option<AccountId> {
        self.current(*self.systems.get(&system)?.by_identity.get(identity)?)
    }

    pub fn may_be_named(&self, id: AccountId, name: Option<&str>) -> bool {
        let own = self.entries.get(&id).and_then(|entry| entry.name.as_deref());
        own.zip(name).is_none_or(|(own, name)| own == name)
    }

    pub fn shows_several_accounts(&self, system: SystemId) -> bool {
        self.systems.get(&system).is_some_and(|system| system.shown.len() > 1)
    }

    /// The account of the system's unidentified connections. It must not show several.
    pub fn presumed(&mut self, system: SystemId) -> Option<AccountId> {
        let known = self.systems.get(&system).and_then(|it| self.current(it.presumed?));
        let id = known.or_else(|| self.create(system))?;
        self.entry(id)?.joined = self.now;
        self.systems.entry(system).or_default().presumed = Some(id);
        self.review_presumption(system);
        self.current(id)
    }

    pub fn parked(&self, system: SystemId) -> Option<AccountId> {
        self.current(self.systems.get(&system)?.parked?)
    }

    /// Unidentified connections are in the only account that is shown. Of several, they are in none.
    pub fn review_presumption(&mut self, id: SystemId) -> Option<()> {
        let system = self.systems.get_mut(&id)?;
        let presumed = system.presumed?;
        if system.shown.len() <= 1 {
            let only = *system.shown.first()?;
            return self.merge(presumed, only).map(drop);
        }
        system.presumed = None;
        let parked = self.parked(id).or_else(|| self.create(id))?;
        self.systems.get_mut(&id)?.parked = Some(parked);
        self.transfer(presumed, parked, Whose::Unidentified);
        self.epoch += 1;
        Some(())
    }

    pub fn transfer(&mut self, from: AccountId, to: AccountId, whose: Whose<'_>) -> Option<()> {
        let (from, to) = (self.entry(from)?.account.clone(), self.entry(to)?.account.clone());
        if from.id() != to.id() {
            from.lock().transfer(&mut to.lock(), whose, &self.resources);
            self.changed.extend([from, to]);
        }
        Some(())
    }

    /// Makes two accounts of one system one, and returns that.
    pub fn merge(&mut self, one: AccountId, other: AccountId) -> Option<AccountId> {
        let (one, other) = (self.current(one)?, self.current(other)?);
        // The older has had more time to gather state, which then need not move.
        let (id, part_id) = (one.min(other), one.max(other));
        if id != part_id {
            let part = self.entries.remove(&part_id)?;
            let whole = self.entries.get_mut(&id)?;
            part.account.merge_into(&whole.account, &self.resources);
            whole.name = whole.name.take().or(part.name);
            (whole.is_inferred, whole.was_split) = (true, whole.was_split || part.was_split);
            self.redirect(part_id, id);
        }
        Some(id)
    }

    fn redirect(&mut self, from: AccountId, to: AccountId) {
        self.aliases.redirect(self.now, from, to, &self.resources.counters);
        self.epoch += 1;
        let Some(entry) = self.entries.get(&to) else { return };
        self.changed.push(entry.account.clone());
        if let Some(system) = self.systems.get_mut(&entry.system)
            && system.shown.remove(&from)
        {
            system.shown.insert(to);
        }
    }

    /// Two systems have proved to be one, so the same login on each is the same account.
    pub fn unite(&mut self, part_id: SystemId, whole_id: SystemId) {
        let of_part = self.entries.values_mut().filter(|entry| entry.system == part_id);
        of_part.for_each(|entry| entry.system = whole_id);
        self.resources.servers.unite((self.now, &self.resources.counters), part_id, whole_id);
        self.epoch += 1;
        let Some(mut part) = self.systems.remove(&part_id) else { return };
        let whole = self.systems.entry(whole_id).or_default();
        let mut pairs = Vec::from_iter(whole.presumed.zip(part.presumed));
        let pair = |own: &mut AccountId, other| pairs.push((*own, other));
        part.by_identity.transfer(&mut whole.by_identity, &self.resources.counters, |_| true, pair);
        whole.shown.append(&mut part.shown);
        (whole.presumed, whole.parked) =
            (whole.presumed.or(part.presumed), whole.parked.or(part.parked));
        for (one, other) in pairs {
            let name = self.entry(other).and_then(|entry| entry.name.clone());
            if self.current(one).is_some_and(|one| self.may_be_named(one, name.as_deref())) {
                self.merge(one, other);
            }
        }
        self.review_presumption(whole_id);
    }

    /// Gives each of a system's accounts a successor, which knows the old state only as last seen.
    pub fn restart(&mut self, system: SystemId) {
        let old: Vec<_> = self.entries.extract_if(.., |_, entry| entry.system == system).collect();
        for (old_id, old) in old {
            let Some(id) = self.create(system) else { continue };
            let Some(new) = self.entries.get_mut(&id) else { continue };
            old.account.lock().carry_over(&mut new.account.lock(), &self.resources);
            (new.name, new.joined) = (old.name, old.joined);
            self.redirect(old_id, id);
        }
    }

    /// Drops accounts that no connection uses: the expired, or all of them if room is short.
    pub fn sweep(&mut self) {
        let (now, counters) = (self.now, &self.resources.counters);
        if now - self.last_sweep < SWEEP_INTERVAL {
            return;
        }
        self.last_sweep = now;
        let is_full = self.entries.len() >= CAPACITY || counters.memory.is_short();
        self.entries.retain(|_, entry| {
            let is_used = entry.account.is_used();
            if !is_used && is_full {
                counters.evicted(&limits::ACCOUNTS);
            }
            is_used || (!is_full && now - entry.joined < LIFETIME)
        });
        let in_use: BTreeSet<_> = self.entries.values().map(|entry| entry.system).collect();
        self.systems.retain(|id, system| {
            system.shown.retain(|account| self.entries.contains_key(account));
            in_use.contains(id)
        });
    }
}

/// The account's name and the login, as far as each was seen.
fn identities(client: &Client) -> [Option<Identity>; 2] {
    let named = client.account.as_ref().map(|name| Identity::Account(name.into()));
    [named, Some(client.login.clone()).filter(|login| *login != Identity::Unseen)]
}
