//! The lock around an account's state.

use std::sync::{Arc, OnceLock};

use parking_lot::{ArcMutexGuard, Mutex, RawMutex};

use super::state::Account;
use crate::track::base::client::Whose;
use crate::track::resources::Resources;

pub type AccountId = u64;

#[derive(Clone)]
pub struct AccountRef(Arc<Cell>);

struct Cell {
    id: AccountId,
    state: Arc<Mutex<Account>>,
    /// Set, under the lock, once the account has proved to be part of another.
    merged_into: OnceLock<AccountRef>,
}

impl AccountRef {
    pub fn new(id: AccountId, account: Account) -> Self {
        Self(Arc::new(Cell {
            id,
            state: Arc::new(Mutex::new(account)),
            merged_into: OnceLock::new(),
        }))
    }

    pub fn id(&self) -> AccountId {
        self.0.id
    }

    /// Whether a connection or a waiting verdict has it, besides its one keeper.
    pub fn is_used(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Moves all its state to another account, to which it leads from then on.
    pub fn merge_into(&self, other: &Self, resources: &Resources) {
        let (mut own, mut others) = (self.lock(), other.lock());
        own.transfer(&mut others, Whose::All, resources);
        others.is_isolated = false;
        self.0.merged_into.get_or_init(|| other.clone());
    }

    /// Locks the account, or the one that it has become part of.
    pub fn lock(&self) -> ArcMutexGuard<RawMutex, Account> {
        let mut cell = &self.0;
        loop {
            let guard = cell.state.lock_arc();
            match cell.merged_into.get() {
                Some(other) => cell = &other.0,
                None => return guard,
            }
        }
    }
}

/// Keeps an account locked from its first use until it is released.
///
/// A read therefore costs at most one lock, and none if it held only core messages.
pub struct AccountLock {
    account: AccountRef,
    guard: Option<ArcMutexGuard<RawMutex, Account>>,
}

impl AccountLock {
    pub fn new(account: AccountRef) -> Self {
        Self { account, guard: None }
    }

    pub fn account(&self) -> &AccountRef {
        &self.account
    }

    #[inline]
    pub fn lock(&mut self) -> &mut Account {
        self.guard.get_or_insert_with(|| self.account.lock())
    }

    pub fn is_locked(&self) -> bool {
        self.guard.is_some()
    }

    /// Lets whoever waits for the account go first. For long work, where the state is consistent.
    #[cold]
    pub fn make_way(&mut self) {
        if let Some(guard) = self.guard.take() {
            ArcMutexGuard::unlock_fair(guard);
            self.lock();
        }
    }

    pub fn release(&mut self) {
        self.guard = None;
    }
}
