//! Where merged records become the inputs of the analyzer, and of whatever keeps a copy.

use std::sync::Arc;

use super::progress::Counts;
use crate::analyzer::{Analyzer, ConnectionId, Input, Opened, Record, Replay, Side, Step};
use crate::memory::Limit;
use crate::time::Time;

/// Takes a copy of each input, for a capture or a trace.
pub type Mirror = Box<dyn Fn(Record<'_>)>;

pub struct Feed {
    pub analyzer: Analyzer,
    pub counts: Counts,
    pub latest_input: Time,
    replay: Replay,
    mirror: Mirror,
    last_id: ConnectionId,
}

impl Feed {
    pub fn new(analyzer: Analyzer, mirror: Mirror) -> Self {
        let replay = Replay::new(analyzer.clone());
        Self {
            analyzer,
            counts: Counts::default(),
            latest_input: Time::MIN,
            replay,
            mirror,
            last_id: 0,
        }
    }

    pub fn now(&self) -> Time {
        self.replay.now()
    }

    pub fn advance(&mut self, until: Time) {
        self.replay.advance(until);
    }

    /// Each proxy numbers its own connections from 1.
    pub fn new_id(&mut self) -> ConnectionId {
        self.last_id += 1;
        self.last_id
    }

    pub fn open(&mut self, time: Time, opened: Opened, instance: &Arc<str>) {
        self.advance(time);
        self.mirror(opened.id, Step::Open(opened));
        self.replay.open(self.now(), opened, Some(Arc::clone(instance)));
    }

    pub fn input(&mut self, time: Time, id: ConnectionId, input: Input<'_>) {
        self.step(time, id, Step::Input(input));
    }

    pub fn gap(&mut self, time: Time, id: ConnectionId) {
        for from in [Side::Client, Side::Server] {
            self.input(time, id, Input::Gap { from, length: None });
        }
    }

    /// Brings a connection into view that opened earlier, with its preamble.
    pub fn join<'a>(
        &mut self,
        time: Time,
        (since, opened): (Time, Opened),
        instance: &Arc<str>,
        preamble: impl Iterator<Item = (Time, Input<'a>)>,
    ) {
        self.advance(time);
        self.mirror(opened.id, Step::Open(opened));
        self.replay.open(since, opened, Some(Arc::clone(instance)));
        self.replay.recall(since, opened.id, Input::WentDark { since: Time::MIN });
        self.recall(opened.id, preamble);
        self.input(time, opened.id, Input::CameBack);
    }

    /// Operations keep their own times, or old subscriptions would seem to be made just now.
    pub fn recall<'a>(
        &mut self,
        id: ConnectionId,
        operations: impl Iterator<Item = (Time, Input<'a>)>,
    ) {
        for (time, input) in operations {
            self.mirror(id, Step::Input(input));
            self.replay.recall(time, id, input);
        }
        // The next record may begin in the middle of a message.
        self.gap(self.now(), id);
    }

    pub fn finish_connection(&mut self, time: Time, id: ConnectionId) {
        self.step(time, id, Step::Finish);
    }

    pub fn evicted(&self, limit: &Limit) {
        self.analyzer.counters().evicted(limit);
    }

    /// Settles every open finding.
    pub fn finish(self) {
        let end = self.now();
        self.replay.finish(end);
    }

    fn step(&mut self, time: Time, connection: ConnectionId, step: Step<'_>) {
        let time = time.max(self.now());
        self.latest_input = time;
        (self.mirror)(Record { time, connection, step });
        self.replay.feed(Record { time, connection, step });
    }

    fn mirror(&self, connection: ConnectionId, step: Step<'_>) {
        (self.mirror)(Record { time: self.now(), connection, step });
    }
}
