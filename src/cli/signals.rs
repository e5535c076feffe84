//! Signals whose default action would end the process before it has done its job.

use std::{io, process, thread};

use rustix::process::Signal;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{self, SignalKind};
use tokio_util::sync::CancellationToken;

use super::console::Console;

/// The exit code that a shell gives for SIGINT.
pub const INTERRUPTED: u8 = 130;

/// Makes a write beyond `ulimit -f` fail, as on a full disk, where SIGXFSZ would kill.
///
/// Tokio never removes a handler. Unlike an ignored signal, it is not inherited by `run`'s command.
pub fn survive_the_file_size_limit() -> io::Result<()> {
    listen(SignalKind::from_raw(Signal::XFSZ.as_raw())).map(drop)
}

/// Ctrl-C on `tcpdump -w - | natsleuth analyze -` ends tcpdump, and the summary is still to come.
pub fn ignore_first_interrupt(console: Console) -> io::Result<()> {
    let (runtime, mut interrupts) = listen(SignalKind::interrupt())?;
    thread::Builder::new().name("signals".into()).spawn(move || {
        runtime.block_on(interrupts.recv());
        console.say("waiting for the input to end; interrupt again to quit without a summary");
        runtime.block_on(interrupts.recv());
        process::exit(INTERRUPTED.into());
    })?;
    Ok(())
}

pub fn cancel_on(kinds: &[SignalKind], token: &CancellationToken) -> io::Result<()> {
    for &kind in kinds {
        let (mut signals, token) = (unix::signal(kind)?, token.clone());
        tokio::spawn(async move {
            signals.recv().await;
            token.cancel();
        });
    }
    Ok(())
}

fn listen(kind: SignalKind) -> io::Result<(Runtime, unix::Signal)> {
    let runtime = Builder::new_current_thread().enable_io().build()?;
    let signal = runtime.block_on(async { unix::signal(kind) })?;
    Ok((runtime, signal))
}
