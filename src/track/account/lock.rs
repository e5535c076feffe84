//! The lock around an account's state.

use std::cell::OnceCell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::{ArcMutexGuard, Mutex, RawMutex};

use super::state::Account;

pub type AccountRef = Arc<Mutex<Account>>;

/// A way to an account that locks on first use and stays locked until released.
///
/// A read therefore costs at most one lock, and none if it held only core messages.
pub struct AccountLock {
    account: AccountRef,
    guard: OnceCell<ArcMutexGuard<RawMutex, Account>>,
}

impl AccountLock {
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

impl Deref for AccountLock {
    type Target = Account;

    fn deref(&self) -> &Account {
        self.guard.get_or_init(|| self.account.lock_arc())
    }
}

impl DerefMut for AccountLock {
    fn deref_mut(&mut self) -> &mut Account {
        self.guard.get_or_init(|| self.account.lock_arc());
        self.guard.get_mut().expect("locked on the line above")
    }
}
