//! What natsleuth costs, beside blind TCP relays and the server's own trace.
//!
//! ```text
//! cargo bench --bench overhead -- [WORKLOAD]... [--pairs N] [--seconds S] [--paths LIST]
//! ```
//!
//! A shared machine drifts by more than the differences measured here. So the paths take turns in
//! many short runs, and each run is compared with HAProxy's in the same round.
//!
//! Needs Linux, and Debian's `haproxy`, `nginx-light` and `libnginx-mod-stream`. `NATSLEUTH_BIN`
//! names another build to measure.

mod client;
mod collect;
mod measure;
mod path;
#[path = "../../tests/support/mod.rs"]
mod support;
mod table;
mod workload;

use std::time::Duration;

use clap::{CommandFactory, Parser, ValueEnum, error::ErrorKind};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use measure::Sample;
use path::{Kind, Path};
use support::Server;
use workload::{WORKLOADS, Workload};

const IDLE: &str = "idle-memory";
const COLLECT: &str = "collect";

#[derive(Parser)]
#[command(about = "Measures what natsleuth costs beside blind TCP relays")]
struct Options {
    /// Run the workloads whose name contains one of these [default: all]
    workloads: Vec<String>,
    /// Rounds, in each of which every path runs once
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// The length of one run
    #[arg(long, default_value_t = 0.2)]
    seconds: f64,
    /// The paths to compare with HAProxy [default: all]
    #[arg(long, value_delimiter = ',')]
    paths: Vec<Kind>,
    /// How many connections to hold when measuring memory
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(1..))]
    idle_connections: u16,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, workload: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|part| workload.contains(part))
    }

    fn kinds(&self) -> impl Iterator<Item = Kind> {
        let wanted = |kind: &Kind| self.paths.is_empty() || self.paths.contains(kind);
        let all = Kind::value_variants().iter().copied();
        all.filter(move |kind| *kind == Kind::Haproxy || wanted(kind))
    }
}

fn main() {
    let options = Options::parse();
    let names: Vec<_> =
        WORKLOADS.iter().map(|workload| workload.name).chain([IDLE, COLLECT]).collect();
    if !names.iter().any(|name| options.wants(name)) {
        let message = format!("no such workload; there are {}", names.join(", "));
        Options::command().error(ErrorKind::InvalidValue, message).exit();
    }
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();

    table::print_preamble(options.pairs, options.seconds);
    for (index, workload) in WORKLOADS.iter().filter(|it| options.wants(it.name)).enumerate() {
        if index == 0 {
            table::print_speed_heading();
        }
        table::print_speed(workload, &compare(workload, &options));
    }
    if options.wants(IDLE) {
        let count = options.idle_connections;
        let relays = options.kinds().filter(|kind| kind.is_relay() && *kind != Kind::Capture);
        let memory: Vec<_> = relays.map(|kind| (kind, idle_memory(kind, count))).collect();
        table::print_memory(count, &memory);
    }
    if options.wants(COLLECT) {
        collect::print(options.pairs, Duration::from_secs_f64(options.seconds));
    }
}

/// Runs one workload on every path, with fresh processes. Sample `n` of each is from round `n`.
fn compare(workload: &Workload, options: &Options) -> Vec<(Kind, Vec<Sample>)> {
    let length = Duration::from_secs_f64(options.seconds);
    let start_server = || workload.start_server(length);
    let server = start_server();
    let kinds = options.kinds().filter(|kind| !workload.tls || kind.ends_tls());
    let mut paths: Vec<_> = kinds
        .map(|kind| match kind {
            Kind::Trace => Path::traced(start_server()),
            _ => Path::start(kind, &server, workload.tls),
        })
        .map(|path| (path, Vec::new()))
        .collect();

    for (path, _) in &paths {
        workload.run(path, length / 2);
    }
    let mut order: Vec<_> = paths.iter_mut().collect();
    for _ in 0..options.pairs {
        for (path, samples) in &mut order {
            samples.push(workload.run(path, length));
        }
        // No path always runs in the wake of the same other.
        order.reverse();
    }
    paths.into_iter().map(|(path, samples)| (path.stop(), samples)).collect()
}

/// The growth of a relay's resident memory, in bytes for each logged-in, subscribed, idle client.
fn idle_memory(kind: Kind, count: u16) -> f64 {
    let server = Server::builder().without_jetstream().start();
    let path = Path::start(kind, &server, false);
    let resident = || path.relay().expect("a relay").resident_memory() as f64;
    let idler = |number| {
        let mut client = path.connect();
        client.subscribe(&format!("idle.{number}"));
        client.into_stream()
    };

    // What the first connection sets up is not a cost per connection.
    let _first = idler(0);
    let before = resident();
    let _idlers: Vec<_> = (1..=count).map(idler).collect();
    let growth = resident() - before;
    path.stop();
    growth / f64::from(count)
}
