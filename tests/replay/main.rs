//! `natsleuth replay`, on real scratch servers.

mod command;
mod fixes;
mod recordings;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use support::{Generation, natsleuth};

fn replay_command(capture: &Path) -> Command {
    let mut command = natsleuth();
    command.env("NATS_SERVER", Generation::Latest.binary());
    command.args(["replay", "--format", "json"]).arg(capture);
    command
}

struct Replayed {
    code: Option<i32>,
    /// Null if it could not run.
    report: Value,
    stderr: String,
}

impl Replayed {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            report: serde_json::from_slice(&output.stdout).unwrap_or_default(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    fn list(&self, key: &str) -> &[Value] {
        self.report[key].as_array().unwrap_or_else(|| panic!("no report: {}", self.stderr))
    }

    /// The verdict on the finding `RULE/CAUSE`.
    #[track_caller]
    fn verdict(&self, id: &str) -> &Value {
        let (rule, cause) = id.split_once('/').unwrap();
        let found =
            self.list("findings").iter().find(|it| it["rule"] == rule && it["cause"] == cause);
        found.unwrap_or_else(|| panic!("no {id} in {:#}", self.report))
    }

    #[track_caller]
    fn assert_reproduced(&self, id: &str) {
        assert_eq!(self.verdict(id)["reproduced"], true, "{:#}", self.report);
    }
}
