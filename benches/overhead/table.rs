//! The results, as Markdown.

use std::process::Command;
use std::time::Duration;

use crate::measure::{Sample, quantiles};
use crate::path::Kind;
use crate::support::{Generation, Outcome};
use crate::workload::Workload;

pub fn print_preamble(pairs: u16, seconds: f64) {
    let server = Outcome::of(Command::new(Generation::Latest.binary()).arg("--version")).stdout;
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    let cores = std::thread::available_parallelism().unwrap();
    println!("{}, {cores} cores of {model}. {pairs} rounds of {seconds} s.", server.trim());
    if cfg!(debug_assertions) {
        println!("This is a debug build: its figures mean nothing.");
    }
}

pub fn print_speed_heading() {
    println!(
        "\n| Workload | Path | Median | Ratio to HAProxy | Middle half of ratios | Relay CPU per message |"
    );
    println!("|---|---|--:|--:|--:|--:|");
}

pub fn print_speed(workload: &Workload, results: &[(Kind, Vec<Sample>)]) {
    let baseline = haproxy(results);
    for (index, unit) in workload.measures().iter().enumerate() {
        for (kind, samples) in results {
            let figure = |sample: &Sample| sample.figures[index];
            let [median] = quantiles(samples.iter().map(figure).collect(), [0.5]);
            let ratios = samples.iter().zip(baseline).map(|(own, base)| figure(own) / figure(base));
            let [low, ratio, high] = quantiles(ratios.collect(), [0.25, 0.5, 0.75]);
            let spread = if *kind == Kind::Haproxy {
                String::new()
            } else {
                format!("{low:.2} to {high:.2}")
            };
            let cpu = if kind.is_relay() { cpu_per_message(samples) } else { String::new() };
            let (name, path) = (workload.name, kind.label());
            println!("| {name} | {path} | {median:.0} {unit} | {ratio:.2} | {spread} | {cpu} |");
        }
    }
}

fn cpu_per_message(samples: &[Sample]) -> String {
    let cpu: Duration = samples.iter().map(|sample| sample.relay_cpu).sum();
    let messages: u64 = samples.iter().map(|sample| sample.messages).sum();
    format!("{} ns", cpu.as_nanos() / u128::from(messages))
}

pub fn print_memory(connections: u16, results: &[(Kind, f64)]) {
    println!(
        "\n| Path | Resident memory per idle connection, at {connections} | Ratio to HAProxy |"
    );
    println!("|---|--:|--:|");
    for (kind, bytes) in results {
        println!(
            "| {} | {:.1} KiB | {:.2} |",
            kind.label(),
            bytes / 1024.0,
            bytes / haproxy(results)
        );
    }
}

fn haproxy<T>(results: &[(Kind, T)]) -> &T {
    &results.iter().find(|(kind, _)| *kind == Kind::Haproxy).expect("HAProxy always runs").1
}
