//! Shares each answer among all who ask while it is fresh, and limits how often the server is asked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::call::{Api, Call};
use super::reply::Reply;
use crate::time::Time;

/// Calls may come this far apart on average, and this many at once.
const SPACING: Duration = Duration::from_millis(100);
const BURST: u32 = 50;

/// Whoever gets to it first makes the call, and the others wait for that.
pub type Slot = Arc<OnceCell<Result<Arc<Reply>, String>>>;

/// It needs no cap of its own: entries come no faster than the rate limit, and last seconds.
#[derive(Default)]
pub struct Cache {
    slots: HashMap<(Api, Call), (Time, Slot)>,
    /// When the calls made so far will have been paid for.
    paid_until: Time,
}

impl Cache {
    /// `None` if a new call is needed and would exceed the rate limit. `is_watched` says that
    /// changes are being overheard, and will be passed to [`forget`](Self::forget).
    pub fn slot(&mut self, now: Time, key: (Api, Call), is_watched: bool) -> Option<Slot> {
        if let Some((_, slot)) = self.slots.get(&key).filter(|(expires, _)| now < *expires) {
            return Some(Arc::clone(slot));
        }
        if self.paid_until - now >= SPACING * BURST {
            return None;
        }
        self.paid_until = self.paid_until.max(now) + SPACING;
        self.slots.retain(|_, (expires, _)| now < *expires);
        let (expires, slot) = (now + lifetime(&key.1, is_watched), Slot::default());
        self.slots.insert(key, (expires, Arc::clone(&slot)));
        Some(slot)
    }

    pub fn forget(&mut self, is_stale: impl Fn(&Call) -> bool) {
        self.slots.retain(|(_, call), _| !is_stale(call));
    }
}

/// A configuration that could change unheard is shared only within one burst of failures.
fn lifetime(call: &Call, is_watched: bool) -> Duration {
    Duration::from_millis(match (call, is_watched) {
        (Call::AccountInfo | Call::StreamList, true) => 10_000,
        (Call::AccountInfo | Call::StreamList, false) | (_, true) => 2_000,
        (_, false) => 200,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(number: u32) -> (Api, Call) {
        (Api::Own, Call::StreamInfo { stream: number.to_string().into() })
    }

    #[test]
    fn an_answer_is_shared_until_it_expires_or_changes() {
        let (mut cache, start) = (Cache::default(), Time::default());
        let slot = |cache: &mut Cache, millis| {
            cache.slot(start + Duration::from_millis(millis), stream(1), true).unwrap()
        };
        let first = slot(&mut cache, 0);
        assert!(Arc::ptr_eq(&first, &slot(&mut cache, 1999)));
        let second = slot(&mut cache, 2000);
        assert!(!Arc::ptr_eq(&first, &second));
        cache.forget(|_| true);
        assert!(!Arc::ptr_eq(&second, &slot(&mut cache, 2001)));
    }

    #[test]
    fn calls_beyond_the_burst_wait_for_the_rate() {
        let (mut cache, now) = (Cache::default(), Time::default());
        let granted = (0..1000).filter_map(|it| cache.slot(now, stream(it), true)).count();
        assert_eq!(granted, BURST as usize);
        assert!(cache.slot(now, stream(0), true).is_some(), "a cached answer is free");
        assert!(cache.slot(now + SPACING, stream(1000), true).is_some());
        assert!(cache.slot(now + SPACING, stream(1001), true).is_none());
    }
}
