//! `natsleuth trace`, and the flags that do the same for a live run.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use parking_lot::Mutex;

use super::console::Console;
use super::ignore::subject_pattern;
use super::keylog_flags::KeyLogFlags;
use super::report_flags::ReportFlags;
use super::{closing, offline};
use crate::analyzer::{Analyzer, Diagnosis, Replay, Settings, Sink};
use crate::prose::counted;
use crate::report::{Format, Reporter};
use crate::trace::{LiveTracer, Moment, Options, Related, Selection, Tracer};

const EXAMPLES: &str = "\
Examples:
  natsleuth trace incident.pcap --errors
  natsleuth trace incident.pcap --client checkout --subject 'orders.>' --payloads
  natsleuth trace incident.pcap --stream ORDERS --since 10:00:05 --until +2m
  natsleuth trace incident.pcap --format json | jq 'select(.answers.latency_us > 100000)'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Captures, which are merged by time; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    keylog: KeyLogFlags,
    /// Only subjects that match, and the replies to them
    #[arg(long, value_name = "PATTERN", value_parser = subject_pattern)]
    subject: Option<String>,
    /// Only one client: its name, its address, or `#` and its connection's number
    #[arg(long)]
    client: Option<String>,
    /// Only one stream's API calls, acknowledged publishes, deliveries and acks
    #[arg(long)]
    stream: Option<String>,
    /// From a UTC time (10:00:05, 2026-01-05T10:00:05Z) or a time after the start (+30s)
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Up to such a time
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// Only errors, and the requests that they answer
    #[arg(long, alias = "errors-only")]
    errors: bool,
    /// Show message bodies, with known secrets masked
    #[arg(long)]
    payloads: bool,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn execute(args: Args, console: &Console) -> anyhow::Result<ExitCode> {
    let Args { files, keylog, subject, client, stream, since, until, errors, payloads, report } =
        args;
    let start = Arc::default();
    let selection = Selection { subject, client, stream, since, until, errors_only: errors, start };
    let (settings, reporter) = report.load(console.out.clone())?;
    let summary = report.summary.open()?;
    let sink =
        Arc::new(Selected { selection: selection.clone(), related: Arc::default(), reporter });
    let (memory, account_names) = (settings.memory.clone(), Arc::clone(&settings.account_names));
    let key_log = keylog.load(&report.view.memory, &memory)?;
    let analyzer = Analyzer::new(settings, sink.clone());
    let mut replay = Replay::new(analyzer.clone());
    let out = console.out.clone();
    let related = (!selection.takes_any_subject()).then(|| Arc::clone(&sink.related));
    let options = Options {
        selection,
        related,
        account_names,
        payloads,
        format: report.format,
        memory: memory.clone(),
    };
    let mut tracer = Tracer::new(options, move |line| out.send(line))?;

    let captured = offline::read(&files, key_log, &memory, true, console, |record| {
        sink.selection.start.get_or_init(|| record.time);
        // Diagnoses that fell due come before the operation, and those that it causes come after.
        replay.advance(record.time);
        sink.reporter.tick(record.time);
        tracer.feed(record);
        replay.feed(record);
    })?;
    replay.finish(captured.end());
    let (stats, tally) = (analyzer.stats(), sink.reporter.finish());
    summary.write(&stats, &tally)?;

    closing::summarise_traffic(Some(&captured), &stats.totals, console);
    tracer.loss().into_iter().for_each(|loss| console.say(loss));
    console.say(format_args!("listed {}", counted(tracer.listed(), "operation")));
    console.check_output().map(|()| ExitCode::SUCCESS)
}

/// Reports the diagnoses that belong among the selected operations.
struct Selected {
    selection: Selection,
    related: Arc<Mutex<Related>>,
    reporter: Reporter,
}

impl Sink for Selected {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        if self.selection.takes_diagnosis(&diagnosis, &self.related.lock()) {
            self.reporter.diagnosis(diagnosis);
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tracing")]
pub struct TraceFlags {
    /// List the operations on subjects that match, and their replies; '>' lists everything
    #[arg(long, env = "NATSLEUTH_TRACE", value_name = "PATTERN", value_parser = subject_pattern)]
    trace: Option<String>,
    /// Trace only the client with this name or address
    #[arg(long, env = "NATSLEUTH_TRACE_CLIENT", value_name = "CLIENT", requires = "trace")]
    trace_client: Option<String>,
    /// Show message bodies in the trace, with known secrets masked
    #[arg(long, env = "NATSLEUTH_TRACE_PAYLOADS", requires = "trace")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    trace_payloads: bool,
}

impl TraceFlags {
    pub fn start(
        self,
        format: Format,
        settings: &Settings,
        console: &Console,
    ) -> io::Result<Option<LiveTracer>> {
        let Self { trace: subject @ Some(_), trace_client: client, trace_payloads } = self else {
            return Ok(None);
        };
        let memory = &settings.memory;
        let selection = Selection { subject, client, ..Selection::default() };
        let options = Options {
            selection,
            related: None,
            account_names: Arc::clone(&settings.account_names),
            payloads: trace_payloads,
            format,
            memory: memory.clone(),
        };
        LiveTracer::start(options, console.out.clone()).map(Some)
    }
}
