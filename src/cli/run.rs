//! `natsleuth run`: a proxy for the life of one command.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::Context;
use futures_util::future::select_all;
use rustix::process::{Pid, Signal, getpgid, kill_process};
use rustix::termios::tcgetpgrp;
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};
use tokio_util::sync::CancellationToken;

use super::console::Console;
use super::gate::{CommandEnd, GateFlags, Traffic};
use super::live::{Live, LiveFlags};
use super::relay_flags::FREE_PORT;
use crate::report::Format;

const EXAMPLES: &str = "\
Examples:
  natsleuth run -- ./worker --once
  natsleuth run --require-traffic --fail-on error -- go test ./...
  natsleuth run --baseline natsleuth.baseline --update-baseline -- make test
  natsleuth run --baseline natsleuth.baseline --require-traffic --junit nats.xml -- make test
  natsleuth run --upstream nats:4222 --fail-on warning --ignore redelivery -- pytest

A failing command's exit code wins. With --format json, the command's standard output goes to
standard error, so that standard output holds only JSON.";

/// How long the bytes that the command sent last may take to reach the server.
const FINAL_DRAIN: Duration = Duration::from_secs(2);
const FORWARDED: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The command and its arguments. It should connect to $NATS_URL
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    live: LiveFlags,
    #[command(flatten)]
    gate: GateFlags,
}

pub async fn execute(args: Args, console: &Console) -> anyhow::Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("no command is given")?;
    let mut command = Command::new(program);
    if args.live.outputs.report.format == Format::Json {
        command.stdout(io::stderr());
    }
    let signals = FORWARDED.map(|signal| unix::signal(SignalKind::from_raw(signal.as_raw())));
    let signals = signals.into_iter().collect::<io::Result<_>>()?;
    let mut gate = args.gate.open()?;
    let live = Live::start(args.live, FREE_PORT, FINAL_DRAIN, console).await?;
    gate.watch(&live.outputs.reporter, &live.outputs.memory);
    let listen = live.proxy.routes().first().context("nothing is listening")?.listen;

    let child = match command.args(arguments).env("NATS_URL", url_of(listen)).spawn() {
        Ok(child) => child,
        Err(error) => {
            let failure = format!("cannot run {}: {error}", program.display());
            console.say(format_args!("error: {failure}"));
            // As a shell does.
            let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            return gate.close(None, Some(CommandEnd { code, failure: Some(failure) }), console);
        }
    };
    let analyzer = live.outputs.analyzer.clone();
    let stop = CancellationToken::new();
    let supervision = async {
        let status = supervise(child, signals).await;
        stop.cancel();
        status
    };
    let (status, served) = tokio::join!(supervision, live.serve(stop.clone(), console));
    let totals = served?;
    if totals.connections == 0 && !gate.needs_messages() {
        console.say("does the command read NATS_URL, and is the server at --upstream running?");
    }
    let end = end_of(status.context("cannot wait for the command")?);
    gate.close(Some(&Traffic::of(&analyzer, &totals, None)), Some(end), console)
}

/// Waits for the command, and passes on the signals that were meant for it.
async fn supervise(mut child: Child, mut signals: Vec<unix::Signal>) -> io::Result<ExitStatus> {
    let mut was_interrupted = false;
    loop {
        let received = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let signal = tokio::select! {
            status = child.wait() => return status,
            (_, index, _) = received => FORWARDED[index],
        };
        let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else {
            continue;
        };
        // Many commands take a second Ctrl-C as "skip cleanup".
        let is_first_interrupt =
            signal == Signal::INT && !std::mem::replace(&mut was_interrupted, true);
        if is_first_interrupt && is_in_foreground(pid) {
            continue;
        }
        if let Err(error) = kill_process(pid, signal) {
            tracing::warn!("cannot pass a signal to the command: {error}");
        }
    }
}

/// A terminal signals its foreground process group, wherever standard input comes from.
fn is_in_foreground(command: Pid) -> bool {
    let foreground = File::open("/dev/tty").ok().and_then(|terminal| tcgetpgrp(terminal).ok());
    foreground.is_some_and(|group| getpgid(Some(command)) == Ok(group))
}

fn url_of(mut listen: SocketAddr) -> String {
    if listen.ip().is_unspecified() {
        listen.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("nats://{listen}")
}

/// The command's own code, or 128 plus the signal that killed it.
fn end_of(status: ExitStatus) -> CommandEnd {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    let code = code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1);
    CommandEnd { code, failure: (code != 0).then(|| format!("the command failed with {status}")) }
}
