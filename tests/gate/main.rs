//! The gate of `run` and `analyze`, and the files that commands write.

mod baseline;
mod files;
mod ignores;
mod reports;
#[path = "../support/mod.rs"]
mod support;
mod traffic;

use std::fs;
use std::process::Command;

use serde_json::json;
use support::{Outcome, Server, fixture, natsleuth};
use tempfile::TempDir;

/// A recording with an error on the stream EU, and a notice on ORDERS.
const FAULTY: &str = "stream-create-collides";
const UNREADABLE: &str = "partial-views/made-server-side-unreadable";
const HEALTHY: &str = "healthy-publisher-and-monitor";

/// Sends each file on a connection of its own, and reads a reply for each request.
const CLIENTS: &str = r#"
    for file; do
        exec 3<>"/dev/tcp/127.0.0.1/${NATS_URL##*:}"
        cat "$file" >&3 &
        for _ in $(grep -a -o '^PUB' "$file"); do
            while read -r -t 60 line <&3 && [[ $line != MSG* ]]; do :; done
        done
    done
"#;

/// A folder in which commands run.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// `words` are separated by spaces.
    fn command(&self, words: &str) -> Command {
        let mut command = natsleuth();
        command.current_dir(&self.0).args(words.split_whitespace());
        command
    }

    fn analyze(&self, recording: &str, flags: &str) -> Outcome {
        Outcome::of(self.command(&format!("analyze {flags}")).arg(fixture(recording)))
    }

    fn run(&self, server: &Server, flags: &str, script: &str) -> Command {
        let mut command = self.command(&format!("run --upstream {} {flags} --", server.url()));
        command.args(["bash", "-c", script, "bash"]);
        command
    }

    /// Runs a suite in which each client sends its operations.
    fn suite(&self, server: &Server, flags: &str, clients: &[(&str, String)]) -> Command {
        let mut command = self.run(server, flags, CLIENTS);
        for (number, (name, operations)) in clients.iter().enumerate() {
            let connect = json!({"name": name, "verbose": false});
            let file = format!("client-{number}");
            self.write(&file, format!("CONNECT {connect}\r\nSUB in.* 1\r\n{operations}"));
            command.arg(file);
        }
        command
    }
}

/// A request for a stream whose duplicate window is longer than its messages are kept.
fn long_window(stream: &str) -> String {
    create(stream, json!({"max_age": 1_000_000_000, "duplicate_window": 9_000_000_000_u64}))
}

fn create(stream: &str, config: serde_json::Value) -> String {
    let body = support::merged(json!({"name": stream}), config).to_string();
    let inbox = String::from_iter(
        stream.bytes().chain(body.len().to_le_bytes()).map(|it| format!("{it:x}")),
    );
    format!("PUB $JS.API.STREAM.CREATE.{stream} in.{inbox} {}\r\n{body}\r\n", body.len())
}

#[track_caller]
fn assert_ends(outcome: &Outcome, code: i32, log: &str) {
    assert!(outcome.status.code() == Some(code) && outcome.stderr.contains(log), "{outcome}");
}
