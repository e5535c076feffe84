//! `natsleuth replay`: a capture's faults again on a scratch server, and gone with their fixes.

use std::cmp::Reverse;
use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::runtime::Builder;
use tokio::signal::unix::SignalKind;
use tokio_util::sync::CancellationToken;

use super::capture_flags::PrivacyFlags;
use super::console::Console;
use super::keylog_flags::KeyLogFlags;
use super::signals::{INTERRUPTED, cancel_on};
use super::view_flags::ViewFlags;
use super::{closing, ignore, offline, values};
use crate::analyzer::{Analyzer, Aside, Input, Replay, Settings, Step};
use crate::capture::Redaction;
use crate::memory::Memory;
use crate::replay::{
    self, Aliases, Destination, Diagnoses, Fault, Harness, Limits, Minimized, Plan, Question,
    Transcriber,
};
use crate::report::{Format, Ignore, json_line};
use crate::time::spoken;

const EXAMPLES: &str = "\
Examples:
  natsleuth replay incident.pcap                           Do its faults come again?
  natsleuth replay incident.pcap --apply-fixes             Do their fixes work?
  natsleuth replay incident.pcap --minimize small.pcapng   The least traffic that shows the fault
  NATS_SERVER=./nats-server-2.12 natsleuth replay incident.pcap --known orders-stream.json

Exits with 0 if every warning and error came again or, with --apply-fixes, if every fix worked;
with 1 if not; and with 2 if it could not run.";

/// The part of `--memory-limit` that a capture's traffic may take. The plan, and the runs that
/// are compared, take as much again each.
const SCRIPT_SHARE: usize = 8;
/// The user is told beforehand of a replay that takes longer.
const A_WHILE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Captures, which are merged by time; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    keylog: KeyLogFlags,

    /// Replay once more with each finding's first safe action, and say whether that fixed it
    #[arg(long)]
    apply_fixes: bool,

    /// Look only at a rule, or one of its causes; repeat the flag or separate with commas
    #[arg(long, value_name = "RULE[/CAUSE]", value_delimiter = ',', value_parser = ignore::parse)]
    finding: Vec<Ignore>,

    /// Use this server, instead of starting the one in NATS_SERVER or on the PATH
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// Use --server although it has streams, which the capture's requests may change or delete
    #[arg(long, requires = "server")]
    allow_streams: bool,

    /// Cut a longer silence in the capture to this
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = values::duration)]
    max_pause: Duration,

    /// How to print
    #[arg(long, env = "NATSLEUTH_FORMAT", value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    view: ViewFlags,

    #[command(flatten)]
    minimizing: Minimizing,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Minimizing")]
struct Minimizing {
    /// Write the least traffic that still shows the worst finding, as a masked pcapng file
    // It would hold that server's INFO and login.
    #[arg(long, value_name = "OUT", conflicts_with = "server")]
    minimize: Option<PathBuf>,

    /// Stop the search after this long, and write the smallest so far
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = values::duration)]
    time_limit: Duration,

    /// Replace OUT if it exists
    #[arg(long, requires = "minimize")]
    overwrite: bool,

    #[command(flatten)]
    privacy: PrivacyFlags,
}

impl Minimizing {
    /// Opened before the replay, so that a wrong path does not cost a whole search.
    fn open(&self, inputs: &[PathBuf], memory: &Memory) -> Result<Option<(&Path, Redaction)>> {
        let Some(path) = &self.minimize else { return Ok(None) };
        ensure!(path.as_os_str() != "-", "OUT must be a file, not standard output");
        let directory = path.parent().filter(|it| !it.as_os_str().is_empty());
        ensure!(
            directory.is_none_or(Path::is_dir),
            "cannot write {}: no such directory",
            path.display()
        );
        let (input, privacy) =
            (inputs.first().context("no capture is given")?, self.privacy.privacy()?);
        Ok(Some((path, Redaction::within(memory.clone(), input, path, self.overwrite, privacy)?)))
    }
}

pub fn execute(args: &Args, console: &Console) -> Result<ExitCode> {
    let destination = match &args.server {
        Some(url) => Destination::at(url, args.allow_streams)?,
        None => {
            let program = env::var_os("NATS_SERVER").filter(|it| !it.is_empty());
            Destination::scratch(program.map_or_else(|| "nats-server".into(), PathBuf::from))?
        }
    };
    let settings = args.view.load()?;
    let output = args.minimizing.open(&args.files, &settings.memory)?;
    let (harness, faults) = prepare(args, settings, destination, console)?;
    let length = harness.plan.script.end - harness.plan.script.start();
    if length > A_WHILE {
        console.say(format_args!(
            "a replay keeps the capture's pace, so each takes up to {}",
            spoken(length)
        ));
    }
    // On one thread, an operation wakes no other on its way, which keeps the timing closer.
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Their default action would leave the scratch server running.
        let endings = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
            SignalKind::quit(),
        ];
        cancel_on(&endings, &harness.interrupt)?;
        let progress = &console.progress;
        let outcome = investigate(args, &harness, &faults, output, console).await;
        progress.finish_and_clear();
        if harness.interrupt.is_cancelled() { Ok(INTERRUPTED.into()) } else { outcome }
    })
}

