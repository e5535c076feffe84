//! Which connections a capture keeps.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ahash::AHashMap;

use crate::analyzer::ConnectionId;
use crate::capture::event::{Event, What};

/// A client that has not named itself within this much traffic has no name.
const MAX_HELD_WEIGHT: usize = 64 << 10;

/// Keeps a connection that matches any entry. An empty filter keeps all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub names: Vec<String>,
    pub users: Vec<String>,
    pub addresses: Vec<ClientAddress>,
}

/// A host, or one port of it.
#[derive(Clone, Copy, Debug)]
pub struct ClientAddress {
    ip: IpAddr,
    port: Option<u16>,
}

impl FromStr for ClientAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let whole = |address: SocketAddr| Self { ip: address.ip(), port: Some(address.port()) };
        (text.parse().map(whole))
            .or_else(|_| text.parse().map(|ip| Self { ip, port: None }))
            .map_err(|_| "expected an IP address, with or without a port")
    }
}

impl ClientAddress {
    fn matches(&self, client: SocketAddr) -> bool {
        self.ip.to_canonical() == client.ip().to_canonical()
            && self.port.is_none_or(|port| port == client.port())
    }
}

/// Applies a filter. A connection's first events wait here until its client has said who it is.
pub struct Gate {
    filter: Filter,
    /// Only connections that are kept or may yet be.
    verdicts: AHashMap<ConnectionId, Verdict>,
}

enum Verdict {
    Kept,
    Waiting { held: Vec<Event>, weight: usize },
}

impl Gate {
    pub fn new(filter: Filter) -> Self {
        Self { filter, verdicts: AHashMap::new() }
    }

    pub fn keeps_all(&self) -> bool {
        self.filter.names.is_empty()
            && self.filter.users.is_empty()
            && self.filter.addresses.is_empty()
    }

    pub fn pass(&mut self, event: Event, out: &mut impl FnMut(Event)) {
        if self.keeps_all() {
            return out(event);
        }
        let id = event.connection;
        if let What::Open(opened) = &event.what {
            let kept = self.filter.addresses.iter().any(|address| address.matches(opened.client));
            self.verdicts.insert(
                id,
                if kept { Verdict::Kept } else { Verdict::Waiting { held: Vec::new(), weight: 0 } },
            );
        }
        let Some(verdict) = self.verdicts.get_mut(&id) else { return };
        let mut settled = matches!(event.what, What::Finish);
        match (&mut *verdict, &event.what) {
            (Verdict::Kept, _) => out(event),
            (Verdict::Waiting { held, .. }, What::Identified { name, users }) => {
                settled = !name.iter().any(|name| self.filter.names.contains(name))
                    && !users.iter().any(|user| self.filter.users.contains(user));
                if !settled {
                    held.drain(..).for_each(out);
                    *verdict = Verdict::Kept;
                }
            }
            (Verdict::Waiting { held, weight }, _) => {
                *weight += event.weight();
                settled |= *weight > MAX_HELD_WEIGHT;
                held.push(event);
            }
        }
        if settled {
            self.verdicts.remove(&id);
        }
    }
}
