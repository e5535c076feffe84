//! Counts the connections that clients close again at once.

use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use super::event::ConnectionFault;
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::rate::RateWindow;
use crate::track::base::table::Table;
use crate::track::resources::Resources;

const SHORT: Duration = Duration::from_secs(1);

/// The lifetimes of an account's short connections, by address and client name.
pub struct ShortConnections(Table<(IpAddr, Option<String>), RateWindow<Range<Time>>>);

impl Default for ShortConnections {
    fn default() -> Self {
        Self(Table::new(&limits::SHORT_CONNECTIONS))
    }
}

impl ShortConnections {
    pub fn is_short(lifetime: &Range<Time>) -> bool {
        lifetime.end - lifetime.start <= SHORT
    }

    /// Returns the churn that this connection completes, if any.
    pub fn add(
        &mut self,
        client: &Client,
        lifetime: Range<Time>,
        resources: &Resources,
    ) -> Option<ConnectionFault> {
        let (thresholds, counters) = (resources.thresholds.load(), &resources.counters);
        let (now, key) = (lifetime.end, (client.address.ip(), client.name.clone()));
        let window = self.0.touch_or_insert(now, &key, counters, RateWindow::default)?;
        let (mut rate, lifetimes) =
            window.add(now, lifetime, thresholds.connection_churn_count, thresholds.rate_window)?;
        // Connections that were open side by side can all close in an instant.
        rate.since = lifetimes.iter().map(|it| it.start).min()?;
        let longest = lifetimes.iter().map(|it| it.end - it.start).max()?;
        Some(ConnectionFault::Churn { rate, longest })
    }
}
