//! The analyzer of a live run and all that takes its output, for a proxy or a collector alike.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::observer::Mirrors;
use super::reload::Reloader;
use crate::analyzer::{Analyzer, Premises, Settings, Sink, Totals};
use crate::capture::{EarlierCapture, Recorder};
use crate::cli::capture_flags::{CaptureFlags, dump_on_request};
use crate::cli::closing;
use crate::cli::console::Console;
use crate::cli::lookup_flags::LookupFlags;
use crate::cli::report_flags::ReportFlags;
use crate::cli::summary_flags::SummaryFile;
use crate::cli::trace::TraceFlags;
use crate::cli::web_flags::WebFlags;
use crate::collect::{Progress, Withheld};
use crate::lookup;
use crate::memory::Memory;
use crate::proxy::Clock;
use crate::report::metrics::{Losses, Snapshot};
use crate::report::web::{History, Source};
use crate::report::{Format, Reporter};
use crate::time::Time;

const PART_OF_THE_VIEW: &str =
    "faults between clients of different proxies show only at the collector";

#[derive(clap::Args)]
pub struct OutputFlags {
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

/// Where the analyzer's inputs come from.
#[derive(Clone)]
pub enum Origin {
    Proxy(Clock),
    Collector(Progress, Arc<Withheld>),
}

pub struct Outputs {
    pub analyzer: Analyzer,
    pub reporter: Arc<Reporter>,
    pub mirrors: Mirrors,
    pub memory: Memory,
    pub reloader: Reloader,
    pub instance: String,
    origin: Origin,
    lookups: lookup::Service,
    page: Option<(WebFlags, Arc<History>)>,
    dump_requests: Signal,
    summary: SummaryFile,
    earlier_capture: EarlierCapture,
}

impl Origin {
    /// The time of the inputs. A collector's is behind the time of day.
    fn now(&self) -> Time {
        match self {
            Self::Proxy(clock) => clock.now(),
            Self::Collector(progress, _) => progress.time(),
        }
    }

    fn progress(&self) -> Option<&Progress> {
        if let Self::Collector(progress, _) = self { Some(progress) } else { None }
    }

    fn notices(&self) -> Vec<String> {
        self.progress().map(Progress::notices).unwrap_or_default()
    }
}

impl Outputs {
    pub fn start(flags: OutputFlags, origin: Origin, console: &Console) -> anyhow::Result<Self> {
        let OutputFlags { mut report, capture, lookup, trace, web } = flags;
        let dump_requests = signal(SignalKind::user_defined1())?;
        if report.format == Format::Json {
            report.instance.get_or_insert_with(host_name);
        }
        capture.set_aside_in(&mut report.view.memory);
        let (settings, mut reporter) = report.load(console.out.clone())?;
        let (lookups, queue) = lookup::Service::new(lookup.targets()?);
        let one_upstream_list = matches!(origin, Origin::Proxy(_));
        let premises = Premises { one_upstream_list, ..settings.premises };
        let settings = Settings { lookups: queue, premises, ..settings };
        let memory = settings.memory.clone();

        let summary = report.summary.open()?;
        let clock = origin.clone();
        let (recorder, earlier_capture) =
            capture.start(move || clock.now(), &report.view.memory, &memory)?;
        if let Some(recorder) = recorder.clone() {
            reporter.annotate_with(move |diagnosis| recorder.diagnosed(diagnosis));
        }
        let tracer = trace.start(report.format, &settings, console)?;
        let page = web.is_set().then(|| (web, reporter.keep_history()));
        let reporter = Arc::new(reporter);
        let sink: Arc<dyn Sink> = match &origin {
            Origin::Proxy(_) => reporter.clone(),
            Origin::Collector(_, withheld) => withheld.clone(),
        };
        let analyzer = Analyzer::new(settings, sink);
        Ok(Self {
            reloader: Reloader {
                file: report.config,
                ignores: report.ignore,
                analyzer: analyzer.clone(),
                reporter: reporter.clone(),
            },
            mirrors: Mirrors { recorder, tracer, reporting: None },
            instance: report.instance.unwrap_or_else(host_name),
            analyzer,
            reporter,
            memory,
            origin,
            lookups,
            page,
            dump_requests,
            summary,
            earlier_capture,
        })
    }

