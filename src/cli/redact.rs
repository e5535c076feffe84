//! `natsleuth redact`: a copy of a capture that is fit to attach to a ticket.

use std::path::PathBuf;
use std::process::ExitCode;

use super::capture_flags::PrivacyFlags;
use super::console::Console;
use super::keylog_flags::KeyLogFlags;
use super::memory_flags::MemoryFlags;
use super::{closing, offline};
use crate::capture::Redaction;
use crate::prose::counted;

const EXAMPLES: &str = "\
Examples:
  natsleuth redact incident.pcap for-ticket.pcapng
      Mask passwords, tokens, JWTs and cookies
  natsleuth redact incident.pcap for-ticket.pcapng --redact-payloads
      Remove application data too; subjects and client names remain";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A capture; `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The pcapng file to write
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Replace OUT if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    keylog: KeyLogFlags,
    #[command(flatten)]
    privacy: PrivacyFlags,
    #[command(flatten)]
    memory: MemoryFlags,
}

pub fn execute(args: Args, console: &Console) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(args.output.as_os_str() != "-", "OUT must be a file, not standard output");
    let privacy = args.privacy.privacy()?;
    let memory = args.memory.rest(0)?;
    let key_log = args.keylog.load(&args.memory, &memory)?;
    let mut redaction =
        Redaction::within(memory.clone(), &args.input, &args.output, args.overwrite, privacy)?;
    let captured = offline::read(&[args.input], key_log, &memory, false, console, |record| {
        redaction.feed(record)
    })?;
    let losses: Vec<_> = redaction.losses().collect();
    let unparsed = redaction.finish(captured.end())?;

    closing::summarise_reading(&captured, console);
    losses.iter().for_each(|loss| console.say(loss));
    if unparsed > 0 {
        let places = counted(unparsed, "place");
        console.say(format_args!(
            "left out bytes in {places}: what cannot be parsed cannot be masked"
        ));
    }
    let payloads = if privacy.redact_payloads {
        "and payloads replaced"
    } else {
        "but payloads kept; --redact-payloads replaces them"
    };
    console.say(format_args!("wrote {}, with secrets masked {payloads}", args.output.display()));
    Ok(ExitCode::SUCCESS)
}
