//! Standard output and standard error, through which everything is written, the log included.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anyhow::bail;
use indicatif::ProgressBar;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::{LevelFilter, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::prose::counted;
use crate::report::Outlet;

#[derive(Clone)]
pub struct Console {
    pub out: Outlet,
    pub err: Outlet,
    /// Hidden until a command gives it somewhere to draw.
    pub progress: ProgressBar,
}

impl Console {
    /// For reading files: it waits for whoever reads the output.
    pub fn blocking() -> Self {
        let progress = ProgressBar::hidden();
        let out = AboveProgress(io::stdout(), progress.clone());
        let err = AboveProgress(io::stderr(), progress.clone());
        Self {
            out: Outlet::blocking(out, wants_colour(&io::stdout())),
            err: Outlet::blocking(err, wants_colour(&io::stderr())),
            progress,
        }
    }

    /// For forwarding traffic, which must not wait for anyone.
    pub fn queued() -> io::Result<Self> {
        Ok(Self {
            out: Outlet::queued(io::stdout(), wants_colour(&io::stdout()))?,
            err: Outlet::queued(io::stderr(), wants_colour(&io::stderr()))?,
            progress: ProgressBar::hidden(),
        })
    }

    /// Sends the log, and panic messages, to standard error by way of this console.
    pub fn install_logger(&self) {
        let filter = EnvFilter::builder()
            .with_default_directive(LevelFilter::INFO.into())
            .with_env_var("NATSLEUTH_LOG")
            .from_env_lossy();
        let err = self.err.clone();
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(false)
            .with_writer(move || err.clone())
            .finish()
            // The lookup's client library logs whole messages, which can hold other clients' tokens.
            .with(filter_fn(|event| !event.target().starts_with("async_nats")))
            .init();
        // The usual hook waits for standard error, and its message may quote bytes from the wire.
        std::panic::set_hook(Box::new(|panic| {
            let place = panic.location().map(|it| format!(" at {it}")).unwrap_or_default();
            let constant = panic.payload().downcast_ref::<&'static str>();
            let reason = constant.map(|it| format!(" ({it})")).unwrap_or_default();
            tracing::error!("panic{place}{reason}: this is a bug in natsleuth");
        }));
    }

    /// Tells the user something on standard error, whatever the log level.
    pub fn say(&self, message: impl Display) {
        self.err.send(&format!("natsleuth: {}\n", message.to_string().trim_end()));
    }

    /// Says now and then that standard output is losing lines, for as long as it is awaited.
    pub async fn report_losses(&self) {
        let (mut reported, mut pause) = (0, Duration::from_secs(1));
        loop {
            tokio::time::sleep(pause).await;
            if self.out.dropped() > reported {
                reported = self.out.dropped();
                self.say(self.loss(reported));
                pause = Duration::from_secs(60);
            }
        }
    }

    /// Gives standard output a moment to take what is queued, and says what was lost.
    pub fn flush(&self) {
        if let lost @ 1.. = self.out.drain() {
            self.say(self.loss(lost));
        }
        if let lost @ 1.. = self.err.dropped() {
            self.say(format_args!("standard error was blocked: {} dropped", counted(lost, "line")));
        }
    }

    fn loss(&self, lost: u64) -> String {
        let state = match self.out.failure() {
            None => "blocked".to_owned(),
            Some(io::ErrorKind::BrokenPipe) => "closed".to_owned(),
            Some(failure) => format!("failing ({failure})"),
        };
        let lost = counted(lost, "report");
        format!("standard output is {state}: {lost} dropped; traffic and totals are not affected")
    }

    /// Prints a command's whole answer.
    pub fn print(&self, answer: &str) -> anyhow::Result<ExitCode> {
        self.out.send(answer);
        self.check_output().map(|()| ExitCode::SUCCESS)
    }

    /// Fails if output was lost, unless to a reader that had seen enough, as `head` has.
    pub fn check_output(&self) -> anyhow::Result<()> {
        match self.out.failure() {
            None | Some(io::ErrorKind::BrokenPipe) => Ok(()),
            Some(failure) => bail!("cannot write to standard output: {failure}"),
        }
    }
}

fn wants_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// Lifts the progress bar off the screen for each write.
struct AboveProgress<W>(W, ProgressBar);

impl<W: Write> Write for AboveProgress<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.suspend(|| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
