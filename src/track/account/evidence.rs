//! Notices that connections in different accounts have seen one thing, so that they are in one.

use std::hash::Hash;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;

use super::lock::AccountId;
use crate::time::Time;
use crate::track::base::client::ConnectionId;
use crate::track::base::inbox::stable_hash;

const SLOTS: usize = 8192;

/// What two connections have in common, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    /// One was sent what the other had just published. Unrelated servers can show that by chance.
    LikeMessage,
    /// The same, with a random token. An export can still carry that to another account.
    UniqueMessage,
    /// A stored message, a stream or a consumer, with its time to the nanosecond.
    StoredObject,
}

/// The latest things seen, one to a slot. A clash only loses a piece of evidence.
#[derive(Default)]
pub struct Evidence(OnceLock<Box<[Mutex<Slot>]>>);

#[derive(Clone, Copy, Default)]
struct Slot {
    key: u64,
    at: Time,
    /// `None` once it was offered twice, so that it tells nobody apart.
    seen_by: Option<Observer>,
}

#[derive(Clone, Copy)]
pub struct Observer {
    pub connection: ConnectionId,
    pub account: AccountId,
}

impl Slot {
    /// A connection that has left an account is no evidence for going back to it.
    fn other_account(self, key: u64, own: Observer) -> Option<AccountId> {
        let other = self.seen_by.filter(|it| self.key == key && it.connection != own.connection)?;
        Some(other.account).filter(|account| *account != own.account)
    }
}

impl Evidence {
    /// For something that exists only once. Returns another account that has seen it.
    pub fn meet(&self, now: Time, thing: impl Hash, own: Observer) -> Option<AccountId> {
        let key = stable_hash(thing);
        let before = std::mem::replace(
            &mut *self.slot(key).lock(),
            Slot { key, at: now, seen_by: Some(own) },
        );
        before.other_account(key, own)
    }

    /// For something that was sent, and whose like another account may send too.
    pub fn offer(&self, now: Time, thing: impl Hash, own: Observer) {
        let key = stable_hash(thing);
        let mut slot = self.slot(key).lock();
        *slot = Slot { key, at: now, seen_by: (slot.key != key).then_some(own) };
    }

    /// For something that arrived. Returns another account that alone has lately offered it.
    pub fn claim(
        &self,
        now: Time,
        thing: impl Hash,
        own: Observer,
        within: Duration,
    ) -> Option<AccountId> {
        let key = stable_hash(thing);
        let slot = *self.slot(key).lock();
        slot.other_account(key, own).filter(|_| now - slot.at <= within)
    }

    fn slot(&self, key: u64) -> &Mutex<Slot> {
        let slots = self.0.get_or_init(|| (0..SLOTS).map(|_| Mutex::default()).collect());
        &slots[key as usize % SLOTS]
    }
}
