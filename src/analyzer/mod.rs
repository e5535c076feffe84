//! Drives the parsers, the trackers and the rules. It owns no socket and no clock,
//! so a live run and a recording of it give the same diagnoses.

mod admission;
mod connection;
mod diagnosis;
mod engine;
mod flows;
mod grounds;
#[cfg(test)]
mod hostile;
mod input;
mod mask;
mod output;
mod repeats;
mod replay;
mod schedule;
#[cfg(test)]
pub mod simulation;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

pub use self::admission::Connection;
pub use self::diagnosis::Diagnosis;
use self::engine::Engine;
pub use self::engine::LOOKUP_PATIENCE;
pub use self::flows::{
    AccountFlows, ConsumerFlow, FlowMap, FlowSelection, StreamFlow, SubjectFlow, Unconfigured,
};
pub use self::input::{Aside, Input, NO_CONNECTION, Opened, Record, Step};
pub use self::mask::mask_finding;
use self::mask::{mask_consumers, mask_figures, mask_incident};
pub use self::output::{Lookups, Sink};
pub use self::replay::Replay;
use crate::memory::{Memory, limits};
pub use crate::rules::finding::{Confidence, Figure, Finding, Severity};
pub use crate::rules::incident::IncidentSummary;
use crate::rules::incident::summarise;
use crate::time::Time;
pub use crate::track::account::placement::Premises;
pub use crate::track::base::client::{AccountNames, Client, ConnectionId};
use crate::track::base::counters::Counters;
pub use crate::track::base::counters::Totals;
pub use crate::track::base::dial::{Attempt, DialFailure, DialOutcome, FailedDial};
pub use crate::track::base::ending::Ending;
pub use crate::track::base::listed::{ListedConnection, ListedSubscription};
pub use crate::track::base::lookup::{Lookup, LookupRequest};
pub use crate::track::base::roster::Clients;
pub use crate::track::base::thresholds::Thresholds;
pub use crate::track::configs::SuppliedConfigs;
pub use crate::track::deliveries::stats::{ConsumerStats, Consumers};
use crate::track::event::Event;
pub use crate::track::interest::flows::Party;
pub use crate::track::latency::figures::{Figures, Kind, OVERFLOW, Series};
use crate::track::latency::series::Latencies;
use crate::track::resources::Resources;
use crate::track::stories::book::{Book, Following};
pub use crate::wire::Side;

#[derive(Default)]
pub struct Settings {
    pub thresholds: Thresholds,
    pub account_names: Arc<AccountNames>,
    /// Configurations that the traffic may lack.
    pub given: SuppliedConfigs,
    pub lookups: Option<Arc<dyn Lookups>>,
    /// How much of the start the latency figures leave out.
    pub warm_up: Duration,
    pub premises: Premises,
    pub following: Option<Following>,
    pub memory: Memory,
}

#[derive(Debug, Default, Serialize)]
pub struct Stats {
    pub totals: Totals,
    pub latency: Figures,
    pub clients: Clients,
    pub consumers: Consumers,
    /// The latest, oldest first.
    pub incidents: Vec<IncidentSummary>,
}

/// Cheap to clone; clones share their state.
#[derive(Clone)]
pub struct Analyzer(Arc<Engine>);

impl Analyzer {
    pub fn new(settings: Settings, sink: Arc<dyn Sink>) -> Self {
        crate::catalog::load();
        let latencies = Latencies::new(settings.warm_up, &settings.memory);
        let resources =
            Resources { latencies, ..Resources::new(settings.thresholds, settings.memory) };
        resources.account_names.store(settings.account_names);

        let mut engine = Engine::new(
            resources,
            settings.premises,
            settings.given,
            crate::rules::all().collect(),
            sink,
            settings.lookups,
        );
        engine.book = settings.following.map(|following| {
            let lease = engine.resources.counters.lease(&limits::STORIES);
            Arc::new(Mutex::new(Book::new(following, Arc::clone(&engine.accounts), lease)))
        });
        Self(Arc::new(engine))
    }

