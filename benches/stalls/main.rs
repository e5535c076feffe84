//! Whether one client's storm holds up another, and whether its cost grows with its size.
//!
//! ```text
//! cargo bench --bench stalls -- [LOAD]... [--scale FACTOR]
//! ```
//!
//! Needs Linux and `haproxy`. `NATSLEUTH_BIN` names another build to measure.

#[expect(dead_code, reason = "shared with another benchmark")]
#[path = "../overhead/client.rs"]
mod client;
mod innocent;
mod loads;
#[expect(dead_code, reason = "shared with another benchmark")]
#[path = "../overhead/measure.rs"]
mod measure;
mod noisy;
#[expect(dead_code, reason = "shared with another benchmark")]
#[path = "../overhead/path.rs"]
mod path;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use clap::{Parser, builder::PossibleValuesParser};

use innocent::Innocent;
use loads::{LOADS, Load, PERMISSIONS};
use measure::relay_cpu;
use noisy::Noisy;
use path::{Kind, Path};
use support::Server;

/// How much worse than HAProxy's the innocent's worst round trip may be.
const MARGIN: Duration = Duration::from_millis(100);
/// Every verdict is due within this time of its event.
const AFTERMATH: Duration = Duration::from_secs(2);

#[derive(Parser)]
#[command(about = "Measures what one client's storm does to another client's round trips")]
struct Options {
    /// The loads to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(LOADS.iter().map(|load| load.name)))]
    loads: Vec<String>,
    /// Multiplies the size of each load
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Run {
    worst: Duration,
    cpu: Duration,
    findings: u64,
}

fn main() -> ExitCode {
    let Options { loads, scale, .. } = Options::parse();
    println!(
        "| Load | Size | Worst round trip | HAProxy's | Within 100 ms | CPU at a tenth | CPU | Ratio | Findings |"
    );
    println!("|---|--:|--:|--:|---|--:|--:|--:|--:|");
    let mut all_within = true;
    for load in LOADS.iter().filter(|load| loads.is_empty() || loads.contains(&load.name.into())) {
        let size = ((load.size as f64 * scale) as u64).max(10);
        let [blind, watched] =
            [Kind::Haproxy, Kind::Natsleuth].map(|kind| run(load, size, kind, true));
        // The innocent's own traffic would hide the smaller load's cost.
        let [tenth, whole] =
            [size / 10, size].map(|size| run(load, size, Kind::Natsleuth, false).cpu);
        let is_within = watched.worst <= blind.worst + MARGIN;
        all_within &= is_within;
        println!(
            "| `{}` | {size} | {} ms | {} ms | {} | {} ms | {} ms | {:.1} | {} of {} |",
            load.name,
            watched.worst.as_millis(),
            blind.worst.as_millis(),
            if is_within { "yes" } else { "**no**" },
            tenth.as_millis(),
            whole.as_millis(),
            whole.div_duration_f64(tenth),
            watched.findings,
            size * load.findings_each,
        );
    }
    if all_within { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// With a fresh server and relay.
fn run(load: &Load, size: u64, kind: Kind, with_innocent: bool) -> Run {
    let server = Server::builder().config(PERMISSIONS).start();
    let path = Path::start(kind, &server, false);
    let mut noisy = Noisy::connect(path.addr());
    (load.prepare)(&mut noisy);
    let cpu_before = relay_cpu(&path);
    let innocent = with_innocent.then(|| Innocent::start(path.addr()));
    (load.storm)(&mut noisy, size);
    sleep(AFTERMATH);
    let worst = innocent.map(Innocent::worst_round_trip).unwrap_or_default();
    let cpu = relay_cpu(&path) - cpu_before;
    let counts = path.outcome().map(|outcome| {
        outcome.of_rule(load.rule).iter().filter_map(|found| found["count"].as_u64()).sum()
    });
    Run { worst, cpu, findings: counts.unwrap_or_default() }
}
