//! A server that sends nothing on any connection, although it owes answers.
//!
//! A healthy server with nothing to say is silent too, so only what is owed counts.

use std::collections::BTreeMap;
use std::time::Duration;

use super::link::PATIENCE;
use crate::time::Time;

const FROZEN_AFTER: Duration = Duration::from_secs(5);
/// A healthy node is silent while its clients wait for a leader elsewhere, so this outlasts an election.
const FROZEN_IN_CLUSTER_AFTER: Duration = Duration::from_secs(8);
/// If natsleuth itself is paused, all that was owed is overdue at one look, and answered at the next.
const FEWEST_LOOKS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Debt {
    Info,
    Pong,
    PublishAck,
    PullStatus,
    ApiReply,
    /// Another client's, which the server only passes on.
    Reply,
}

#[derive(Clone)]
pub struct Silence {
    /// Since when each kind has been owed.
    pub debts: BTreeMap<Debt, Time>,
    /// When a connection last found them unpaid.
    pub until: Time,
    looks: u32,
}

impl Silence {
    pub(super) fn new() -> Self {
        Self { debts: BTreeMap::new(), until: Time::MIN, looks: 0 }
    }

    pub(super) fn confirm(&mut self, now: Time, debts: &[(Debt, Time)]) {
        for &(debt, since) in debts {
            self.debts.entry(debt).and_modify(|known| *known = since.min(*known)).or_insert(since);
        }
        if now - self.until >= PATIENCE / 2 {
            (self.until, self.looks) = (now, self.looks.saturating_add(1));
        }
    }

    pub fn since(&self) -> Time {
        self.debts.values().copied().min().unwrap_or(self.until)
    }

    /// Whether it owes what it answers by itself, whatever the state of JetStream and the cluster.
    pub fn is_conclusive(&self) -> bool {
        [Debt::Info, Debt::Pong].iter().any(|debt| self.debts.contains_key(debt))
    }

    /// One kind of missing answer has commoner causes, such as a stream that has gone.
    pub(super) fn is_suspicious(&self) -> bool {
        self.is_conclusive() || self.debts.len() > 1
    }

    /// `may_lack_quorum`: another node is away, which can silence JetStream for any time.
    pub(super) fn shows_freeze(&self, is_clustered: bool, may_lack_quorum: bool) -> bool {
        let length = self.until - self.since();
        let is_overdue = match is_clustered && !self.is_conclusive() {
            true => length >= FROZEN_IN_CLUSTER_AFTER && !may_lack_quorum,
            false => length >= FROZEN_AFTER,
        };
        self.looks >= FEWEST_LOOKS && self.is_suspicious() && is_overdue
    }
}
