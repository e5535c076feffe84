//! What the connections of one account scope share.

use std::cell::OnceCell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use dashmap::DashMap;
use parking_lot::{ArcMutexGuard, Mutex, RawMutex};

use super::calls::Directory;
use super::configs::{Configs, Given};
use super::context::Shared;
use super::counters::Counters;
use super::deliveries::{Deliveries, Scene};
use super::event::Event;
use super::health::ShortLives;
use super::mqtt::ClientIds;
use super::scope::Scope;
use super::writes::history::Histories;
use super::writes::open_batches::OpenBatches;
use crate::time::Time;

pub struct Account {
    pub configs: Configs,
    pub deliveries: Deliveries,
    pub directory: Directory,
    pub short_lives: ShortLives,
    pub mqtt_ids: ClientIds,
    pub batches: OpenBatches,
    pub histories: Histories,
    /// When the analyzer will next call [`tick`](Self::tick), and the id of that booking.
    pub next_tick: Option<(Time, u64)>,
}

impl Account {
    fn new(given: &Arc<Given>) -> Self {
        Self {
            configs: Configs::new(Arc::clone(given)),
            deliveries: Deliveries::default(),
            directory: Directory::default(),
            short_lives: ShortLives::default(),
            batches: OpenBatches::default(),
            histories: Histories::default(),
            mqtt_ids: ClientIds::default(),
            next_tick: None,
        }
    }

    /// When a finding may next fall due with no traffic. Asked after every read that took the lock.
    pub fn deadline(&self) -> Option<Time> {
        self.deliveries.deadline()
    }

    pub fn tick(&mut self, now: Time, shared: &Shared, events: &mut Vec<Event>) {
        self.deliveries.tick(&self.configs, &mut Scene { now, shared, events });
    }

    /// The input has ended: settle what is still open.
    pub fn finish(&mut self, now: Time, shared: &Shared, events: &mut Vec<Event>) {
        self.deliveries.finish(&mut Scene { now, shared, events });
    }
}

pub type AccountRef = Arc<Mutex<Account>>;

/// A way to an account that locks on first use and stays locked until released.
///
/// A read therefore costs at most one lock, and none if it held only core messages.
pub struct AccountHandle {
    account: AccountRef,
    guard: OnceCell<ArcMutexGuard<RawMutex, Account>>,
}

impl AccountHandle {
    pub fn new(account: AccountRef) -> Self {
        Self { account, guard: OnceCell::new() }
    }

    pub fn share(&self) -> AccountRef {
        Arc::clone(&self.account)
    }

    pub fn is_locked(&self) -> bool {
        self.guard.get().is_some()
    }

    pub fn release(&mut self) {
        self.guard.take();
    }
}

impl Deref for AccountHandle {
    type Target = Account;

    fn deref(&self) -> &Account {
        self.guard.get_or_init(|| self.account.lock_arc())
    }
}

impl DerefMut for AccountHandle {
    fn deref_mut(&mut self) -> &mut Account {
        self.guard.get_or_init(|| self.account.lock_arc());
        self.guard.get_mut().expect("locked on the line above")
    }
}

/// Every account scope that has been seen.
pub struct Accounts {
    by_scope: DashMap<Scope, Slot, RandomState>,
    given: Arc<Given>,
    last_sweep: Mutex<Time>,
}

struct Slot {
    account: AccountRef,
    joined: Time,
}

impl Accounts {
    const CAPACITY: usize = 20_000;
    const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
    const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

    pub fn new(given: Given) -> Self {
        Self { by_scope: DashMap::default(), given: Arc::new(given), last_sweep: Mutex::default() }
    }

    /// When the table is full, the connection gets an account that it shares with nobody.
    pub fn join(&self, now: Time, scope: Scope, counters: &Counters) -> AccountRef {
        if let Some(mut slot) = self.by_scope.get_mut(&scope) {
            slot.joined = now;
            return Arc::clone(&slot.account);
        }
        self.sweep(now, counters);
        let account = Arc::new(Mutex::new(Account::new(&self.given)));
        if self.by_scope.len() >= Self::CAPACITY {
            counters.evicted("accounts");
            return account;
        }
        Arc::clone(&self.by_scope.entry(scope).or_insert(Slot { account, joined: now }).account)
    }

    /// In the order in which they were last joined, so that output does not depend on hashing.
    pub fn all(&self) -> Vec<AccountRef> {
        let mut slots: Vec<_> =
            self.by_scope.iter().map(|slot| (slot.joined, Arc::clone(&slot.account))).collect();
        slots.sort_by_key(|(joined, _)| *joined);
        slots.into_iter().map(|(_, account)| account).collect()
    }

    /// Drops accounts that no connection uses: the expired, or all of them if room is short.
    fn sweep(&self, now: Time, counters: &Counters) {
        let Some(mut last_sweep) =
            self.last_sweep.try_lock().filter(|last| now - **last >= Self::SWEEP_INTERVAL)
        else {
            return;
        };
        *last_sweep = now;
        let is_full = self.by_scope.len() >= Self::CAPACITY || counters.is_any_budget_spent();
        self.by_scope.retain(|_, slot| {
            let is_used = Arc::strong_count(&slot.account) > 1;
            if !is_used && is_full {
                counters.evicted("accounts");
            }
            is_used || (!is_full && now - slot.joined < Self::LIFETIME)
        });
    }
}
