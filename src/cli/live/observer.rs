//! Hands what the proxy sees to the analyzer, and to whatever keeps a copy.

use std::time::Duration;

use crate::analyzer::{
    Analyzer, Aside, Connection, ConnectionId, FailedDial, Input, NO_CONNECTION, Opened, Record,
    Step,
};
use crate::capture::Recorder;
use crate::collect::Reporting;
use crate::memory::{Lease, Memory, limits};
use crate::proxy;
use crate::time::Time;
use crate::trace::LiveTracer;

/// Opens a [`Tap`] for each connection.
#[derive(Clone)]
pub struct Observer {
    pub analyzer: Analyzer,
    pub mirrors: Mirrors,
    pub memory: Memory,
    /// What forwarding itself takes for a connection.
    pub relay_weight: usize,
}

/// The capture, the trace and the reports to a collector, which each copy the traffic to a thread of their own.
#[derive(Clone)]
pub struct Mirrors {
    pub recorder: Option<Recorder>,
    pub tracer: Option<LiveTracer>,
    pub reporting: Option<Reporting>,
}

/// Passes one connection's traffic to its analysis and to the mirrors.
pub struct Tap {
    connection: ConnectionId,
    analysis: Connection,
    _relay: Lease,
    mirrors: Mirrors,
}

impl Mirrors {
    pub fn record(&self, time: Time, connection: ConnectionId, step: Step<'_>) {
        let record = Record { time, connection, step };
        if let Some(recorder) = &self.recorder {
            recorder.record(record);
        }
        if let Some(tracer) = &self.tracer {
            tracer.record(record);
        }
        if let Some(reporting) = &self.reporting {
            reporting.record(record);
        }
    }

    pub fn finish(self) {
        self.recorder.inspect(Recorder::finish);
        self.tracer.inspect(LiveTracer::finish);
        self.reporting.inspect(Reporting::finish);
    }
}

impl proxy::Observer for Observer {
    type Tap = Tap;

    fn open(&self, now: Time, opened: Opened) -> Tap {
        let _relay = self.memory.overdraw(&limits::CONNECTIONS, self.relay_weight);
        let analysis = self.analyzer.open(now, opened);
        self.mirrors.record(now, opened.id, Step::Open(opened));
        Tap { connection: opened.id, analysis, _relay, mirrors: self.mirrors.clone() }
    }

    fn dial_failed(&self, now: Time, dial: FailedDial) {
        let aside = Aside::FailedDial(dial.clone());
        self.mirrors.record(now, NO_CONNECTION, Step::Input(Input::Aside(&aside)));
        self.analyzer.dial_failed(now, &dial);
    }
}

impl proxy::Tap for Tap {
    fn feed(&mut self, now: Time, input: Input<'_>) {
        self.mirrors.record(now, self.connection, Step::Input(input));
        self.analysis.feed(now, input);
    }

    fn deadline(&self) -> Option<Time> {
        self.analysis.deadline()
    }

    fn forwarded(&mut self, took: Duration) {
        self.analysis.forwarded(took);
    }

    fn finish(self, now: Time) {
        self.mirrors.record(now, self.connection, Step::Finish);
        self.analysis.finish(now);
    }
}
