//! Counts the connections that clients close again at once.

use std::collections::HashSet;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use super::event::ConnectionFault;
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::counters::Counters;
use crate::track::base::rate::RateWindow;
use crate::track::base::table::Table;
use crate::track::resources::Resources;

const SHORT: Duration = Duration::from_secs(1);

struct Visit {
    lifetime: Range<Time>,
    interest: Option<u64>,
}

/// An account's short connections, by address and client name.
pub struct ShortConnections(Table<(IpAddr, Option<String>), RateWindow<Visit>>);

impl Default for ShortConnections {
    fn default() -> Self {
        Self(Table::new(&limits::SHORT_CONNECTIONS))
    }
}

impl ShortConnections {
    pub fn is_short(lifetime: &Range<Time>) -> bool {
        lifetime.end - lifetime.start <= SHORT
    }

    /// Returns the churn that this connection completes, if any. `interest` is what it subscribed to.
    pub fn add(
        &mut self,
        client: &Client,
        lifetime: Range<Time>,
        interest: Option<u64>,
        resources: &Resources,
    ) -> Option<ConnectionFault> {
        let (thresholds, counters) = (resources.thresholds.load(), &resources.counters);
        let (now, key) = (lifetime.end, (client.address.ip(), client.name.clone()));
        let window = self.0.touch_or_insert(now, &key, counters, RateWindow::default)?;
        let (mut rate, visits) = window.add(
            now,
            Visit { lifetime, interest },
            thresholds.connection_churn_count,
            thresholds.rate_window,
        )?;
        // Connections that were open side by side can all close in an instant.
        rate.since = visits.iter().map(|it| it.lifetime.start).min()?;
        let longest = visits.iter().map(|it| it.lifetime.end - it.lifetime.start).max()?;
        let interests: HashSet<u64> = visits.iter().filter_map(|it| it.interest).collect();
        Some(ConnectionFault::Churn {
            rate,
            longest,
            do_different_work: interests.len() > rate.count / 2,
        })
    }

    pub fn transfer_all(&mut self, to: &mut Self, counters: &Counters) {
        self.0.transfer_all(&mut to.0, counters);
    }
}