    /// Serves the page and the metrics, if they were asked for. `losses` gives those of forwarding.
    pub fn show(
        &mut self,
        listen: Option<SocketAddr>,
        losses: impl Fn() -> Losses + Send + Sync + 'static,
        console: &Console,
    ) -> anyhow::Result<()> {
        let Some((web, history)) = self.page.take() else { return Ok(()) };
        let (origin, reporter) = (self.origin.clone(), self.reporter.clone());
        let source = Source {
            origin: self.instance.clone(),
            listen,
            history,
            history_with_held: Box::new(move || reporter.history_with_held()),
            snapshot: Box::new(self.snapshots(losses, console.clone())),
            analyzer: self.analyzer.clone(),
            notices: Box::new(move |totals| {
                origin.notices().into_iter().chain(closing::blind_spots(totals, 0)).collect()
            }),
        };
        web.start(source, console)
    }

    /// Each call reads the figures so far.
    fn snapshots<L: Fn() -> Losses>(
        &self,
        losses: L,
        console: Console,
    ) -> impl Fn() -> Snapshot + use<L> {
        let (analyzer, reporter) = (self.analyzer.clone(), self.reporter.clone());
        let (backlog, recorder) = (self.lookups.backlog.clone(), self.mirrors.recorder.clone());
        let progress = self.origin.progress().cloned();
        move || {
            let is_resuming = progress.as_ref().is_some_and(Progress::is_resuming);
            let mut stats = backlog.added_to(analyzer.stats());
            if is_resuming {
                stats.totals = Totals::default();
            }
            let losses = Losses {
                dropped_reports: console.out.dropped(),
                dropped_log_lines: console.err.dropped(),
                dropped_capture_bytes: recorder.as_ref().map_or(0, Recorder::dropped_bytes),
                ..losses()
            };
            let collection = progress.as_ref().map(Progress::figures);
            Snapshot {
                stats,
                tally: reporter.tally(),
                by_object: reporter.by_object(),
                losses,
                collection,
            }
        }
    }

    /// Serves until the `inputs` end, then settles the open findings and prints the summary.
    pub async fn serve(
        self,
        inputs: impl Future<Output = ()>,
        console: &Console,
    ) -> anyhow::Result<Totals> {
        self.earlier_capture.discard();
        let Self { analyzer, reporter, mirrors, origin, lookups, dump_requests, summary, .. } =
            self;
        let (backlog, clock) = (Arc::clone(&lookups.backlog), origin.clone());
        let mut looking_up = Box::pin(lookups.serve(&analyzer, move || clock.now()));
        tokio::select! {
            () = inputs => {}
            () = &mut looking_up => {}
            () = console.report_losses() => {}
            () = dump_on_request(dump_requests, mirrors.recorder.as_ref()) => {}
        }

        // A command often ends on the very error that is being looked up.
        let ended = origin.now();
        tokio::select! {
            () = backlog.cleared() => {}
            () = &mut looking_up => {}
        }
        analyzer.finish(ended);
        let (stats, tally) = (backlog.added_to(analyzer.stats()), reporter.finish());
        let mut unseen = origin.notices();
        unseen.extend(mirrors.reporting.as_ref().map(|_| PART_OF_THE_VIEW.into()));
        mirrors.finish();
        console.flush();
        let unconfigured = analyzer.unconfigured();
        closing::summarise(None, &unseen, &stats, &unconfigured, &tally, console);
        summary.write(&stats, &tally)?;
        Ok(stats.totals)
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
