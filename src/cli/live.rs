//! The wiring of a live run: sockets to the analyzer, and the analyzer to its outputs.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use super::capture_flags::{CaptureFlags, dump_on_request};
use super::closing;
use super::console::Console;
use super::lookup_flags::LookupFlags;
use super::relay_flags::RelayFlags;
use super::report_flags::ReportFlags;
use super::summary_flags::SummaryFile;
use super::trace::TraceFlags;
use super::web_flags::{self, WebFlags};
use crate::analyzer::{
    Analyzer, Connection, ConnectionId, Diagnosis, Input, Opened, Record, Settings, Sink, Step,
    Totals,
};
use crate::capture::Recorder;
use crate::lookup;
use crate::proxy::{self, Clock, Proxy};
use crate::report::metrics::{Losses, Snapshot};
use crate::report::web::Source;
use crate::report::{Format, Reporter, Tally};
use crate::time::Time;
use crate::trace::LiveTracer;

const TICK: Duration = Duration::from_millis(25);

/// The flags that `proxy` and `run` share.
#[derive(clap::Args)]
pub struct LiveFlags {
    #[command(flatten)]
    relay: RelayFlags,
    #[command(flatten)]
    pub report: ReportFlags,
    #[command(flatten)]
    capture: CaptureFlags,
    #[command(flatten)]
    lookup: LookupFlags,
    #[command(flatten)]
    trace: TraceFlags,
    #[command(flatten)]
    web: WebFlags,
}

/// A proxy whose ports are bound.
pub struct Live {
    pub proxy: Proxy,
    analyzer: Analyzer,
    lookups: lookup::Service,
    outputs: Arc<Outputs>,
    clock: Clock,
    recorder: Option<Recorder>,
    tracer: Option<LiveTracer>,
    dump_requests: Signal,
    summary: SummaryFile,
}

impl Live {
    pub async fn start(
        mut flags: LiveFlags,
        default_listen: SocketAddr,
        least_drain: Duration,
        console: &Console,
    ) -> anyhow::Result<Self> {
        if flags.report.format == Format::Json {
            flags.report.instance.get_or_insert_with(host_name);
        }
        let (settings, mut reporter) = flags.report.load(console.out.clone())?;
        let (lookups, queue) = lookup::Service::new(flags.lookup.targets()?);
        let settings = Settings { lookups: queue, ..settings };
        let mut config = flags.relay.config(default_listen)?;
        config.drain = config.drain.max(least_drain);
        let proxy = Proxy::bind(config).await?;
        let summary = flags.report.summary.open()?;
        let clock = Clock::start();
        let dump_requests = signal(SignalKind::user_defined1())?;
        let recorder = flags.capture.start(clock)?;
        if let Some(recorder) = recorder.clone() {
            reporter.annotate_with(move |diagnosis| recorder.diagnosed(diagnosis));
        }
        let tracer = flags.trace.start(flags.report.format, console)?;
        let history = flags.web.is_set().then(|| reporter.keep_history());
        let outputs = Arc::new(Outputs { reporter });
        let analyzer = Analyzer::new(settings, outputs.clone());
        if let Some(history) = history {
            let (analyzer, outputs) = (analyzer.clone(), outputs.clone());
            let losses = losses(&proxy, recorder.clone(), console.clone());
            let source = Source {
                origin: flags.report.instance.unwrap_or_else(host_name),
                listen: proxy.routes().first().map(|route| route.listen),
                history,
                snapshot: Box::new(move || Snapshot {
                    stats: analyzer.stats(),
                    tally: outputs.reporter.tally(),
                    losses: losses(),
                }),
                notices: web_flags::notices(Vec::new()),
            };
            flags.web.start(source, console)?;
        }
        for route in proxy.routes() {
            let protocol = route.protocol.to_string().to_lowercase();
            let upstreams: Vec<_> = route.upstreams.iter().map(ToString::to_string).collect();
            let (listen, upstreams) = (route.listen, upstreams.join(", "));
            console
                .err
                .send(&format!("{protocol}: listening on {listen}, forwarding to {upstreams}\n"));
        }
        Ok(Self {
            proxy,
            analyzer,
            lookups,
            outputs,
            clock,
            recorder,
            tracer,
            dump_requests,
            summary,
        })
    }

