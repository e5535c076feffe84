//! All systems' servers behind one lock, which healthy traffic takes only as a connection opens and closes.

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::event::{Change, Report, ServerEvent};
use super::hangup::Dismissed;
use super::incident::AFTERSHOCK;
use super::link::Pulse;
use super::recovery::GIVEN_UP;
use super::review::Review;
use super::silence::{Debt, Silence};
use super::symptom::{Blame, Success, Symptom};
use super::system::{StreamLoss, System};
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::aliases::Aliases;
use crate::track::base::client::{Client, SystemId};
use crate::track::base::counters::Counters;
use crate::track::base::table::Table;
use crate::wire::handshake::Info;
use crate::wire::subject::Name;

/// A system is reviewed this often, from a sign until every wait that it began has run out.
pub const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
const WATCHED_FOR: Duration = AFTERSHOCK.saturating_add(Duration::from_secs(2));
const MOST_REPORTS: usize = 20;

/// No other lock is taken under its own, but the counters' and the memory pool's.
pub struct Servers {
    state: Mutex<State>,
    /// These two mirror the state, so that a read can check them without the lock.
    next_review: AtomicU64,
    is_troubled: AtomicBool,
}

struct State {
    systems: Table<SystemId, System>,
    by_address: Table<SocketAddr, SystemId>,
    aliases: Aliases,
    /// The systems with a recent sign, and those with an incident.
    watched: BTreeSet<SystemId>,
    troubled: BTreeSet<SystemId>,
    last_incident: u64,
    /// The latest that are over.
    reports: VecDeque<Report>,
    has_input_ended: bool,
}

/// The time of the input in hand, and where to count what does not fit.
pub type At<'a> = (Time, &'a Counters);

impl Default for Servers {
    fn default() -> Self {
        let state = State {
            systems: Table::new(&limits::SERVER_HEALTH),
            by_address: Table::new(&limits::SERVER_HEALTH),
            aliases: Aliases::default(),
            watched: BTreeSet::new(),
            troubled: BTreeSet::new(),
            last_incident: 0,
            reports: VecDeque::new(),
            has_input_ended: false,
        };
        Self { state: Mutex::new(state), next_review: u64::MAX.into(), is_troubled: false.into() }
    }
}

impl Servers {
    /// Whether any system has an incident, or may have, so that successes are of interest.
    #[inline]
    pub fn is_troubled(&self) -> bool {
        self.is_troubled.load(Relaxed)
    }

    /// A connection is found to be on a server. `was_greeted`: it got an INFO before it had sent anything.
    pub fn attach(
        &self,
        at: At<'_>,
        id: SystemId,
        client: &Client,
        was_greeted: bool,
    ) -> Option<Arc<Pulse>> {
        let (now, counters) = at;
        let mut state = self.state.lock();
        let mut id = state.aliases.current(id);
        if let Some(earlier) = state.replaced_by(id, client) {
            state.aliases.redirect(now, id, earlier, counters);
            id = earlier;
        }
        let new = || System::new(counters.lease(&limits::SERVER_HEALTH));
        state.systems.touch_or_insert(now, &id, counters, new);
        state.by_address.insert(now, client.server_address, id, counters);
        let mut pulse = None;
        self.change(&mut state, at, id, |system| {
            let node = system.attach(now, id, client)?;
            node.greets_first |= was_greeted;
            let is_back = node.new_run.is_some() || node.away.is_some();
            let attached = pulse.insert(Arc::clone(&node.pulse));
            Some(system.informed(now, attached, None, &client.server) || is_back)
        });
        pulse
    }

    /// A connection that was last told `before` got another INFO.
    pub fn informed(&self, at: At<'_>, pulse: &Arc<Pulse>, before: &Info, info: &Arc<Info>) {
        self.on(at, pulse, |system| Some(system.informed(at.0, pulse, Some(before), info)));
    }

    /// A connection's handshake is over.
    pub fn join(&self, at: At<'_>, pulse: &Arc<Pulse>) {
        self.on(at, pulse, |system| {
            system.node(pulse)?.connected += 1;
            None
        });
    }

    /// A connection that had joined has ended. `dismissed` is set if the server closed it, and gave no reason.
    pub fn leave(&self, at: At<'_>, pulse: &Arc<Pulse>, dismissed: Option<Dismissed>) {
        self.on(at, pulse, |system| {
            let node = system.node(pulse)?;
            node.connected = node.connected.saturating_sub(1);
            let is_away = node.away.is_some();
            Some(dismissed.map(|it| system.dismissed(at.0, pulse, it)).is_some() || is_away)
        });
    }

