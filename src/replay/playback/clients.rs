//! The connections of the replay's clients.
//!
//! All that they send and get is written down, as a capture of them would show it.

use std::collections::VecDeque;

use ahash::AHashMap;
use anyhow::{Context, Result};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, timeout_at};

use super::clock::Clock;
use super::link::{Arrival, Link, Pongs};
use super::login::Access;
use crate::analyzer::{Ending, Side};
use crate::replay::script::{Event, Lane, Op, Protocol, Script, StepId};
use crate::replay::setup::Plan;

pub struct Clients<'a> {
    plan: &'a Plan,
    access: &'a Access,
    clients: AHashMap<Lane, Client>,
    arrivals: UnboundedReceiver<Arrival>,
    sender: UnboundedSender<Arrival>,
    pub transcript: Script,
}

struct Client {
    link: Link,
    /// For each PING that awaits its PONG, whether the script has it.
    pings: VecDeque<bool>,
    is_greeted: bool,
    /// It has sent its FIN.
    is_closing: bool,
}

impl<'a> Clients<'a> {
    pub fn new(plan: &'a Plan, access: &'a Access) -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        let mut transcript = Script::default();
        transcript.connections.clone_from(&plan.script.connections);
        Self { plan, access, clients: AHashMap::new(), arrivals, sender, transcript }
    }

    pub fn is_connected(&self, lane: Lane) -> bool {
        self.clients.contains_key(&lane)
    }

    /// One that is older than the capture logs in and subscribes unseen, as it did then.
    pub async fn connect(&mut self, lane: Lane, clock: &Clock) -> Result<()> {
        let (connection, role) = (self.plan.script.connections[lane], &self.plan.roles[lane]);
        let address = match connection.protocol {
            Protocol::Nats => Some(self.access.nats),
            Protocol::Mqtt => self.access.mqtt.filter(|_| connection.opened.from_start),
            Protocol::Unknown => None,
        };
        let Some(address) = address else { return Ok(()) };
        self.transcript.push(clock.time_of(Instant::now()), lane, Event::Opened);
        let link = Link::open(address, lane, Pongs::ByOwner, self.sender.clone()).await;
        let link = link.with_context(|| format!("cannot connect to {address}"))?;
        if role.needs_login {
            link.send(self.access.connect(role.account, &serde_json::Value::Null));
        }
        role.subscriptions.iter().for_each(|subscribe| link.send(subscribe.clone()));
        self.clients.insert(
            lane,
            Client { link, pings: VecDeque::new(), is_greeted: false, is_closing: false },
        );
        Ok(())
    }

    /// Returns its place in the transcript, unless the connection is closed.
    pub fn send(&mut self, lane: Lane, op: Op, clock: &Clock) -> Option<StepId> {
        let client = self.clients.get_mut(&lane).filter(|client| !client.is_closing)?;
        if op == Op::Ping {
            client.pings.push_back(true);
        }
        let sent =
            self.transcript.push(clock.time_of(Instant::now()), lane, Event::Sent(op.clone()));
        client.link.send(op);
        Some(sent)
    }

    /// Sends a PING that is left out of the transcript, as is its PONG.
    pub fn flush(&mut self, lane: Lane) {
        if let Some(client) = self.clients.get_mut(&lane).filter(|client| !client.is_closing) {
            client.pings.push_back(false);
            client.link.send(Op::Ping);
        }
    }

    pub fn is_flushing(&self, lane: Lane) -> bool {
        self.clients.get(&lane).is_some_and(|client| client.pings.contains(&false))
    }

    pub fn awaits_pong(&self, lane: Lane) -> bool {
        self.clients.get(&lane).is_some_and(|client| client.pings.contains(&true))
    }

    pub fn awaits_greeting(&self, lane: Lane) -> bool {
        self.clients.get(&lane).is_some_and(|client| !client.is_greeted)
    }

    pub fn close(&mut self, lane: Lane, how: Ending, clock: &Clock) {
        let Some(client) = self.clients.get_mut(&lane) else { return };
        client.is_closing = true;
        client.link.shut_down();
        if how == Ending::Reset {
            self.clients.remove(&lane);
        }
        let event = Event::Closed { by: Side::Client, how };
        self.transcript.push(clock.time_of(Instant::now()), lane, event);
    }

    pub fn arrived(&mut self) -> Option<Arrival> {
        self.arrivals.try_recv().ok()
    }

    pub async fn next_arrival(&mut self, deadline: Instant) -> Option<Arrival> {
        timeout_at(deadline, self.arrivals.recv()).await.ok().flatten()
    }

    /// What an arrival is to its client. `None` if that knows nothing of it.
    pub fn event_of(&mut self, lane: Lane, what: Result<Op, Ending>) -> Option<Event> {
        let client = self.clients.get_mut(&lane)?;
        client.is_greeted = true;
        match what {
            Ok(Op::Pong) if client.pings.pop_front() == Some(false) => None,
            Ok(Op::Info(_)) if self.plan.roles[lane].needs_login => None,
            Ok(op) => Some(Event::Received(op)),
            Err(how) => {
                self.clients.remove(&lane);
                Some(Event::Closed { by: Side::Server, how })
            }
        }
    }
}
