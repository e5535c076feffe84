//! Keys that are due to expire, and what can go wrong with that.

use std::sync::Arc;
use std::time::Duration;

use super::base::client::{Client, Whose};
use super::base::counters::Counters;
use super::base::table::Table;
use crate::memory::limits;
use crate::time::Time;
use crate::wire::subject::Name;

/// A value that a client wrote or was sent, and how long it lives from then at most.
#[derive(Clone)]
pub struct Expiring {
    pub client: Arc<Client>,
    pub at: Time,
    pub lifetime: Duration,
}

pub struct BucketEvent {
    pub client: Arc<Client>,
    /// As in `$KV.bucket.key`.
    pub subject: Name,
    pub fault: ExpiryFault,
}

pub enum ExpiryFault {
    /// The client watches a bucket whose configuration was not seen.
    Unconfigured,
    /// The value that the client's watch holds has outlived the bucket's `max_age`.
    Outlived(Expiring),
    /// The client's get found nothing, while a watcher holds this value.
    Missed(Expiring),
    /// The client wrote without a TTL over this value.
    TtlDropped(Expiring),
}

/// Both tables are by subject.
pub struct Buckets {
    /// Keys whose latest value was written with a TTL.
    pub with_ttl: Table<Name, Expiring>,
    /// Expired values that a watcher still holds.
    pub outlived: Table<Name, Expiring>,
}

impl Default for Buckets {
    fn default() -> Self {
        Self {
            with_ttl: Table::new(&limits::EXPIRING_KEYS),
            outlived: Table::new(&limits::EXPIRING_KEYS),
        }
    }
}

impl Buckets {
    pub fn transfer(&mut self, to: &mut Self, whose: Whose<'_>, counters: &Counters) {
        for (from, to) in
            [(&mut self.with_ttl, &mut to.with_ttl), (&mut self.outlived, &mut to.outlived)]
        {
            from.transfer(to, counters, |it| whose.includes(&it.client), |_, _| {});
        }
    }
}
