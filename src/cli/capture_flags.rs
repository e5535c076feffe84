//! The flags that write traffic to files.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use tokio::signal::unix::Signal;
use tokio::time::sleep;

use super::memory_flags::MemoryFlags;
use super::values::{count, size};
use crate::capture::{
    CaptureOptions, ClientAddress, EarlierCapture, Filter, FlightOptions, Privacy, Recorder,
    Rotation,
};
use crate::memory::{DEFAULT_LIMIT, Memory};
use crate::time::Time;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct CaptureFlags {
    /// Write all traffic to a pcapng file, with secrets masked
    #[arg(long, env = "NATSLEUTH_CAPTURE", value_name = "FILE")]
    capture: Option<PathBuf>,

    /// Start a new, numbered file at this size, such as 100MB
    #[arg(long, env = "NATSLEUTH_CAPTURE_FILE_SIZE", value_name = "SIZE", value_parser = size)]
    #[arg(requires = "capture")]
    capture_file_size: Option<usize>,

    /// How many of those files to keep
    #[arg(long, env = "NATSLEUTH_CAPTURE_FILES", value_name = "COUNT", value_parser = count())]
    #[arg(default_value_t = 10, requires = "capture_file_size")]
    capture_files: usize,

    /// Capture only clients with this name, or that match another filter; may be repeated
    #[arg(long, env = "NATSLEUTH_CAPTURE_CLIENT", value_name = "NAME", requires = "capture")]
    capture_client: Vec<String>,

    /// The same by user name or public nkey
    #[arg(long, env = "NATSLEUTH_CAPTURE_USER", value_name = "USER", requires = "capture")]
    capture_user: Vec<String>,

    /// The same by the client's IP address, with or without a port
    #[arg(long, env = "NATSLEUTH_CAPTURE_ADDRESS", value_name = "ADDR", requires = "capture")]
    #[arg(value_delimiter = ',')]
    capture_address: Vec<ClientAddress>,

    /// Replace the capture if it exists
    #[arg(long, env = "NATSLEUTH_OVERWRITE", value_parser = BoolishValueParser::new())]
    overwrite: bool,

    /// Write the traffic around each warning and error to a file here; SIGUSR1 writes all that is held
    #[arg(long, env = "NATSLEUTH_FLIGHT_RECORDER", value_name = "DIR")]
    flight_recorder: Option<PathBuf>,

    /// How much recent traffic the flight recorder holds in memory [default: an eighth of
    /// --memory-limit, at most 32MiB]
    #[arg(long, env = "NATSLEUTH_FLIGHT_RING_SIZE", value_name = "SIZE", value_parser = size)]
    #[arg(requires = "flight_recorder")]
    flight_ring_size: Option<usize>,

    /// The most that it writes for one incident [default: a 32nd of --memory-limit, at most 8MiB]
    #[arg(long, env = "NATSLEUTH_FLIGHT_FILE_SIZE", value_name = "SIZE", value_parser = size)]
    #[arg(requires = "flight_recorder")]
    flight_file_size: Option<usize>,

    /// How many of its files to keep; the oldest are deleted
    #[arg(long, env = "NATSLEUTH_FLIGHT_FILES", value_name = "COUNT", value_parser = count())]
    #[arg(default_value_t = 50, requires = "flight_recorder")]
    flight_files: usize,

    #[command(flatten)]
    privacy: PrivacyFlags,
}

#[derive(clap::Args)]
pub struct PrivacyFlags {
    /// Also replace application payloads and headers with a keyed hash of the same length
    #[arg(long, env = "NATSLEUTH_REDACT_PAYLOADS", value_parser = BoolishValueParser::new())]
    redact_payloads: bool,

    /// Keep bytes that cannot be parsed, although secrets in them cannot be masked
    #[arg(long, env = "NATSLEUTH_KEEP_UNPARSED", value_parser = BoolishValueParser::new())]
    keep_unparsed: bool,
}

impl PrivacyFlags {
    pub fn privacy(&self) -> anyhow::Result<Privacy> {
        let Self { redact_payloads, keep_unparsed } = *self;
        anyhow::ensure!(
            !(redact_payloads && keep_unparsed),
            "--keep-unparsed would keep payloads that --redact-payloads is to remove; choose one"
        );
        Ok(Privacy { redact_payloads, keep_unparsed })
    }
}

impl CaptureFlags {
    /// Those of the flight recorder's ring and of an incident.
    fn flight_sizes(&self, memory: &MemoryFlags) -> (usize, usize) {
        let whole = memory.limit().min(DEFAULT_LIMIT);
        (self.flight_ring_size.unwrap_or(whole / 8), self.flight_file_size.unwrap_or(whole / 32))
    }

    pub fn set_aside_in(&self, memory: &mut MemoryFlags) {
        if self.flight_recorder.is_some() {
            let (ring_size, file_size) = self.flight_sizes(memory);
            memory.set_aside(
                "--flight-ring-size and --flight-file-size",
                FlightOptions::weight(ring_size, file_size),
            );
        }
    }

    /// Creates the files, if any were asked for.
    pub fn start(
        self,
        now: impl Fn() -> Time + Send + Sync + 'static,
        limit: &MemoryFlags,
        memory: &Memory,
    ) -> anyhow::Result<(Option<Recorder>, EarlierCapture)> {
        let (ring_size, file_size) = self.flight_sizes(limit);
        let capture = self.capture.map(|path| CaptureOptions {
            path,
            overwrite: self.overwrite,
            rotation: (self.capture_file_size)
                .map(|size| Rotation { size: size as u64, files: self.capture_files }),
            filter: Filter {
                names: self.capture_client,
                users: self.capture_user,
                addresses: self.capture_address,
            },
        });
        let flight = self.flight_recorder.map(|directory| FlightOptions {
            directory,
            ring_size,
            file_size,
            files: self.flight_files,
        });
        let earlier = capture.as_ref().map(EarlierCapture::set_aside).unwrap_or_default();
        if capture.is_none() && flight.is_none() {
            return Ok((None, earlier));
        }
        Ok((Some(Recorder::start(capture, flight, self.privacy.privacy()?, memory, now)?), earlier))
    }
}

/// Answers SIGUSR1 for as long as it is awaited. Unanswered, that signal would end the proxy.
pub async fn dump_on_request(mut requests: Signal, recorder: Option<&Recorder>) {
    loop {
        requests.recv().await;
        if !recorder.is_some_and(Recorder::dump) {
            tracing::warn!("SIGUSR1 writes what --flight-recorder holds, but that flag is not set");
            // The signals of a storm share one warning.
            sleep(WARNING_INTERVAL).await;
        }
    }
}
