//! `natsleuth compare`: two runs side by side.

mod comparison;
mod condition;
mod estimate;
mod summary;
mod terminal;
mod verdict;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use self::comparison::Comparison;
use self::condition::Condition;
use self::summary::Summary;
use self::verdict::{Judgement, Verdict};
use super::console::Console;
use super::result_file::is_capture;
use crate::report::{Format, json_line};
use crate::text_file;

const SCHEMA: u32 = 1;
/// Room for a summary with every series full, indented by an editor.
const LARGEST_MEBIBYTES: u64 = 32;

const EXAMPLES: &str = "\
Examples:
  natsleuth run --summary-json before.json -- ./load-test
  natsleuth compare before.json after.json
  natsleuth compare before.json after.json --fail-if 'p99>+20%'
  natsleuth compare before.json after.json --fail-if 'request_to_reply:orders.>:p50>+5ms'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The earlier run's --summary-json file
    before: PathBuf,
    /// The later run's
    after: PathBuf,

    /// Exit 1 if a figure grew by more than this, and 2 if there are too few samples to tell:
    /// [KIND[:NAME]:]FIGURE>+CHANGE, where FIGURE is mean, p50, p99, p99.9 or max, and CHANGE a
    /// percentage or a time; may be repeated
    #[arg(long, value_name = "CONDITION")]
    fail_if: Vec<Condition>,

    /// How to print
    #[arg(long, env = "NATSLEUTH_FORMAT", value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Line<'a> {
    schema: u32,
    verdict: Option<Verdict>,
    conditions: &'a [Judgement<'a>],
    #[serde(flatten)]
    comparison: &'a Comparison,
}

pub fn execute(args: &Args, console: &Console) -> anyhow::Result<ExitCode> {
    let load =
        |path: &Path| read(path).with_context(|| format!("cannot compare {}", path.display()));
    let comparison = Comparison::of(&load(&args.before)?, &load(&args.after)?);
    let judgements = Vec::from_iter(args.fail_if.iter().map(|it| comparison.judge(it)));
    let verdict = judgements.iter().map(|it| it.verdict).max();
    console.out.send(&match args.format {
        Format::Human => terminal::render(&comparison),
        Format::Json => json_line(&Line {
            schema: SCHEMA,
            verdict,
            conditions: &judgements,
            comparison: &comparison,
        }),
    });
    terminal::conclusions(&comparison, &judgements).iter().for_each(|text| console.say(text));
    console.check_output()?;
    Ok(match verdict {
        None | Some(Verdict::Passed) => ExitCode::SUCCESS,
        Some(Verdict::Failed) => ExitCode::FAILURE,
        Some(Verdict::Undecided) => bail!("a --fail-if that cannot be judged does not pass"),
    })
}

fn read(path: &Path) -> anyhow::Result<Summary> {
    ensure!(
        !is_capture(path),
        "it is a capture or a gzip file; `natsleuth analyze CAPTURE --summary-json FILE` writes what compare takes"
    );
    Summary::parse(&text_file::read_up_to(path, LARGEST_MEBIBYTES)?)
}
