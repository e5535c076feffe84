//! Reading other people's captures, and writing our own.

mod files;
mod flight;
mod forms;
mod handshakes;
mod incidents;
mod known;
mod live;
mod memory_limit;
mod packets;
mod partial;
mod redact;
mod secrets;
mod sharing;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod workers;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use self::support::{Outcome, Raw, files_in, natsleuth, recordings, tool};

fn analyze_all(files: &[PathBuf]) -> Outcome {
    Outcome::of(natsleuth().args(["analyze", "--format", "json"]).args(files))
}

/// What two views of the same traffic must agree on, in a form that does not depend on order.
fn gist(outcome: &Outcome) -> Vec<String> {
    gist_without(outcome, &[])
}

fn gist_without(outcome: &Outcome, rules: &[&str]) -> Vec<String> {
    outcome.assert_success();
    let lines =
        outcome.diagnoses.iter().filter(|it| !rules.contains(&it.rule())).map(|it| {
            json!([it["rule"], it["cause"], it["count"], it["client"]["name"], it["facts"]])
        });
    let mut lines: Vec<_> = lines.map(|line| line.to_string()).collect();
    lines.sort();
    lines
}

fn holds(file: &Path, text: &str) -> bool {
    memchr::memmem::find(&fs::read(file).unwrap(), text.as_bytes()).is_some()
}

/// One field of each packet that matches `filter`; `None` without tshark.
fn tshark(file: &Path, filter: &str, field: &str) -> Option<String> {
    let mut command = Command::new(tool("tshark")?);
    command.args([
        "-n",
        "-o",
        "tcp.check_checksum:TRUE",
        "-o",
        "ip.check_checksum:TRUE",
        "-T",
        "fields",
    ]);
    let outcome = Outcome::of(command.args(["-Y", filter, "-e", field, "-r"]).arg(file));
    outcome.assert_success();
    Some(outcome.stdout)
}

/// A zero window, and the update that ends it, are no complaint: the reader really had stalled.
#[track_caller]
fn assert_wireshark_is_content(file: &Path) {
    let complaints = "(tcp.analysis.flags && !tcp.analysis.zero_window && !tcp.analysis.window_update) \
        || _ws.malformed || tcp.checksum.status == 0 || ip.checksum.status == 0";
    assert_eq!(
        tshark(file, complaints, "_ws.expert.message").unwrap_or_default(),
        "",
        "{}",
        file.display()
    );
}

async fn create_orders(client: &mut Raw) {
    client.create_stream("ORDERS", json!({"subjects": ["orders.>"]})).await;
}

async fn ask_for_a_rollup(client: &mut Raw) {
    let reply = client.request("orders.1", &[("Nats-Rollup", "sub")], "total").await;
    assert_ne!(reply.json()["error"], Value::Null);
}
