//! The trouble that one system is in: what has failed, and what has worked since.
//!
//! It begins with a suspicion, and gets its number when a fault is announced. Most never do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::event::{Comeback, Fault, Report, Server};
use super::symptom::{Harm, Success, Symptom, Target};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::wire::subject::Name;

/// A dying server fails requests a moment before it closes.
pub(super) const LEAD: Duration = Duration::from_secs(1);
/// How long a change of servers disturbs clients: an election, and a library's pause before it reconnects.
pub(super) const AFTERSHOCK: Duration = Duration::from_secs(15);
/// A cluster that has regained its quorum takes up to a third of this to serve everything.
const CATCHING_UP: Duration = Duration::from_secs(30);
/// A planned restart costs a stream an election at most.
const ELECTION: Duration = Duration::from_secs(10);
const MOST_TARGETS: usize = 256;
/// Of faults, comebacks, clients and lost streams.
const MOST_LISTED: usize = 32;

pub struct Incident {
    pub(super) report: Report,
    /// When a server last went or came back.
    pub(super) changed: Time,
    /// From when to when JetStream has said "no leader", with no result in between.
    pub(super) no_leader: Option<(Time, Time)>,
    pub(super) has_lost_quorum: bool,
    pub(super) last_stored: Time,
    /// When the latest failure was found, which for a timeout is long after it began.
    pub(super) last_found: Time,
    pub(super) lost_streams: BTreeSet<Name>,
    last_api_result: Time,
    targets: BTreeMap<Target, Health>,
}

#[derive(Default)]
struct Health {
    /// The first and the latest failure.
    failed: Option<(Time, Time)>,
    worked: Time,
}

/// The state of the servers, as far as it decides what an incident can explain.
#[derive(Clone, Copy)]
pub(super) struct Situation {
    pub is_clustered: bool,
    pub is_a_node_away: bool,
    pub is_a_node_frozen: bool,
}

impl Incident {
    pub(super) fn new(began: Time) -> Self {
        Self {
            report: Report { began, ..Report::default() },
            changed: began,
            no_leader: None,
            has_lost_quorum: false,
            last_stored: Time::MIN,
            last_found: Time::MIN,
            lost_streams: BTreeSet::new(),
            last_api_result: Time::MIN,
            targets: BTreeMap::new(),
        }
    }

    pub(super) fn is_announced(&self) -> bool {
        !self.report.faults.is_empty()
    }

    pub(super) fn record(&mut self, at: Time, fault: Fault) {
        self.report.began = if self.is_announced() { self.report.began.min(at) } else { at };
        self.changed = self.changed.max(at);
        self.has_lost_quorum |= matches!(fault, Fault::NoQuorum(_));
        if self.report.faults.len() < MOST_LISTED {
            self.report.faults.push(fault);
        }
    }

    pub(super) fn came_back(&mut self, at: Time, server: &Server, how: Comeback) {
        self.changed = self.changed.max(at);
        if self.report.comebacks.len() < MOST_LISTED {
            self.report.comebacks.push((server.clone(), how, at));
        }
    }

    pub(super) fn affects(&mut self, client: &Client) {
        if self.report.effects.clients.len() < MOST_LISTED {
            self.report.effects.clients.insert(client.application());
        }
    }

    pub(super) fn has_lost(&self, target: &Target) -> bool {
        target.stream().is_some_and(|stream| self.lost_streams.contains(stream))
    }

    /// Says whether that is news.
    pub(super) fn lose_stream(&mut self, stream: &Name) -> bool {
        self.lost_streams.len() < MOST_TARGETS && self.lost_streams.insert(stream.clone())
    }

    pub(super) fn worked(&mut self, now: Time, success: Success) {
        let target = match success {
            Success::Stored(stream) => {
                self.last_stored = now;
                Target::Stream(stream)
            }
            Success::Api(target) => {
                self.last_api_result = now;
                self.targets.entry(Target::Api).or_default().worked = now;
                target
            }
            Success::Answered(target) => target,
        };
        if let Some(health) = self.health_of(target) {
            health.worked = now;
        }
    }

    fn health_of(&mut self, target: Target) -> Option<&mut Health> {
        let has_room = self.targets.len() < MOST_TARGETS || self.targets.contains_key(&target);
        has_room.then(|| self.targets.entry(target).or_default())
    }

