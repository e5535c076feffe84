//! `natsleuth collect`: diagnose what many proxies saw, as one, until a signal.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::bus_flags::FromFlags;
use super::console::Console;
use super::live::{Origin, OutputFlags, Outputs};
use super::signals::cancel_on;
use super::values::duration;
use crate::collect::{Collector, Progress, Share, Wiring, Withheld};
use crate::report::metrics::Losses;

const EXAMPLES: &str = "\
Examples:
  natsleuth proxy --report-to nats://nats:4222
      In each pod, or on each host
  natsleuth collect --from nats://nats:4222 --http 127.0.0.1:18222
      Once, anywhere: the diagnoses, the page and the metrics of all of them
  natsleuth collect --from nats://nats:4222 --share 2/3
      The second of three collectors, which divide the accounts among them";

/// An idle proxy is heard twice a second.
const SHORTEST_DELAY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    from: FromFlags,

    /// Be one of several collectors, each of which takes some of the accounts
    #[arg(long, env = "NATSLEUTH_SHARE", value_name = "NUMBER/OF", default_value = "1/1")]
    share: Share,

    /// How long to wait for a silent proxy before going on without it
    #[arg(long, env = "NATSLEUTH_MAX_DELAY", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "5s")]
    max_delay: Duration,

    #[command(flatten)]
    outputs: OutputFlags,
}

pub async fn execute(args: Args, console: &Console) -> anyhow::Result<ExitCode> {
    let stop = CancellationToken::new();
    cancel_on(&[SignalKind::interrupt(), SignalKind::terminate()], &stop)?;
    let hangups = signal(SignalKind::hangup())?;
    anyhow::ensure!(args.max_delay >= SHORTEST_DELAY, "--max-delay must be at least 1s");
    let bus = args.from.bus()?;

    let (progress, withheld) = (Progress::default(), Arc::<Withheld>::default());
    let origin = Origin::Collector(progress.clone(), withheld.clone());
    let mut outputs = Outputs::start(args.outputs, origin, console)?;
    outputs.show(None, Losses::default, console)?;
    tokio::spawn(outputs.reloader.clone().serve(hangups));

    let mirrors = outputs.mirrors.clone();
    let wiring = Wiring {
        analyzer: outputs.analyzer.clone(),
        withheld,
        reporter: outputs.reporter.clone(),
        mirror: Box::new(move |it| mirrors.record(it.time, it.connection, it.step)),
        memory: outputs.memory.clone(),
        progress: progress.clone(),
    };
    let collector = Collector::open(bus, args.share, args.max_delay, wiring).await?;
    outputs.serve(collector.run(&stop), console).await?;
    if progress.proxies() == 0 {
        console.say("no proxy has reported; does --report-to name the same server and account?");
    }
    Ok(ExitCode::SUCCESS)
}
