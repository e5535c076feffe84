//! `natsleuth proxy`: forward and diagnose until a signal.

use std::process::ExitCode;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::console::Console;
use super::live::{Live, LiveFlags};
use super::relay_flags::USUAL_PORT;

const EXAMPLES: &str = "\
Examples:
  natsleuth proxy
      Stand between clients on 127.0.0.1:14222 and a server on 127.0.0.1:4222
  natsleuth proxy --listen 0.0.0.0:4222 --upstream n1:4222,n2:4222 --format json
      Stand in front of a cluster, and print for a log collector
  natsleuth proxy --mqtt-listen 127.0.0.1:11883 --mqtt-upstream 127.0.0.1:1883
      Watch MQTT clients too
  natsleuth proxy --trace 'orders.>' --trace-client checkout
      Also list what one application sends and receives";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    live: LiveFlags,
}

pub async fn execute(args: Args, console: &Console) -> anyhow::Result<ExitCode> {
    // Before the ports are announced, so that no early signal kills without a summary.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let hangups = signal(SignalKind::hangup())?;
    let live = Live::start(args.live, USUAL_PORT, Duration::ZERO, console).await?;
    tokio::spawn(live.outputs.reloader.clone().serve(hangups));

    let (stop, halt) = (CancellationToken::new(), live.proxy.halt());
    let serving = live.serve(stop.clone(), console);
    tokio::spawn(async move {
        // Only a first SIGTERM leaves open connections their drain period.
        while !halt.is_cancelled() {
            tokio::select! {
                _ = interrupt.recv() => halt.cancel(),
                _ = terminate.recv() => if stop.is_cancelled() { halt.cancel() },
            }
            stop.cancel();
        }
    });
    serving.await?;
    Ok(ExitCode::SUCCESS)
}
