//! Counts the connections that clients close again at once.

use std::net::IpAddr;
use std::time::Duration;

use super::{Trouble, raise};
use crate::time::Time;
use crate::track::context::Context;
use crate::track::table::{Limit, Table};
use crate::track::window::Window;

const SHORT: Duration = Duration::from_secs(1);
static CLIENTS: Limit = Limit {
    name: "short_connections",
    capacity: 4096,
    mebibytes: 8,
    lifetime: Duration::from_secs(60),
};

/// The starts and lengths of an account's short connections, by address and client name.
pub struct ShortLives(Table<(IpAddr, Option<String>), Lives>);
type Lives = Window<(Time, Duration)>;

impl Default for ShortLives {
    fn default() -> Self {
        Self(Table::new(&CLIENTS))
    }
}

/// The client has closed a connection on which it had logged in.
pub(super) fn left(cx: &mut Context) {
    let life = cx.now - cx.opened;
    if life > SHORT {
        return;
    }
    let key = (cx.client.address.ip(), cx.client.name.clone());
    let (thresholds, counters) = (&cx.shared.thresholds, &cx.shared.counters);
    let window = cx.account.short_lives.0.touch_or_insert(cx.now, &key, counters, Window::default);
    let (count, period) = (thresholds.connection_churn_count, thresholds.rate_window);
    let filled = window.and_then(|window| window.add(cx.now, (cx.opened, life), count, period));
    if let Some((mut rate, lives)) = filled {
        // Connections that were open side by side can all close in an instant.
        rate.since = lives.iter().map(|(opened, _)| *opened).min().unwrap_or(rate.since);
        let longest = lives.iter().map(|(_, life)| *life).max().unwrap_or(life);
        raise(cx, Trouble::Churn { rate, longest }, None);
    }
}
