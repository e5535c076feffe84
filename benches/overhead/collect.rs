//! What `--report-to` costs a proxy, how much it sends, and how fast a collector reads that.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::measure::{quantiles, relay_cpu};
use crate::path::Path;
use crate::support::{Collector, Proxy, Server};
use crate::workload::{WORKLOADS, Workload};

const MEASURED: [&str; 5] =
    ["round-trip", "core-128B", "core-64KiB", "jetstream-publish", "pull-and-ack"];
/// Reporting goes on after the traffic, and must not slow the next run down.
const PAUSE: Duration = Duration::from_millis(250);

/// With fewer operations, a collector's time is mostly that of its start.
const FEWEST_TIMED: f64 = 100_000.0;

pub fn print(rounds: u16, length: Duration) {
    println!(
        "\n| Workload | Without | With `--report-to`, as a ratio | Proxy CPU, as a ratio \
         | Operations reported | Bytes for each | One collector |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for workload in WORKLOADS.iter().filter(|it| MEASURED.contains(&it.name)) {
        print_row(workload, rounds, length);
    }
}

fn print_row(workload: &Workload, rounds: u16, length: Duration) {
    let (server, bus) = (workload.start_server(length), Server::start());
    let summary = NamedTempFile::new().unwrap();
    let reporting = Proxy::builder(server.addr()).flag("--summary-json", summary.path());
    let paths = [Proxy::start(&server), reporting.reporting(&bus, "bench")].map(Path::through);

    let (mut figures, mut messages) = (Vec::new(), [0; 2]);
    let idle_cpu = paths.each_ref().map(relay_cpu);
    for _ in 0..rounds {
        let samples = paths.each_ref().map(|path| workload.run(path, length));
        sleep(PAUSE);
        messages = [0, 1].map(|it| messages[it] + samples[it].messages);
        figures.push(samples.map(|sample| sample.figures[0]));
    }
    let cpu =
        [0, 1].map(|it| (relay_cpu(&paths[it]) - idle_cpu[it]).as_secs_f64() / messages[it] as f64);
    let [plain] = quantiles(figures.iter().map(|it| it[0]).collect(), [0.5]);
    let [ratio] = quantiles(figures.iter().map(|it| it[1] / it[0]).collect(), [0.5]);
    paths.into_iter().for_each(|path| drop(path.outcome()));

    let forwarded = operations(&summary);
    let stored = bus.monitor("jsz").unwrap()["bytes"].as_f64().unwrap();
    let (collected, took) = collect(&bus);
    let speed = match collected < FEWEST_TIMED {
        true => "too few to time".into(),
        false => format!("{:.0} operations/s", collected / took.as_secs_f64()),
    };
    println!(
        "| {} | {plain:.0} {} | {ratio:.2} | {:.2} | {:.0}% | {:.1} | {speed} |",
        workload.name,
        workload.measures()[0],
        cpu[1] / cpu[0],
        100.0 * (collected / forwarded).min(1.0),
        stored / collected,
    );
}

/// How many operations a collector finds in the stream, and its time from start to exit.
fn collect(bus: &Server) -> (f64, Duration) {
    let (summary, started) = (NamedTempFile::new().unwrap(), Instant::now());
    let flags = ["--summary-json", summary.path().to_str().unwrap()];
    let mut collector = Collector::start(&bus.url(), &flags);
    assert!(collector.0.logs("bench has stopped"), "{}", collector.0);
    collector.stop().assert_success();
    (operations(&summary), started.elapsed())
}

fn operations(summary: &NamedTempFile) -> f64 {
    let summary: Value = serde_json::from_slice(&fs::read(summary).unwrap()).unwrap();
    let count = |side| summary["totals"][side]["operations"].as_f64().unwrap();
    count("from_clients") + count("from_servers")
}
