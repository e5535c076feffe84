//! Healthy work by nats-py and the JavaScript client, through a restart of the server, raises no alarm but that.

mod support;

use std::path::PathBuf;
use std::thread;

use support::{Generation, Process, Server, installed, natsleuth, project_file, tool};

/// The workloads leave a few loose ends on purpose. Which of them show depends on when the restart comes.
const MOST_NOTICES: usize = 12;

#[test]
fn python() {
    let Some(interpreter) = tool("python3") else { return };
    let Some(libraries) = installed("target/clients/python") else { return };
    let script = project_file("tests/clients/python/workload.py");
    Workload { interpreter, script, search_path: ("PYTHONPATH", libraries) }.raises_no_alarm(&[
        "api-error/no-message-found",
        // It looks for a service that does not run.
        "no-responders/no-service",
    ]);
}

#[test]
fn javascript() {
    let Some(interpreter) = tool("node") else { return };
    let Some(libraries) = installed("target/clients/javascript/node_modules") else { return };
    let script = project_file("tests/clients/javascript/workload.js");
    Workload { interpreter, script, search_path: ("NODE_PATH", libraries) }
        .raises_no_alarm(&["api-error/no-message-found"]);
}

struct Workload {
    interpreter: PathBuf,
    script: PathBuf,
    search_path: (&'static str, PathBuf),
}

impl Workload {
    /// A workload mostly waits, so the generations run side by side.
    fn raises_no_alarm(&self, notices: &[&str]) {
        thread::scope(|scope| {
            for generation in Generation::all() {
                scope.spawn(move || self.run_on(generation, notices));
            }
        });
    }

    fn run_on(&self, generation: Generation, notices: &[&str]) {
        let mut server = Server::builder().generation(generation).start();
        let mut run = Process::spawn(
            natsleuth()
                .args(["run", "--format", "json"])
                .args(["--upstream", &server.url(), "--"])
                .args([&self.interpreter, &self.script])
                .env(self.search_path.0, &self.search_path.1),
        );
        assert!(run.logs("restart the server now"), "on {generation:?}: {run}");
        server.restart();

        let outcome = run.wait();
        outcome.assert_only(&["server-incident"]);
        let own = outcome.diagnoses.iter().filter(|it| it["incident"].is_null());
        let ids = Vec::from_iter(own.map(|it| format!("{}/{}", it.rule(), it.cause())));
        assert!(ids.len() <= MOST_NOTICES, "on {generation:?}: {outcome}");
        for notice in notices {
            assert!(ids.iter().any(|id| id == notice), "no {notice} on {generation:?}: {outcome}");
        }
        outcome.expect("server-incident", "restarted");
        outcome.expect("server-incident", "recovered");
    }
}