    /// Whether the faults account for a symptom that was found at that time.
    pub(super) fn explains(&self, at: Time, symptom: &Symptom, situation: Situation) -> bool {
        let after_change = symptom.since - self.changed;
        if at + LEAD < self.report.began {
            return false;
        }
        let Some(target) = symptom.target().filter(|target| *target != Target::Services) else {
            let is_unreachable = symptom.server.is_some() && situation.is_a_node_away;
            return is_unreachable || situation.is_a_node_frozen || after_change <= AFTERSHOCK;
        };
        let health = self.targets.get(&target);
        let is_rebuilt =
            health.is_some_and(|it| it.worked > self.changed) && after_change > CATCHING_UP;
        if matches!(symptom.harm, Harm::StreamGone(_) | Harm::NoLeader(_))
            || (self.has_lost(&target) && !is_rebuilt)
        {
            return true;
        }
        let failed = health.and_then(|it| it.failed);
        let is_planned = |fault: &Fault| matches!(fault, Fault::LameDuck(_));
        if self.is_announced() && self.report.faults.iter().all(is_planned) {
            let first = failed.map_or(symptom.since, |(first, _)| first);
            return symptom.since - first <= ELECTION && after_change <= AFTERSHOCK;
        }
        if situation.is_a_node_away {
            // What has long worked without the node does not fail for want of it.
            let is_independent = health.is_some_and(|it| it.worked - self.changed > AFTERSHOCK);
            return !is_independent || failed.is_some_and(|(_, last)| at - last <= AFTERSHOCK);
        }
        match situation.is_clustered {
            true => after_change <= CATCHING_UP || self.is_leaderless(at),
            // A lone server has read its store by the time it accepts clients.
            false => after_change.is_zero(),
        }
    }

    fn is_leaderless(&self, at: Time) -> bool {
        self.no_leader
            .is_some_and(|(_, last)| self.last_api_result < last && at - last < AFTERSHOCK)
    }

    pub(super) fn count(
        &mut self,
        at: Time,
        client: Option<&Client>,
        symptom: &Symptom,
        times: u64,
    ) {
        let since = symptom.since;
        client.into_iter().for_each(|client| self.affects(client));
        let Some(target) = symptom.target() else { return };
        self.last_found = self.last_found.max(at);
        if let Harm::NoLeader(_) = symptom.harm {
            let unbroken = self.no_leader.filter(|(first, _)| self.last_api_result < *first);
            self.no_leader = Some(stretched(unbroken, since));
        }
        let effects = &mut self.report.effects;
        match symptom.harm {
            Harm::InDoubt(_, operations) => effects.in_doubt += operations.saturating_mul(times),
            _ => effects.failed += times,
        }
        effects.period = Some(stretched(effects.period, since));
        if effects.targets.len() < MOST_LISTED {
            effects.targets.insert(target.clone());
        }
        if let Some(health) = self.health_of(target) {
            let spell = health.failed.filter(|(_, last)| since - *last <= AFTERSHOCK);
            health.failed = Some(stretched(spell, since));
        }
    }

    /// A failure that the faults no longer explain still shows that its target has not recovered.
    pub(super) fn goes_on_failing(&mut self, symptom: &Symptom) {
        if let Some(health) = symptom.target().and_then(|target| self.targets.get_mut(&target))
            && health.failed.is_some_and(|(_, last)| health.worked < last)
        {
            health.failed = Some(stretched(health.failed, symptom.since));
        }
    }

    /// What has not worked since it last failed, and when that was.
    pub(super) fn failing(&self) -> impl Iterator<Item = (&Target, Time)> {
        self.targets.iter().filter_map(|(target, health)| {
            let (_, last) = health.failed?;
            (health.worked < last).then_some((target, last))
        })
    }

    /// When the latest operation that failed began.
    pub(super) fn last_failure(&self) -> Time {
        self.report.effects.period.map_or(Time::MIN, |(_, last)| last)
    }

    /// Whether something has failed for that long since that time.
    pub(super) fn has_failed_for(&self, duration: Duration, since: Time) -> bool {
        let mut spells = self.targets.values().filter_map(|health| health.failed);
        spells.any(|(first, last)| last - first.max(since) >= duration)
    }

    pub(super) fn weight(&self) -> usize {
        /// Of a name, or of a fault with the clients that it names.
        const ENTRY: usize = 256;
        let Report { faults, comebacks, effects, .. } = &self.report;
        let names = self.targets.len() + self.lost_streams.len() + comebacks.len();
        ENTRY * (names + effects.clients.len() + effects.targets.len() + 64 * faults.len())
    }
}

fn stretched(period: Option<(Time, Time)>, to: Time) -> (Time, Time) {
    period.map_or((to, to), |(first, last)| (first.min(to), last.max(to)))
}
