//! Runs the analyzer on recorded traffic, by the recording's own clock.

use std::collections::BTreeSet;
use std::sync::Arc;

use ahash::AHashMap;

use super::{Analyzer, Connection, ConnectionId, Input, Opened, Record, Step};
use crate::time::{Time, earliest};

pub struct Replay {
    analyzer: Analyzer,
    now: Time,
    connections: AHashMap<ConnectionId, Replayed>,
    ticks: BTreeSet<(Time, ConnectionId)>,
}

struct Replayed {
    connection: Connection,
    next_tick: Option<Time>,
}

impl Replay {
    pub fn new(analyzer: Analyzer) -> Self {
        Self {
            analyzer,
            now: Time::default(),
            connections: AHashMap::new(),
            ticks: BTreeSet::new(),
        }
    }

    pub fn feed(&mut self, record: Record<'_>) {
        self.advance(record.time);
        match record.step {
            Step::Open(opened) => self.open(self.now, opened, None),
            Step::Input(Input::Aside(aside)) => self.analyzer.aside(self.now, aside),
            Step::Input(input) => self.input(record.connection, input),
            Step::Finish => self.finish_connection(record.connection),
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Opens a connection that the proxy `instance` has seen since `time`, which may be past.
    pub fn open(&mut self, time: Time, opened: Opened, instance: Option<Arc<str>>) {
        self.finish_connection(opened.id);
        let connection = Connection::new(time, opened, instance, Arc::clone(&self.analyzer.0));
        self.connections.insert(opened.id, Replayed { connection, next_tick: None });
        // A server that never speaks gives no input.
        self.recall(time, opened.id, Input::Tick);
    }

    /// Feeds an input that has become known only now, at its own time.
    pub fn recall(&mut self, time: Time, id: ConnectionId, input: Input<'_>) {
        let now = self.now;
        self.now = time.min(now);
        self.input(id, input);
        self.now = now;
    }

    /// Lets time pass, giving each tick at the moment it was asked for. The clock never runs backwards.
    pub fn advance(&mut self, until: Time) {
        loop {
            let connection = self.ticks.first().copied();
            let next = earliest([connection.map(|(due, _)| due), self.analyzer.deadline()]);
            let Some(due) = next.filter(|due| *due <= until) else { break };
            self.now = self.now.max(due);
            match connection {
                Some((connection_due, id)) if connection_due == due => {
                    self.unbook(id);
                    self.input(id, Input::Tick);
                }
                _ => self.analyzer.tick(self.now),
            }
        }
        self.now = self.now.max(until);
    }

    /// The input ended at `end`.
    pub fn finish(mut self, end: Time) {
        self.advance(end);
        let mut open: Vec<_> = self.connections.into_iter().collect();
        open.sort_unstable_by_key(|(id, _)| *id);
        for (_, replayed) in open {
            replayed.connection.finish(self.now);
        }
        self.analyzer.finish(self.now);
    }

    fn input(&mut self, id: ConnectionId, input: Input<'_>) {
        let Some(replayed) = self.connections.get_mut(&id) else { return };
        replayed.connection.feed(self.now, input);
        // A deadline that moved later keeps its booking: an early tick is harmless, and rebooking per packet is not free.
        let Some(due) = replayed.connection.deadline() else { return };
        let is_stuck = input == Input::Tick && due <= self.now;
        if !is_stuck && replayed.next_tick.is_none_or(|booked| due < booked) {
            if let Some(booked) = replayed.next_tick.replace(due) {
                self.ticks.remove(&(booked, id));
            }
            self.ticks.insert((due, id));
        }
    }

    fn unbook(&mut self, id: ConnectionId) {
        if let Some(booked) =
            self.connections.get_mut(&id).and_then(|replayed| replayed.next_tick.take())
        {
            self.ticks.remove(&(booked, id));
        }
    }

    fn finish_connection(&mut self, id: ConnectionId) {
        self.unbook(id);
        if let Some(replayed) = self.connections.remove(&id) {
            replayed.connection.finish(self.now);
        }
    }
}