    /// A connection has logged in or subscribed to an inbox, which may show it to be a reconnect.
    pub fn recognise(&self, at: At<'_>, pulse: &Arc<Pulse>, client: &Client, inbox: Option<u64>) {
        self.on(at, pulse, |system| {
            let hangups = system.nodes.iter_mut().filter_map(|node| node.hangup.as_mut());
            Some(hangups.map(|hangup| hangup.recognise(at.0, client, inbox)).count() > 0)
        });
    }

    /// The server has told a pull that it is shutting down.
    pub fn farewell(&self, at: At<'_>, pulse: &Arc<Pulse>) {
        self.on(at, pulse, |system| {
            system.node(pulse)?.farewell = Some(at.0);
            None
        });
    }

    /// The server still owes a connection what it has reported before, and these answers.
    pub fn owed(&self, at: At<'_>, pulse: &Arc<Pulse>, debts: &[(Debt, Time)]) {
        self.on(at, pulse, |system| {
            let node = system.node(pulse)?;
            node.dispel();
            if !debts.is_empty() || node.silence.is_some() {
                node.silence.get_or_insert_with(Silence::new).confirm(at.0, debts);
            }
            Some(node.away.is_some() || node.silence.as_ref()?.is_suspicious())
        });
    }

    /// The server that should have greeted a connection to this address.
    pub fn greeter_at(&self, address: SocketAddr) -> Option<Arc<Pulse>> {
        let state = self.state.lock();
        let nodes = &state.systems.get(&state.system_at(address)?)?.nodes;
        let address = address.to_string();
        let mut there = nodes.iter().filter(|it| it.server.address == address && it.greets_first);
        // Behind a load balancer it could be any of several.
        there.next().filter(|_| there.next().is_none()).map(|node| Arc::clone(&node.pulse))
    }

    pub fn dial_failed(&self, at: At<'_>, address: SocketAddr) {
        let mut state = self.state.lock();
        let Some(id) = state.system_at(address) else { return };
        let address = address.to_string();
        self.change(&mut state, at, id, |system| {
            let there = system
                .nodes
                .iter_mut()
                .filter(|node| node.server.address == address && node.new_run.is_none());
            let hangups = there.filter_map(|node| node.hangup.as_mut());
            Some(hangups.map(|hangup| hangup.dial_failed(at.0)).count() > 0)
        });
    }

    /// After a restart, a stream has acked a sequence that it had given out before.
    pub fn sequence_fell(
        &self,
        at: At<'_>,
        pulse: &Arc<Pulse>,
        stream: Name,
        sequences: (u64, u64),
    ) {
        self.on(at, pulse, |system| {
            system.lose_stream(StreamLoss { at: at.0, stream, sequences: Some(sequences) });
            Some(true)
        });
    }

    pub fn worked(&self, at: At<'_>, pulse: &Arc<Pulse>, success: Success) {
        self.on(at, pulse, |system| {
            let incident = system.incident.as_mut()?;
            let failing = incident.failing().count();
            incident.worked(at.0, success);
            Some(incident.failing().count() < failing)
        });
    }

    /// Whose fault a symptom is that was found at that time, `times` over.
    pub fn blame(
        &self,
        at: At<'_>,
        client: Option<&Client>,
        (found, times): (Time, u64),
        symptom: &mut Symptom,
    ) -> Blame {
        let mut state = self.state.lock();
        let mut blame = Blame::Unrelated;
        let address = client.map(|it| it.server_address).or(symptom.server);
        if let Some(id) = client.and_then(|it| it.system).or_else(|| state.system_at(address?)) {
            self.change(&mut state, at, id, |system| {
                blame = system.blame((at.0, found), client, symptom, times);
                Some(system.incident.is_some())
            });
        }
        if blame == Blame::Undecided && state.has_input_ended { Blame::Unrelated } else { blame }
    }

    /// Whether clients were seen on another node of the same system.
    pub fn has_other_nodes(&self, client: &Client) -> bool {
        let state = self.state.lock();
        let system = client.system.and_then(|id| state.systems.get(&state.aliases.current(id)));
        system.is_some_and(|system| system.nodes.len() > 1)
    }

    /// Two systems have proved to be one.
    pub fn unite(&self, at: At<'_>, part: SystemId, whole: SystemId) {
        let mut state = self.state.lock();
        let (part, whole) = (state.aliases.current(part), state.aliases.current(whole));
        if part == whole {
            return;
        }
        state.aliases.redirect(at.0, part, whole, at.1);
        let Some(mut part) = state.systems.remove(&part) else { return };
        if let Some(whole) = state.systems.remove(&whole) {
            part = whole.absorb(part);
        }
        let is_watched = part.incident.is_some() || at.0 - part.last_sign < WATCHED_FOR;
        state.systems.insert(at.0, whole, part, at.1);
        self.change(&mut state, at, whole, |_| Some(is_watched));
    }

