//! Arguments and wiring, one file per command.

mod account_flags;
mod analyze;
mod bus_flags;
mod capture_flags;
mod closing;
mod collect;
mod compare;
mod config;
mod console;
mod explain;
mod flows;
mod follow;
mod gate;
mod ignore;
mod keylog_flags;
mod known;
mod live;
mod lookup_flags;
mod memory_flags;
mod offline;
mod overlap;
mod proxy;
mod redact;
mod relay_flags;
mod replay;
mod report_flags;
mod result_file;
mod run;
mod signals;
mod suggest;
mod summary_flags;
mod tls_flags;
mod trace;
mod values;
mod view_flags;
mod web_flags;

use std::env;
use std::ffi::OsStr;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use self::console::Console;
use crate::wire::secret;

/// For anything that keeps a command from doing its job. clap uses it for usage errors too.
const CANNOT_RUN: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  natsleuth proxy                              Then point clients at nats://127.0.0.1:14222
  natsleuth analyze incident.pcap              The same diagnoses, from tcpdump's file
  natsleuth follow in.pcap --contains 4711     Where one message went, and why not further
  natsleuth replay in.pcap --apply-fixes       Its faults on a scratch server, and their fixes
  natsleuth run --fail-on error -- make test   Fail a test suite that misuses NATS
  natsleuth compare before.json after.json     Two benchmark runs, side by side
  natsleuth explain 10071                      What an error means, and what to do";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  natsleuth completions bash > ~/.local/share/bash-completion/completions/natsleuth
  natsleuth completions zsh > ~/.zfunc/_natsleuth
  natsleuth completions fish > ~/.config/fish/completions/natsleuth.fish";

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Forward NATS traffic unchanged and diagnose it, until interrupted
    Proxy(Box<proxy::Args>),
    /// Diagnose the traffic in pcap or pcapng files
    Analyze(Box<analyze::Args>),
    /// Run a command with NATS_URL set to a proxy, and diagnose its traffic
    Run(Box<run::Args>),
    /// Diagnose what many proxies with --report-to see, as one, until interrupted
    Collect(Box<collect::Args>),
    /// List the operations in pcap or pcapng files, with replies tied to requests
    Trace(Box<trace::Args>),
    /// Map who publishes what, which stream keeps it and who reads it, with the dead ends
    Flows(Box<flows::Args>),
    /// Tell what became of chosen messages: who got them, and why the others did not
    Follow(Box<follow::Args>),
    /// Play captures against a scratch server, to reproduce their findings and prove the fixes
    Replay(Box<replay::Args>),
    /// Set two runs' --summary-json files side by side, and fail if latencies grew
    Compare(compare::Args),
    /// Copy a capture with its secrets masked
    Redact(redact::Args),
    /// Explain a rule, an error code or an error text; alone, list the rules
    Explain(explain::Args),
    /// Print a completion script for a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions { shell: Shell },
}

impl Command {
    fn is_live(&self) -> bool {
        matches!(self, Self::Proxy(_) | Self::Run(_) | Self::Collect(_))
    }

    fn execute(self, console: &Console) -> anyhow::Result<ExitCode> {
        signals::survive_the_file_size_limit()?;
        match self {
            Self::Proxy(args) => block_on(proxy::execute(*args, console)),
            Self::Analyze(args) => analyze::execute(&args, console),
            Self::Run(args) => block_on(run::execute(*args, console)),
            Self::Collect(args) => block_on(collect::execute(*args, console)),
            Self::Trace(args) => trace::execute(*args, console),
            Self::Flows(args) => flows::execute(*args, console),
            Self::Follow(args) => follow::execute(*args, console),
            Self::Replay(args) => replay::execute(&args, console),
            Self::Compare(args) => compare::execute(&args, console),
            Self::Redact(args) => redact::execute(args, console),
            Self::Explain(args) => explain::execute(&args, console),
            Self::Completions { shell } => completions(shell, console),
        }
    }
}

pub fn main() -> ExitCode {
    let matches = without_empty_variables(Cli::command())
        .try_get_matches()
        .unwrap_or_else(|error| without_credentials(error).exit());
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let console = match command.is_live().then(Console::queued) {
        None => Console::blocking(),
        Some(Ok(console)) => console,
        Some(Err(error)) => {
            Console::blocking().say(format_args!("cannot start a thread: {error}"));
            return CANNOT_RUN.into();
        }
    };
    console.install_logger();
    let outcome =
        overlap::check(&Cli::command(), &matches).and_then(|()| command.execute(&console));
    let code = outcome.unwrap_or_else(|error| {
        console.say(secret::masked(&format!("error: {error:#}")));
        CANNOT_RUN.into()
    });
    console.err.drain();
    code
}

/// Compose and Helm pass an unset value as an empty one. An empty token is still an error,
/// or a missing secret would open the page to everyone.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_unset = |name: &OsStr| {
        name != "NATSLEUTH_HTTP_TOKEN" && env::var_os(name).is_some_and(|value| value.is_empty())
    };
    command
        .mut_args(|arg| if arg.get_env().is_some_and(is_unset) { arg.env(None) } else { arg })
        .mut_subcommands(without_empty_variables)
}

/// clap quotes what it rejects, and that may be a URL with a password, or a credential itself.
fn without_credentials(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidValue, ContextKind::InvalidArg, ContextKind::InvalidSubcommand]
    {
        let Some(ContextValue::String(text)) = error.get(kind) else { continue };
        let without_login = text.rsplit_once('@').map(|(_, host)| format!("***@{host}"));
        let shown = secret::masked(without_login.as_ref().unwrap_or(text)).into_owned();
        if shown != *text {
            error.insert(kind, ContextValue::String(shown));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn completions(shell: Shell, console: &Console) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "natsleuth", &mut script);
    console.print(&String::from_utf8_lossy(&script))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed_and_has_examples() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let name = command.get_name();
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains(&format!("natsleuth {name} ")), "{name} has no example");
        }
    }
}