    /// Forwards until `stop`, then settles the open findings and prints the summary.
    pub async fn serve(
        self,
        stop: CancellationToken,
        console: &Console,
    ) -> anyhow::Result<(Totals, Tally)> {
        let Self {
            proxy,
            analyzer,
            lookups,
            outputs,
            clock,
            recorder,
            tracer,
            dump_requests,
            summary,
        } = self;
        let observer = Observer {
            analyzer: analyzer.clone(),
            recorder: recorder.clone(),
            tracer: tracer.clone(),
        };
        tokio::select! {
            () = proxy.serve(observer, clock, stop) => {}
            () = every(TICK, || {
                analyzer.tick(clock.now());
                outputs.reporter.tick(clock.now());
            }) => {}
            () = lookups.serve(&analyzer, || clock.now()) => {}
            () = console.report_losses() => {}
            () = dump_on_request(dump_requests, recorder.as_ref()) => {}
        }
        analyzer.finish(clock.now());
        let (stats, tally) = (analyzer.stats(), outputs.reporter.finish());
        recorder.inspect(Recorder::finish);
        tracer.inspect(LiveTracer::finish);
        console.settle();
        closing::summarise(None, &stats, &tally, console);
        summary.write(&stats, &tally)?;
        Ok((stats.totals, tally))
    }
}

/// Where each diagnosis goes. This runs on forwarding threads, so nothing here may wait.
struct Outputs {
    reporter: Reporter,
}

impl Sink for Outputs {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        self.reporter.diagnosis(diagnosis);
    }
}

/// Who is told of each connection.
struct Observer {
    analyzer: Analyzer,
    recorder: Option<Recorder>,
    tracer: Option<LiveTracer>,
}

impl proxy::Observer for Observer {
    type Tap = Tap;

    fn open(&self, now: Time, opened: Opened) -> Tap {
        let tap = Tap {
            id: opened.id,
            analysis: self.analyzer.open(now, opened),
            recorder: self.recorder.clone(),
            tracer: self.tracer.clone(),
        };
        tap.record(now, Step::Open(opened));
        tap
    }
}

/// Who is told what passes on one connection.
struct Tap {
    id: ConnectionId,
    analysis: Connection,
    recorder: Option<Recorder>,
    tracer: Option<LiveTracer>,
}

impl Tap {
    fn record(&self, time: Time, step: Step<'_>) {
        let record = Record { time, connection: self.id, step };
        if let Some(recorder) = &self.recorder {
            recorder.record(record);
        }
        if let Some(tracer) = &self.tracer {
            tracer.record(record);
        }
    }
}

impl proxy::Tap for Tap {
    fn feed(&mut self, now: Time, input: Input<'_>) {
        self.record(now, Step::Input(input));
        self.analysis.feed(now, input);
    }

    fn deadline(&self) -> Option<Time> {
        self.analysis.deadline()
    }

    fn forwarded(&mut self, took: Duration) {
        self.analysis.forwarded(took);
    }

    fn finish(self, now: Time) {
        self.record(now, Step::Finish);
        self.analysis.finish(now);
    }
}

/// Reads what has been turned away or dropped so far.
fn losses(
    proxy: &Proxy,
    recorder: Option<Recorder>,
    console: Console,
) -> impl Fn() -> Losses + use<> {
    let counters = proxy.counters();
    move || Losses {
        refused_connections: counters.refused.load(Relaxed),
        failed_dials: counters.failed_dials.load(Relaxed),
        failed_accepts: counters.failed_accepts.load(Relaxed),
        dropped_reports: console.out.dropped(),
        dropped_log_lines: console.err.dropped(),
        dropped_capture_bytes: recorder.as_ref().map_or(0, Recorder::dropped_bytes),
    }
}

async fn every(period: Duration, mut act: impl FnMut()) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        act();
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
