//! `natsleuth flows`: who publishes what, which stream keeps it, and who reads it.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use super::account_flags::AccountFlags;
use super::console::Console;
use super::ignore::subject_pattern;
use super::keylog_flags::KeyLogFlags;
use super::view_flags::ViewFlags;
use super::{closing, offline};
use crate::analyzer::{Analyzer, FlowMap, FlowSelection, Replay};
use crate::prose::counted;
use crate::report::{self, Format, json_line};

const EXAMPLES: &str = "\
Examples:
  natsleuth flows incident.pcap
  natsleuth flows incident.pcap --subject 'orders.>'
  natsleuth flows incident.pcap --client billing
  natsleuth flows incident.pcap --format json | jq '.accounts[].subjects[] | select(.dead_end)'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Captures, which are merged by time; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    keylog: KeyLogFlags,

    /// Only subjects that match, and their streams
    #[arg(long, value_name = "PATTERN", value_parser = subject_pattern)]
    subject: Option<String>,

    /// Only what one client publishes or reads: its name, or its host if it has none
    #[arg(long)]
    client: Option<String>,

    /// Only one stream, with its subjects and consumers
    #[arg(long)]
    stream: Option<String>,

    /// How to print
    #[arg(long, env = "NATSLEUTH_FORMAT", value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    view: ViewFlags,

    #[command(flatten)]
    accounts: AccountFlags,
}

pub fn execute(args: Args, console: &Console) -> anyhow::Result<ExitCode> {
    let Args { files, keylog, subject, client, stream, format, view, accounts } = args;
    let selection = FlowSelection { subject, client, stream };
    let settings = accounts.add_to(view.load()?)?;
    let memory = settings.memory.clone();
    let key_log = keylog.load(&view.memory, &memory)?;
    let analyzer = Analyzer::new(settings, Arc::new(offline::Undiagnosed));
    let mut replay = Replay::new(analyzer.clone());
    let captured =
        offline::read(&files, key_log, &memory, true, console, |record| replay.feed(record))?;
    replay.finish(captured.end());

    let map = analyzer.flows(&selection);
    console.out.send(&match format {
        Format::Human => report::flows::render(&map),
        Format::Json => json_line(&map),
    });
    closing::summarise_traffic(Some(&captured), &analyzer.stats().totals, console);
    console.say(verdict(&map, &selection));
    console.check_output().map(|()| ExitCode::SUCCESS)
}

fn verdict(map: &FlowMap, selection: &FlowSelection) -> String {
    match map.accounts.iter().map(|account| account.dead_ends() as u64).sum() {
        _ if map.accounts.is_empty() && *selection != FlowSelection::default() => {
            "nothing on the map matches; leave out the filters to see the names that it has".into()
        }
        _ if map.accounts.is_empty() => "no application's message or subscription was seen".into(),
        0 => "found no dead end".into(),
        dead_ends => format!(
            "found {}; `natsleuth analyze` suggests causes, and `natsleuth follow` tells what became of a message",
            counted(dead_ends, "dead end")
        ),
    }
}
