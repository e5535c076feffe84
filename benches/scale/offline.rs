//! What `natsleuth analyze` costs. Captures are read from the page cache.

use std::fs;
use std::process::Command;

use indicatif::HumanCount;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::mebibytes;
use crate::support::{Outcome, natsleuth, tool};
use crate::traffic::{self, Contents, Shape};

const RUNS: usize = 9;

pub fn against_tshark(bytes: u64) {
    let capture = Capture::new(Shape { bytes, connections: 48, consumers: 12 });
    let ours = median([(); RUNS].map(|()| capture.natsleuth()), |cost| cost.seconds);
    let theirs = capture.tshark();
    let Contents { written, operations } = capture.contents;
    println!(
        "\n{} MB: {} packets and {} operations on {} connections.",
        written.file_bytes / 1_000_000,
        HumanCount(written.packets),
        HumanCount(operations),
        capture.shape.connections,
    );
    println!("natsleuth's figures are the median of {RUNS} runs; tshark ran once.");
    println!("\n| Command | Time | CPU time | Peak memory | Speed against tshark |");
    println!("|---|--:|--:|--:|--:|");
    for (command, cost) in [("natsleuth analyze", ours), ("tshark -q -z conv,tcp", theirs)] {
        let Cost { seconds, cpu_seconds, peak_memory } = cost;
        let (memory, speed) = (mebibytes(peak_memory), theirs.seconds / seconds);
        println!("| `{command}` | {seconds:.2} s | {cpu_seconds:.2} s | {memory} | {speed:.1} |");
    }
}

/// Even where few stories are printed, all that are chosen are worked out and counted.
pub fn follow(bytes: u64) {
    let capture = Capture::new(Shape { bytes, connections: 48, consumers: 12 });
    let selections: [&[&str]; 5] = [
        &["--msg-id", "order-1000"],
        &["--sequence", "ORDERS:1000"],
        &["--contains", "in no payload"],
        &["--subject", ">"],
        &["--subject", ">", "--outcome", "acked", "--limit", "1000", "--format", "json"],
    ];
    // The machine's speed drifts, so each run is compared with `analyze` in its own round.
    let rounds =
        [(); RUNS].map(|()| (capture.natsleuth(), selections.map(|it| capture.follow(it))));
    println!("\n| Command | Time | Against `analyze` | Peak memory |");
    println!("|---|--:|--:|--:|");
    for (place, flags) in selections.iter().enumerate() {
        let cost = median(rounds.map(|(_, costs)| costs[place]), |cost| cost.seconds);
        let ratios = rounds.map(|(analyze, costs)| costs[place].seconds / analyze.seconds);
        let (ratio, memory) = (median(ratios, |ratio| *ratio), mebibytes(cost.peak_memory));
        println!(
            "| `follow {}` | {:.2} s | {ratio:.1} | {memory} |",
            flags.join(" "),
            cost.seconds
        );
    }
}