/// Reads the captures once, for their findings and for their script.
fn prepare(
    args: &Args,
    settings: Settings,
    destination: Destination,
    console: &Console,
) -> Result<(Harness, Vec<Fault>)> {
    let (mut known, premises, memory) =
        (settings.given.without_accounts(), settings.premises, settings.memory.clone());
    let share = args.view.memory.limit() / SCRIPT_SHARE;
    let collector = Arc::new(Diagnoses::default());
    let analyzer = Analyzer::new(settings, collector.clone());
    let (mut analysis, mut transcriber) = (Replay::new(analyzer.clone()), Transcriber::new(share));
    let key_log = args.keylog.load(&args.view.memory, &memory)?;
    let captured = offline::read(&args.files, key_log, &memory, false, console, |record| {
        if transcriber.is_full() {
            return;
        }
        // A flight recording holds the configurations that its diagnoses rested on.
        if let Step::Input(Input::Aside(aside @ Aside::Described(description))) = record.step {
            transcriber.count(aside.weight());
            description.add_to(&mut known).ok();
        }
        analysis.feed(record);
        transcriber.feed(record);
    })?;
    let end = captured.end();
    let script = transcriber.finish(end)?;
    analysis.finish(end);
    closing::summarise_traffic(Some(&captured), &analyzer.stats().totals, console);

    let plan = Plan::new(script, &known, premises.one_account);
    let faults = collector.faults(&plan, &Aliases::default());
    ensure!(
        plan.script.operations() > 0 || faults.iter().any(Fault::is_problem),
        "there is nothing to replay"
    );
    let limits = Limits { longest_pause: args.max_pause, memory: 2 * share };
    let interrupt = CancellationToken::new();
    Ok((Harness { plan, destination, limits, known, premises, memory, interrupt }, faults))
}

async fn investigate(
    args: &Args,
    harness: &Harness,
    faults: &[Fault],
    output: Option<(&Path, Redaction)>,
    console: &Console,
) -> Result<ExitCode> {
    let is_chosen = |fault: &&Fault| {
        args.finding.is_empty() || args.finding.iter().any(|it| it.covers(&fault.diagnosis))
    };
    let chosen = Vec::from_iter(faults.iter().filter(is_chosen));
    ensure!(args.finding.is_empty() || !chosen.is_empty(), "the capture has no such --finding");
    let progress = &console.progress;
    show(progress, "{msg} {bar:30} {percent}%, {elapsed}");
    let question = Question { faults, chosen: &chosen, applies_fixes: args.apply_fixes };
    let (mut report, whole) = replay::inquire(harness, question, progress).await?;

    let mut is_success = report.is_success();
    let reproduced = chosen.iter().filter(|fault| whole.shows(fault));
    match (output, reproduced.min_by_key(|fault| Reverse(fault.diagnosis.finding.severity))) {
        (Some((path, mut file)), Some(fault)) => {
            progress.set_message("minimizing");
            show(progress, "{spinner} {msg}, {elapsed}");
            let least =
                replay::minimize(harness, fault, whole, args.minimizing.time_limit, progress)
                    .await?;
            least.traffic.records(|record| file.feed(record));
            file.finish(least.traffic.end).context("cannot write the minimized capture")?;
            report.minimized = Some(Minimized {
                file: path.display().to_string(),
                finding: fault.id(),
                operations_before: harness.plan.script.operations(),
                operations: least.traffic.operations(),
                complete: least.is_complete,
            });
        }
        (Some((path, _)), None) => {
            console
                .say(format_args!("did not write {}: no finding was reproduced", path.display()));
            is_success = false;
        }
        (None, _) => {}
    }
    progress.finish_and_clear();
    console.print(&match args.format {
        Format::Human => replay::render(&report),
        Format::Json => json_line(&report),
    })?;
    Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// indicatif draws only on a terminal.
fn show(bar: &ProgressBar, template: &str) {
    bar.reset();
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style()));
    bar.set_draw_target(ProgressDrawTarget::stderr());
    bar.enable_steady_tick(Duration::from_millis(200));
}
