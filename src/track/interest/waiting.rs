//! What the accounts know of each other's subscriptions.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::time::Time;
use crate::track::base::client::Client;
use crate::wire::subject::{Name, matches};

const MOST_WAITING: usize = 512;

/// A subscription that has received nothing.
pub struct Waiting {
    pub client: Arc<Client>,
    pub subject: Name,
    pub since: Time,
}

#[derive(Default)]
pub struct AllSubscriptions {
    /// Oldest first. Each lapses when its subscription lets go of it.
    waiting: Mutex<VecDeque<Weak<Waiting>>>,
    revision: AtomicU64,
}

impl AllSubscriptions {
    /// Grows whenever a subscription begins or ends.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision.load(Relaxed)
    }

    pub(super) fn changed(&self) {
        self.revision.fetch_add(1, Relaxed);
    }

    pub(super) fn wait(&self, subscription: Waiting) -> Arc<Waiting> {
        let (subscription, mut all) = (Arc::new(subscription), self.waiting.lock());
        if all.len() == MOST_WAITING {
            all.retain(|it| it.strong_count() > 0);
            let excess = all.len().saturating_sub(MOST_WAITING * 3 / 4);
            all.drain(..excess);
        }
        all.push_back(Arc::downgrade(&subscription));
        subscription
    }

    /// The latest that takes the subject and is wanted.
    pub(super) fn waiting_for(
        &self,
        subject: &str,
        is_wanted: impl Fn(&Waiting) -> bool,
    ) -> Option<Arc<Waiting>> {
        let all = self.waiting.lock();
        let mut latest_first = all.iter().rev().filter_map(Weak::upgrade);
        latest_first.find(|it| matches(it.subject.as_bytes(), subject.as_bytes()) && is_wanted(it))
    }
}