/// More connections or consumers bring more traffic, so linear growth is a ratio of 10 in each row.
pub fn growth(bytes: u64) {
    let base = Shape { bytes: bytes / 10, connections: 200, consumers: 100 };
    let cases = [
        ("baseline", base),
        ("capture size", Shape { bytes, ..base }),
        ("connections and size", Shape { bytes, connections: base.connections * 10, ..base }),
        ("consumers and size", Shape { bytes, consumers: base.consumers * 10, ..base }),
    ];
    println!(
        "\n| Ten times the | Size | Connections | Consumers | CPU time | Ratio | Peak memory |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    // The machine's speed drifts, so each run is compared with the baseline of its own round.
    let captures = cases.map(|(_, shape)| Capture::new(shape));
    let rounds = [(); RUNS].map(|()| captures.each_ref().map(Capture::natsleuth));
    for (case, ((name, shape), capture)) in cases.iter().zip(&captures).enumerate() {
        let cost = median(rounds.map(|round| round[case]), |cost| cost.cpu_seconds);
        let ratios = rounds.map(|round| round[case].cpu_seconds / round[0].cpu_seconds);
        println!(
            "| {name} | {} MB | {} | {} | {:.2} s | {:.1} | {} |",
            capture.contents.written.file_bytes / 1_000_000,
            shape.connections,
            shape.consumers,
            cost.cpu_seconds,
            median(ratios, |ratio| *ratio),
            mebibytes(cost.peak_memory),
        );
    }
}

fn median<T: Copy>(mut runs: [T; RUNS], by: impl Fn(&T) -> f64) -> T {
    runs.sort_by(|a, b| by(a).total_cmp(&by(b)));
    runs[RUNS / 2]
}

struct Capture {
    file: NamedTempFile,
    shape: Shape,
    contents: Contents,
}

impl Capture {
    fn new(shape: Shape) -> Self {
        let file = NamedTempFile::with_suffix(".pcap").unwrap();
        Self { contents: traffic::write(file.path(), shape), shape, file }
    }

    fn natsleuth(&self) -> Cost {
        let summary = NamedTempFile::new().unwrap();
        let mut command = natsleuth();
        command.args(["analyze", "--summary-json"]).args([summary.path(), self.file.path()]);
        let (cost, outcome) = Cost::of(&command);
        let summary = serde_json::from_slice(&fs::read(summary.path()).unwrap()).unwrap();
        self.assert_read_whole(&summary, &outcome);
        cost
    }

    fn follow(&self, flags: &[&str]) -> Cost {
        let (cost, outcome) = Cost::of(natsleuth().arg("follow").arg(self.file.path()).args(flags));
        assert_eq!(outcome.stdout.is_empty(), flags[0] == "--contains", "{outcome}");
        cost
    }

    fn assert_read_whole(&self, summary: &Value, outcome: &Outcome) {
        let sides = ["from_clients", "from_servers"].map(|side| &summary["totals"][side]);
        let total = |key| sides.iter().map(|side| side[key].as_u64().unwrap()).sum::<u64>();
        assert_eq!(total("operations"), self.contents.operations, "{outcome}");
        assert_eq!(total("bytes"), self.contents.written.payload_bytes, "{outcome}");
        for shed in ["evicted", "skipped"] {
            assert!(summary["totals"][shed].as_object().unwrap().is_empty(), "{outcome}");
        }
        // Anything lost would qualify the verdict. So does a connection that seems to go dark,
        // which a quiet one does here, since these captures have no delayed acks.
        let qualifier =
            if outcome.stderr.contains("went dark") { " in what it could read" } else { "" };
        assert!(outcome.stderr.contains(&format!("found no problems{qualifier}\n")), "{outcome}");
    }

    fn tshark(&self) -> Cost {
        let mut command = Command::new(tool("tshark").expect("on Debian: apt-get install tshark"));
        command.args(["-q", "-z", "conv,tcp", "-r"]).arg(self.file.path());
        let (cost, outcome) = Cost::of(&command);
        assert_eq!(outcome.stdout.matches("<->").count(), self.shape.connections, "{outcome}");
        cost
    }
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    peak_memory: u64,
}

impl Cost {
    /// Runs `command`, which must succeed, under GNU time.
    fn of(command: &Command) -> (Self, Outcome) {
        let report = NamedTempFile::new().unwrap();
        let mut timed = Command::new(tool("time").expect("on Debian: apt-get install time"));
        timed.args(["--format", "%e %U %S %M", "--output"]).arg(report.path());
        timed.arg(command.get_program()).args(command.get_args());
        for (removed, _) in command.get_envs().filter(|(_, value)| value.is_none()) {
            timed.env_remove(removed);
        }
        let outcome = Outcome::of(&mut timed);
        outcome.assert_success();

        let report = fs::read_to_string(report.path()).unwrap();
        let figures: Vec<f64> = report.split_whitespace().flat_map(str::parse).collect();
        let [seconds, user, system, kibibytes] = figures[..] else { panic!("time said {report}") };
        let peak_memory = kibibytes as u64 * 1024;
        (Self { seconds, cpu_seconds: user + system, peak_memory }, outcome)
    }
}
