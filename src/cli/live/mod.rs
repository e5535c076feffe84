//! The wiring of a live run: sockets to the analyzer, and the analyzer to its outputs.

mod observer;
mod reload;
mod snapshots;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use self::observer::{Mirrors, Observer};
use self::reload::Reloader;
use super::capture_flags::{CaptureFlags, dump_on_request};
use super::closing;
use super::console::Console;
use super::lookup_flags::LookupFlags;
use super::relay_flags::RelayFlags;
use super::report_flags::ReportFlags;
use super::summary_flags::SummaryFile;
use super::trace::TraceFlags;
use super::web_flags::{self, WebFlags};
use crate::analyzer::{Analyzer, Premises, Settings, Totals};
use crate::lookup;
use crate::proxy::{Clock, Proxy, Route};
use crate::report::web::Source;
use crate::report::{Format, Reporter, Tally};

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
    pub reloader: Reloader,
    observer: Observer,
    reporter: Arc<Reporter>,
    lookups: lookup::Service,
    clock: Clock,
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
        let dump_requests = signal(SignalKind::user_defined1())?;
        if flags.report.format == Format::Json {
            flags.report.instance.get_or_insert_with(host_name);
        }
        flags.capture.set_aside_in(&mut flags.report.view.memory);
        let (settings, mut reporter) = flags.report.load(console.out.clone())?;
        let (lookups, queue) = lookup::Service::new(flags.lookup.targets()?);
        let premises = Premises { one_upstream_list: true, ..settings.premises };
        let settings = Settings { lookups: queue, premises, ..settings };
        let mut config = flags.relay.config(default_listen)?;
        config.drain = config.drain.max(least_drain);
        let (memory, relay_weight) = (settings.memory.clone(), config.connection_weight());
        let proxy = Proxy::bind(config).await?;
        let summary = flags.report.summary.open()?;
        let clock = Clock::start();

        let recorder = flags.capture.start(clock, &flags.report.view.memory, &memory)?;
        if let Some(recorder) = recorder.clone() {
            reporter.annotate_with(move |diagnosis| recorder.diagnosed(diagnosis));
        }
        let tracer = flags.trace.start(flags.report.format, &memory, console)?;
        let history = flags.web.is_set().then(|| reporter.keep_history());
        let reporter = Arc::new(reporter);
        let analyzer = Analyzer::new(settings, reporter.clone());
        let observer =
            Observer { analyzer, mirrors: Mirrors { recorder, tracer }, memory, relay_weight };
        if let Some(history) = history {
            let snapshot = snapshots::of(
                &proxy,
                observer.clone(),
                reporter.clone(),
                &lookups,
                console.clone(),
            );
            let source = Source {
                origin: flags.report.instance.unwrap_or_else(host_name),
                listen: proxy.routes().first().map(|route| route.listen),
                history,
                snapshot: Box::new(snapshot),
                analyzer: observer.analyzer.clone(),
                notices: web_flags::notices(None),
            };
            flags.web.start(source, console)?;
        }
        proxy.routes().iter().for_each(|route| announce(route, console));
        let reloader = Reloader {
            file: flags.report.config,
            ignores: flags.report.ignore,
            analyzer: observer.analyzer.clone(),
            reporter: reporter.clone(),
        };
        Ok(Self { proxy, reloader, observer, reporter, lookups, clock, dump_requests, summary })
    }

    /// Forwards until `stop`, then settles the open findings and prints the summary.
    pub async fn serve(
        self,
        stop: CancellationToken,
        console: &Console,
    ) -> anyhow::Result<(Totals, Tally)> {
        let Self { proxy, observer, reporter, lookups, clock, dump_requests, summary, .. } = self;
        let Observer { analyzer, mirrors, .. } = observer.clone();
        let backlog = Arc::clone(&lookups.backlog);
        let mut looking_up = Box::pin(lookups.serve(&analyzer, || clock.now()));
        tokio::select! {
            () = proxy.serve(observer, clock, stop) => {}
            () = every(TICK, async || {
                // This task also accepts connections, which a backlog must not hold up.
                let now = clock.now();
                while analyzer.step(now) {
                    tokio::task::yield_now().await;
                }
                reporter.tick(clock.now());
            }) => {}
            () = &mut looking_up => {}
            () = console.report_losses() => {}
            () = dump_on_request(dump_requests, mirrors.recorder.as_ref()) => {}
        }
        // A command often ends on the very error that is being looked up.
        let ended = clock.now();
        tokio::select! {
            () = backlog.cleared() => {}
            () = &mut looking_up => {}
        }
        analyzer.finish(ended);
        let (stats, tally) = (backlog.added_to(analyzer.stats()), reporter.finish());
        mirrors.finish();
        console.flush();
        closing::summarise(None, &stats, &analyzer.unconfigured(), &tally, console);
        summary.write(&stats, &tally)?;
        Ok((stats.totals, tally))
    }
}

fn announce(route: &Route, console: &Console) {
    let protocol = route.protocol.to_string().to_lowercase();
    let upstreams: Vec<_> = route.upstreams.iter().map(ToString::to_string).collect();
    let (listen, upstreams) = (route.listen, upstreams.join(", "));
    console.err.send(&format!("{protocol}: listening on {listen}, forwarding to {upstreams}\n"));
}

async fn every(period: Duration, mut act: impl AsyncFnMut()) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        act().await;
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
