//! A connection is analysed if there is memory for that when it opens, and otherwise only counted.

use std::sync::Arc;
use std::time::Duration;

use super::connection::AnalysedConnection;
use super::engine::Engine;
use super::input::{Input, Opened};
use crate::memory::{Lease, limits};
use crate::time::Time;

/// Its state, and what no table pays for: both handshakes, its line in the roster, a few subjects.
const WEIGHT: usize = size_of::<AnalysedConnection>() + 1536;

pub struct Connection {
    admitted: Option<Box<Admitted>>,
    engine: Arc<Engine>,
}

struct Admitted {
    analysis: AnalysedConnection,
    _lease: Lease,
}

impl Connection {
    pub(super) fn new(
        now: Time,
        opened: Opened,
        instance: Option<Arc<str>>,
        engine: Arc<Engine>,
    ) -> Self {
        let counters = &engine.resources.counters;
        let mut lease = counters.lease(&limits::CONNECTIONS);
        let fits = lease.resize(WEIGHT);
        counters.update(|totals| {
            totals.connections += 1;
            totals.open_connections += 1;
            totals.joined_midway += u64::from(!opened.from_start);
            totals.unanalysed_connections += u64::from(!fits);
        });
        if !fits {
            counters.evicted(&limits::CONNECTIONS);
            return Self { admitted: None, engine };
        }
        let analysis = AnalysedConnection::new(now, opened, instance, Arc::clone(&engine));
        Self { admitted: Some(Box::new(Admitted { analysis, _lease: lease })), engine }
    }

    #[inline]
    pub fn feed(&mut self, now: Time, input: Input<'_>) {
        if let Some(admitted) = &mut self.admitted {
            admitted.analysis.feed(now, input);
        }
    }

    /// The proxy took this long to pass on one read.
    pub fn forwarded(&self, took: Duration) {
        if let Some(admitted) = &self.admitted {
            admitted.analysis.forwarded(took);
        }
    }

    /// When it next wants [`Input::Tick`].
    pub fn deadline(&self) -> Option<Time> {
        self.admitted.as_ref()?.analysis.deadline()
    }

    /// Nothing more will be seen of it.
    pub fn finish(self, now: Time) {
        if let Some(admitted) = self.admitted {
            admitted.analysis.finish(now);
        }
        self.engine.resources.counters.update(|totals| totals.open_connections -= 1);
    }
}