    /// Applies from now on, also to open connections. A wait that has begun may still end by the old ones.
    pub fn set_thresholds(&self, thresholds: Thresholds) {
        self.0.resources.thresholds.store(Arc::new(thresholds));
    }

    /// Applies to all diagnoses from now on, and elsewhere to new connections.
    pub fn set_account_names(&self, names: Arc<AccountNames>) {
        self.0.resources.account_names.store(names);
    }

    /// The records of the messages that the settings chose to follow.
    pub fn book(&self) -> Option<Arc<Mutex<Book>>> {
        self.0.book.clone()
    }

    pub fn open(&self, now: Time, opened: Opened) -> Connection {
        Connection::new(now, opened, None, Arc::clone(&self.0))
    }

    pub fn counters(&self) -> &Counters {
        &self.0.resources.counters
    }

    /// Leaves earlier times out of the latencies. Call it before the first input.
    pub fn measure_from(&self, time: Time) {
        self.0.resources.latencies.start_at(time);
    }

    pub fn aside(&self, now: Time, aside: &Aside) {
        let Engine { recalled, accounts, resources, .. } = &*self.0;
        match aside {
            Aside::FailedDial(dial) => self.dial_failed(now, dial),
            Aside::LookedUp(looked_up) => recalled.lock().add(now, looked_up, &resources.counters),
            Aside::Described(description) if recalled.lock().has_room_for(description) => accounts
                .supply(|supplied| {
                    if description.add_to(supplied).is_err() {
                        resources.counters.skipped("api_reply");
                    }
                }),
            Aside::Described(_) => resources.counters.evicted(&limits::RECORDED_LOOKUPS),
        }
    }

    pub fn dial_failed(&self, now: Time, dial: &FailedDial) {
        let Resources { reachability, servers, counters, .. } = &*self.0.resources;
        let addresses = dial.attempts.iter().filter_map(|attempt| attempt.address);
        addresses.for_each(|address| servers.dial_failed((now, counters), address));
        let begun = reachability.failed(now, dial, counters);
        self.0.judge_apart(now, begun.into_iter().map(Event::Unreachable).collect());
    }

    /// When [`tick`](Self::tick) next has work. Each [`Connection`] has a deadline of its own.
    pub fn deadline(&self) -> Option<Time> {
        self.0.deadline()
    }

    /// Does all the work that is due.
    pub fn tick(&self, now: Time) {
        while self.step(now) {}
    }

    /// Does a bounded part of the work that is due, and says whether there was any.
    pub fn step(&self, now: Time) -> bool {
        self.0.step(now)
    }

    pub fn answer(&self, now: Time, request_id: u64, lookup: Lookup) {
        self.0.answer(now, request_id, lookup);
    }

    /// Settles every open finding. Finish the connections first.
    pub fn finish(&self, now: Time) {
        self.0.finish(now);
    }

    pub fn flows(&self, selection: &FlowSelection) -> FlowMap {
        flows::survey(&self.0.accounts.all(), selection)
    }

    /// Whether any was published or delivered, as none is in a port check or a handshake.
    pub fn has_seen_a_message(&self) -> bool {
        self.0.has_seen_a_message.load(Relaxed)
    }

    /// What had traffic and no known configuration, so that some rules could not judge it.
    pub fn unconfigured(&self) -> Unconfigured {
        let mut found = Unconfigured::default();
        self.0.accounts.all().iter().for_each(|account| found.add(&account.lock().streams));
        found
    }

    pub fn stats(&self) -> Stats {
        let totals = self.0.resources.counters.totals();
        let mut consumers = Consumers::default();
        for account in self.0.accounts.all() {
            account.lock().deliveries.list_in(&mut consumers);
        }
        Stats {
            incidents: self
                .0
                .resources
                .servers
                .reports()
                .iter()
                .map(summarise)
                .map(mask_incident)
                .collect(),
            consumers: mask_consumers(consumers),
            clients: self.0.roster.list(),
            latency: mask_figures(self.0.resources.latencies.figures(&totals)),
            totals,
        }
    }
}
