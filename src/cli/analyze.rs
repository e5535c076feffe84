//! `natsleuth analyze`: the proxy's diagnoses, from packet files.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use super::console::Console;
use super::gate::{GateFlags, Traffic};
use super::keylog_flags::KeyLogFlags;
use super::report_flags::ReportFlags;
use super::web_flags::ReportFile;
use super::{closing, offline};
use crate::analyzer::{Analyzer, Replay};

const EXAMPLES: &str = "\
Examples:
  natsleuth analyze incident.pcap
  natsleuth analyze node1.pcapng node2.pcap.gz --min-severity warning
  natsleuth analyze incident.pcap --known orders-stream.json
  natsleuth analyze tls.pcap --keylog keys.log
  natsleuth analyze incident.pcap --html incident.html
  tcpdump -i any -U -w - port 4222 | natsleuth analyze -
  natsleuth analyze ci.pcap --fail-on error --format json
  natsleuth analyze ci.pcap --require-traffic --baseline natsleuth.baseline --junit nats.xml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Captures, which are merged by time; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    keylog: KeyLogFlags,
    /// Also write the diagnoses, clients, consumers, latencies and flows as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    gate: GateFlags,
}

pub fn execute(args: &Args, console: &Console) -> anyhow::Result<ExitCode> {
    let (settings, mut reporter) = args.report.load(console.out.clone())?;
    let mut gate = args.gate.open()?;
    let summary = args.report.summary.open()?;
    let html = args
        .html
        .as_ref()
        .map(|path| ReportFile::open(path, &args.files, &mut reporter))
        .transpose()?;
    let reporter = Arc::new(reporter);
    let memory = settings.memory.clone();
    gate.watch(&reporter, &memory);
    let key_log = args.keylog.load(&args.report.view.memory, &memory)?;
    let analyzer = Analyzer::new(settings, reporter.clone());
    let mut replay = Replay::new(analyzer.clone());
    let only_for_output = !gate.is_set() && !summary.is_wanted() && html.is_none();
    let captured =
        offline::read(&args.files, key_log, &memory, only_for_output, console, |record| {
            replay.feed(record);
            reporter.tick(record.time);
        })?;
    replay.finish(captured.end());

    let (stats, tally) = (analyzer.stats(), reporter.finish());
    closing::summarise(Some(&captured), &[], &stats, &analyzer.unconfigured(), &tally, console);
    summary.write(&stats, &tally)?;
    let traffic = Traffic::of(&analyzer, &stats.totals, Some(&captured));
    if let Some(html) = html {
        html.write(analyzer, reporter, &captured, console)?;
    }
    console.check_output()?;
    gate.close(Some(&traffic), None, console)
}
