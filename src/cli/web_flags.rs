//! The flags of the live page and of the report file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use indicatif::HumanCount;

use super::closing::blind_spots;
use super::console::Console;
use super::result_file::ResultFile;
use super::values::listen_address;
use crate::analyzer::Analyzer;
use crate::capture::ReadSummary;
use crate::memory::limits;
use crate::prose::counted;
use crate::report::Reporter;
use crate::report::metrics::{Losses, Snapshot};
use crate::report::web::{self, Guard, History, Notices, Source};

#[derive(clap::Args)]
#[command(next_help_heading = "Live page")]
pub struct WebFlags {
    /// Serve the live page, /api/, /metrics and /healthz here, as in 127.0.0.1:18222
    #[arg(long, env = "NATSLEUTH_HTTP", value_name = "ADDR", value_parser = listen_address)]
    http: Option<SocketAddr>,

    /// Ask for this token, as a bearer token or a password. The variable keeps it out of `ps`
    #[arg(long, env = "NATSLEUTH_HTTP_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    #[arg(requires = "http", allow_hyphen_values = true)]
    http_token: Option<String>,

    /// Answer to this host name besides localhost, and to no others; may be repeated
    #[arg(long, env = "NATSLEUTH_HTTP_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    #[arg(requires = "http")]
    http_allow_host: Vec<String>,
}

impl WebFlags {
    pub fn is_set(&self) -> bool {
        self.http.is_some()
    }

    pub fn start(&self, source: Source, console: &Console) -> anyhow::Result<()> {
        let Some(address) = self.http else { return Ok(()) };
        // A token that comes from a file tends to end in a newline.
        let token = self.http_token.as_deref().map(str::trim);
        ensure!(token != Some(""), "--http-token is empty");
        let guard = Guard::new(address.ip(), &self.http_allow_host, token);
        let bound = web::serve(address, guard, source)
            .with_context(|| format!("cannot listen on {address} for --http"))?;
        if token.is_none() && !web::is_loopback(bound.ip()) {
            console.say(format_args!(
                "warning: whoever can reach {bound} can read the names of clients, subjects and \
                 streams; set NATSLEUTH_HTTP_TOKEN, or listen on 127.0.0.1"
            ));
        }
        console.err.send(&format!("http: listening on {bound}, live page at http://{bound}/\n"));
        Ok(())
    }
}

/// The file of `--html`.
pub struct ReportFile {
    file: ResultFile,
    origin: String,
    history: Arc<History>,
}

impl ReportFile {
    pub fn open(
        path: &Path,
        captures: &[PathBuf],
        reporter: &mut Reporter,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            file: ResultFile::open("--html", path)?,
            origin: names_of(captures),
            history: reporter.keep_history(),
        })
    }

    pub fn write(
        self,
        analyzer: Analyzer,
        reporter: Arc<Reporter>,
        captured: &ReadSummary,
        console: &Console,
    ) -> anyhow::Result<()> {
        let Self { mut file, origin, history } = self;
        let (counting, holding) = (analyzer.clone(), reporter.clone());
        let forgotten = history.kept().forgotten.findings;
        let snapshot = Box::new(move || Snapshot {
            stats: counting.stats(),
            tally: reporter.tally(),
            by_object: reporter.by_object(),
            losses: Losses::default(),
            collection: None,
        });
        let notices = notices(captured);
        let history_with_held = Box::new(move || holding.history_with_held());
        let source = Source {
            origin,
            listen: None,
            history,
            history_with_held,
            snapshot,
            notices,
            analyzer,
        };
        file.write_pieces(web::report(&source)?)?;
        console.say(format_args!("wrote the report to {}", file.path().display()));
        if forgotten > 0 {
            console.say(format_args!(
                "it counts {} that it had no room to list: it holds {} lines at most, within --memory-limit",
                counted(forgotten, "finding"),
                HumanCount(limits::PAGE_LINES.capacity as u64)
            ));
        }
        Ok(())
    }
}

/// The page lists the same blind spots as the closing summary.
fn notices(captured: &ReadSummary) -> Notices {
    let (of_the_input, named_tls) = (captured.notices(), captured.tls.troubled());
    Box::new(move |totals| {
        of_the_input.iter().cloned().chain(blind_spots(totals, named_tls)).collect()
    })
}

/// Without their folders, since the report may be sent to other people.
fn names_of(captures: &[PathBuf]) -> String {
    let names = captures.iter().filter_map(|it| it.file_name()).map(|it| it.to_string_lossy());
    let names = names.map(|name| if name == "-" { "standard input".into() } else { name });
    names.collect::<Vec<_>>().join(", ")
}
