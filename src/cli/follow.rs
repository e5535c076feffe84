//! `natsleuth follow`: what became of chosen messages.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::builder::NonEmptyStringValueParser;
use memchr::memmem::Finder;

use super::account_flags::AccountFlags;
use super::console::Console;
use super::ignore::subject_pattern;
use super::keylog_flags::KeyLogFlags;
use super::view_flags::ViewFlags;
use super::{closing, offline};
use crate::analyzer::{Analyzer, Replay, Settings};
use crate::follow::{Options, Outcome, Teller};
use crate::report::Format;
use crate::track::stories::book::Following;
use crate::track::stories::selector::{Condition, Selector, StreamSequence};
use crate::wire::mqtt::subject_of;

const EXAMPLES: &str = "\
Examples:
  natsleuth follow incident.pcap --contains 4711
  natsleuth follow incident.pcap --sequence ORDERS:17 --known orders-stream.json
  natsleuth follow incident.pcap --subject 'orders.>' --outcome removed,given-up
  natsleuth follow incident.pcap --header Tenant=acme --format json";

/// How many stories are printed for people, unless they ask for more.
const SCREENFULS: u64 = 100;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Captures, which are merged by time; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    keylog: KeyLogFlags,

    /// Print only stories with this outcome; repeat the flag or separate with commas
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',')]
    outcome: Vec<Outcome>,

    /// Print at most this many stories, and count the rest; 0 prints all [default: 100; as JSON, all]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,

    /// Show message bodies, with known secrets masked
    #[arg(long)]
    payloads: bool,

    /// How to print
    #[arg(long, env = "NATSLEUTH_FORMAT", value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    view: ViewFlags,

    #[command(flatten)]
    accounts: AccountFlags,

    #[command(flatten)]
    selectors: Selectors,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
#[command(next_help_heading = "Selectors, all of which must hold")]
struct Selectors {
    /// A subject, with or without wildcards; also an MQTT topic or a NATS Streaming channel
    #[arg(long, value_name = "PATTERN", value_parser = subject_or_topic)]
    subject: Option<Condition>,

    /// The value of its Nats-Msg-Id header
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    msg_id: Option<String>,

    /// Its place in a stream, or in a NATS Streaming channel
    #[arg(long, value_name = "STREAM:N", value_parser = stream_sequence)]
    sequence: Option<StreamSequence>,

    /// A header and its value; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    header: Vec<String>,

    /// Text in its payload; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    contains: Vec<String>,
}

impl Selectors {
    fn into_selector(self) -> anyhow::Result<Selector> {
        let mut conditions = Vec::from_iter(self.subject);
        conditions.extend(self.msg_id.map(Condition::MsgId));
        for header in &self.header {
            // Checked here, because clap would quote a value that may be a secret.
            let (name, value) = (header.split_once('=').filter(|(name, _)| !name.is_empty()))
                .context("--header takes NAME=VALUE, such as Tenant=acme")?;
            conditions.push(Condition::Header { name: name.into(), value: value.into() });
        }
        let finders = self.contains.iter().map(|text| Box::new(Finder::new(text).into_owned()));
        conditions.extend(finders.map(Condition::Contains));
        Ok(Selector { conditions, stored_as: self.sequence })
    }
}

fn subject_or_topic(text: &str) -> Result<Condition, String> {
    let as_topic = (text.contains('/') || text == "#").then(|| subject_of(text.as_bytes()));
    let pattern = if as_topic.is_some() { text.to_owned() } else { subject_pattern(text)? };
    Ok(Condition::Subject { pattern: pattern.into(), as_topic })
}

fn stream_sequence(text: &str) -> Result<StreamSequence, &'static str> {
    let parts = text.rsplit_once(':').filter(|(stream, _)| !stream.is_empty());
    let parsed = parts.and_then(|(stream, sequence)| Some((stream.into(), sequence.parse().ok()?)));
    match parsed {
        Some((stream, sequence @ 1..)) => Ok(StreamSequence { stream, sequence }),
        _ => Err("expected a stream and a sequence from 1 up, such as ORDERS:17"),
    }
}

pub fn execute(args: Args, console: &Console) -> anyhow::Result<ExitCode> {
    let Args {
        files,
        keylog,
        outcome: outcomes,
        limit,
        payloads,
        format,
        view,
        accounts,
        selectors,
    } = args;
    let settings = accounts.add_to(view.load()?)?;
    let memory = settings.memory.clone();
    let key_log = keylog.load(&view.memory, &memory)?;
    let following = Following { selector: selectors.into_selector()?, keeps_payloads: payloads };
    let analyzer = Analyzer::new(
        Settings { following: Some(following), ..settings },
        Arc::new(offline::Undiagnosed),
    );
    let mut replay = Replay::new(analyzer.clone());

    let limit =
        limit.or((format == Format::Human).then_some(SCREENFULS)).filter(|limit| *limit > 0);
    let book = analyzer.book().context("the analyzer follows no message")?;
    let mut teller =
        Teller::new(book, Options { format, outcomes, limit }, |text| console.out.send(text))?;
    let captured = offline::read(&files, key_log, &memory, true, console, |record| {
        replay.feed(record);
        teller.keep_up(record.time);
    })?;
    let end = captured.end();
    replay.finish(end);

    let summary = teller.finish(end);
    closing::summarise_traffic(Some(&captured), &analyzer.stats().totals, console);
    summary.iter().for_each(|line| console.say(line));
    console.check_output().map(|()| ExitCode::SUCCESS)
}
