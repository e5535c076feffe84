//! A pause in which a pull consumer may have expired.
//!
//! What a client sends afterwards does not show that it survived: a plain ack gets no answer either way.

use std::time::Duration;

use super::consumer::Consumer;
use crate::time::Time;

#[derive(Clone, Copy)]
pub struct IdlePeriod {
    pub since: Time,
    pub until: Time,
    /// The consumer's `inactive_threshold`.
    pub threshold: Duration,
}

impl Consumer {
    /// A client pulled, or answered a delivery.
    #[inline]
    pub(super) fn used(&mut self, now: Time) {
        let since = std::mem::replace(&mut self.last_active, now);
        if let Some(settings) = &self.settings
            && let Some(threshold) = settings.inactive_threshold
            && settings.is_pull
            && now - since > threshold
        {
            self.lapse.get_or_insert(IdlePeriod { since, until: now, threshold });
        }
    }

    /// The consumer sent something, so it had not expired.
    #[inline]
    pub fn responded(&mut self, now: Time) {
        (self.last_active, self.lapse) = (now, None);
    }
}
