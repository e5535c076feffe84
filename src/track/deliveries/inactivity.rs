//! A pause in which a pull consumer may have expired.
//!
//! What a client sends afterwards does not show that it survived: a plain ack gets no answer either way.

use std::time::Duration;

use super::settings::AckSettings;
use crate::time::Time;

#[derive(Clone, Copy)]
pub struct IdlePeriod {
    pub since: Time,
    pub until: Time,
    /// The consumer's `inactive_threshold`.
    pub threshold: Duration,
    /// When the AckWait of the last unacked message ended, if any was unacked.
    pub acks_due: Option<Time>,
}

pub struct Inactivity {
    /// The latest delivery, ack, pull or end of a pull.
    pub last_active: Time,
    /// Unless the consumer has sent something since.
    pub idle: Option<IdlePeriod>,
}

impl Inactivity {
    pub fn since(last_active: Time) -> Self {
        Self { last_active, idle: None }
    }

    /// A client pulled, or answered a delivery. `unacked` is the latest delivery, if any is unacked.
    #[inline]
    pub fn used(&mut self, now: Time, settings: Option<&AckSettings>, unacked: Option<Time>) {
        let since = std::mem::replace(&mut self.last_active, now);
        if let Some(settings) = settings
            && let Some(threshold) = settings.inactive_threshold
            && settings.is_pull
            && now - since > threshold
        {
            let acks_due = unacked.map(|delivered| delivered + settings.ack_wait);
            self.idle.get_or_insert(IdlePeriod { since, until: now, threshold, acks_due });
        }
    }
}
