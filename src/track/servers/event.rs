//! What the rules are told of an incident.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::hangup::Hangup;
use super::silence::Silence;
use super::symptom::Target;
use crate::time::Time;
use crate::track::base::login::shortened;
use crate::wire::handshake::Info;
use crate::wire::subject::Name;

pub struct ServerEvent {
    pub incident: u64,
    pub at: Time,
    pub change: Change,
}

pub enum Change {
    Fault(Fault),
    Recovered(Report),
}

#[derive(Clone, Default)]
pub struct Server {
    /// Empty for a node of which nothing is known but that it went.
    pub address: String,
    /// The default if no client was seen to be greeted by it.
    pub info: Arc<Info>,
}

/// Its configured name, or else its address.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.info.configured_name() {
            Some(name) => f.write_str(&shortened(name)),
            None if self.address.is_empty() => f.write_str("a node"),
            None => f.write_str(&self.address),
        }
    }
}

#[derive(Clone)]
pub enum Fault {
    Lost {
        server: Server,
        /// `None` if it had no client in view.
        hangup: Option<Hangup>,
        sign: LossSign,
        /// Whether clients are still connected to another node.
        has_peers: bool,
    },
    Frozen {
        server: Server,
        silence: Silence,
    },
    Restarted {
        server: Server,
        hangup: Hangup,
        back: Time,
    },
    LameDuck(Server),
    NoQuorum(QuorumSign),
    StateLost {
        server: Server,
        stream: Name,
        /// The last sequence before the restart, and the first after it. `None` if it is gone.
        sequences: Option<(u64, u64)>,
    },
}

/// What shows, besides its closes, that a node has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LossSign {
    /// The others dropped it from `connect_urls` at that time.
    Unlisted(Time),
    Refuses,
    /// The others announced a change of the cluster, or operations began to fail.
    ClusterReacted,
    /// All its clients had to go elsewhere, and no more is known.
    Deserted,
}

#[derive(Clone, Copy)]
pub enum QuorumSign {
    /// The API has said "no leader" from one time to the other.
    NoLeader(Time, Time),
    /// So many of so many are away, and no stream stores.
    Minority(usize, usize),
}

/// How a server was seen to be back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comeback {
    Listed,
    /// The cluster announced a change, and no other node was away.
    Announced,
    NewRun,
    /// The same process spoke again.
    SameRun,
}

/// An incident as a whole, whether or not it is over.
#[derive(Clone, Default)]
pub struct Report {
    pub incident: u64,
    pub began: Time,
    pub ended: Option<Time>,
    /// The first few.
    pub faults: Vec<Fault>,
    pub comebacks: Vec<(Server, Comeback, Time)>,
    /// Not seen to be back.
    pub away: Vec<Server>,
    /// Not seen to work again.
    pub failing: Vec<Target>,
    pub effects: Effects,
}

#[derive(Clone, Default)]
pub struct Effects {
    /// The first few of each. Clients go by their application.
    pub clients: BTreeSet<Name>,
    pub targets: BTreeSet<Target>,
    pub disconnected: u64,
    pub failed: u64,
    pub in_doubt: u64,
    /// When the first and the last of those operations began.
    pub period: Option<(Time, Time)>,
}