    fn on(&self, at: At<'_>, pulse: &Pulse, work: impl FnOnce(&mut System) -> Option<bool>) {
        self.change(&mut self.state.lock(), at, pulse.system, work);
    }

    /// `work` says whether it has noted a sign, which calls for reviews.
    fn change(
        &self,
        state: &mut State,
        (now, counters): At<'_>,
        id: SystemId,
        work: impl FnOnce(&mut System) -> Option<bool>,
    ) {
        let id = state.aliases.current(id);
        let Some(system) = state.systems.touch(now, &id) else { return };
        if work(system) == Some(true) {
            system.last_sign = system.last_sign.max(now);
            state.watched.insert(id);
            self.next_review.fetch_min((now + REVIEW_INTERVAL).unix_nanos(), Relaxed);
        }
        let weight = system.weight();
        if !system.lease.resize(weight) {
            counters.evicted(&limits::SERVER_HEALTH);
            state.systems.remove(&id);
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        Some(Time::from_unix_nanos(self.next_review.load(Relaxed))).filter(|due| *due != Time::MAX)
    }

    pub fn review(&self, now: Time) -> Vec<ServerEvent> {
        let mut state = self.state.lock();
        let events = state.review(now, |system| system.recovery(now, false));
        let next = if state.watched.is_empty() { Time::MAX } else { now + REVIEW_INTERVAL };
        self.next_review.store(next.unix_nanos(), Relaxed);
        self.is_troubled.store(!state.troubled.is_empty(), Relaxed);
        events
    }

    /// No sign is to come, so no symptom need wait for one.
    pub fn stop_waiting(&self, now: Time) -> Vec<ServerEvent> {
        let mut state = self.state.lock();
        state.has_input_ended = true;
        state.review(now, |_| None)
    }

    /// The last symptoms are in.
    pub fn finish(&self, now: Time) -> Vec<ServerEvent> {
        self.state.lock().review(now, |system| system.recovery(now, true))
    }

    /// The latest incidents, oldest first.
    pub fn reports(&self) -> Vec<Report> {
        let state = self.state.lock();
        let open = state.troubled.iter().rev().filter_map(|id| state.systems.get(id)?.report());
        let mut reports =
            Vec::from_iter(state.reports.iter().cloned().chain(open.take(MOST_REPORTS)));
        reports.sort_by_key(|report| report.incident);
        reports
    }
}

impl State {
    /// The system of a lone server that has gone from this address. One that is named after its pod comes back under another name.
    fn replaced_by(&self, id: SystemId, client: &Client) -> Option<SystemId> {
        let earlier =
            self.system_at(client.server_address).filter(|_| self.systems.get(&id).is_none())?;
        let system = self
            .systems
            .get(&earlier)
            .filter(|it| !it.is_clustered() && client.server.cluster.is_none())?;
        system
            .nodes
            .iter()
            .any(|node| node.away.is_some() || node.hangup.is_some())
            .then_some(earlier)
    }

    fn system_at(&self, address: SocketAddr) -> Option<SystemId> {
        self.by_address.get(&address).map(|&id| self.aliases.current(id))
    }

    fn review(
        &mut self,
        now: Time,
        conclude: impl Fn(&mut System) -> Option<Report>,
    ) -> Vec<ServerEvent> {
        let Self { systems, watched, troubled, last_incident, reports, .. } = self;
        let mut events = Vec::new();
        watched.retain(|&id| {
            troubled.remove(&id);
            let Some(system) = systems.touch(now, &id) else { return false };
            Review { now, id, system, last_incident, events: &mut events }.faults();
            let over = conclude(system);
            let ended = over.as_ref().and_then(|report| report.ended);
            let absorbed = system.absorbed.extract_if(.., |_| ended.is_some());
            let absorbed =
                absorbed.map(|it| Report { ended, away: Vec::new(), failing: Vec::new(), ..it });
            for report in absorbed.chain(over) {
                let (incident, at) = (report.incident, ended.unwrap_or(now));
                events.push(ServerEvent {
                    incident,
                    at,
                    change: Change::Recovered(report.clone()),
                });
                reports.push_back(report);
            }
            troubled.extend(system.incident.as_ref().map(|_| id));
            let longer = if system.incident.is_some() { GIVEN_UP } else { Duration::ZERO };
            now - system.last_sign < WATCHED_FOR + longer
        });
        troubled.retain(|id| systems.get(id).is_some());
        reports.drain(..reports.len().saturating_sub(MOST_REPORTS));
        events
    }
}
