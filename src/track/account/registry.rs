//! Which connections share an account.

use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use dashmap::DashMap;
use parking_lot::Mutex;

use super::lock::AccountRef;
use super::state::Account;
use crate::time::Time;
use crate::track::base::counters::Counters;
use crate::track::base::login::Scope;
use crate::track::configs::SuppliedConfigs;

/// Every account scope that has been seen.
pub struct Accounts {
    by_scope: DashMap<Scope, Slot, RandomState>,
    supplied: Arc<SuppliedConfigs>,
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

    pub fn new(supplied: SuppliedConfigs) -> Self {
        Self {
            by_scope: DashMap::default(),
            supplied: Arc::new(supplied),
            last_sweep: Mutex::default(),
        }
    }

    /// When the table is full, the connection gets an account that it shares with nobody.
    pub fn join(&self, now: Time, scope: Scope, counters: &Counters) -> AccountRef {
        if let Some(mut slot) = self.by_scope.get_mut(&scope) {
            slot.joined = now;
            return slot.account.clone();
        }
        self.sweep(now, counters);
        let account = AccountRef::new(0, Account::new(&self.supplied));
        if self.by_scope.len() >= Self::CAPACITY {
            counters.evicted("accounts");
            return account;
        }
        self.by_scope.entry(scope).or_insert(Slot { account, joined: now }).account.clone()
    }

    /// In the order in which they were last joined, so that output does not depend on hashing.
    pub fn all(&self) -> Vec<AccountRef> {
        let mut slots: Vec<_> =
            self.by_scope.iter().map(|slot| (slot.joined, slot.account.clone())).collect();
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
            let is_used = slot.account.is_used();
            if !is_used && is_full {
                counters.evicted("accounts");
            }
            is_used || (!is_full && now - slot.joined < Self::LIFETIME)
        });
    }
}
