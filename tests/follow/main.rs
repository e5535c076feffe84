//! `natsleuth follow`, against captures and live systems whose truth is known.

mod command;
mod generated;
#[allow(dead_code)]
#[path = "../capture/packets.rs"]
mod packets;
mod peer;
mod recorded;
#[path = "../support/mod.rs"]
mod support;
mod truth;

use std::path::Path;

use serde_json::Value;

use self::support::natsleuth;

/// The stories as JSON.
fn follow(capture: &Path, flags: &[&str]) -> Vec<Value> {
    let mut command = natsleuth();
    let output =
        command.args(["follow", "--format", "json"]).arg(capture).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn client_name(client: &Value) -> String {
    client["name"].as_str().unwrap_or_default().to_owned()
}
